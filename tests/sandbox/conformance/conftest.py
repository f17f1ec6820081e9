"""The suite that every backend passes. `test_ordinary_user.py` runs it again without privileges."""

import pytest

from tests.support.backends import SET_UPS
from tests.support.boxes import Box


@pytest.fixture(params=SET_UPS)
def box(request, tmp_path):
    """Each backend that confines."""
    return Box(request.param, tmp_path)


@pytest.fixture(params=[*SET_UPS, "none"])
def any_box(request, tmp_path):
    return Box(request.param, tmp_path)


@pytest.fixture
def unconfined(tmp_path):
    """The same folders with no sandbox: a probe that fails here too would prove nothing."""
    return Box("none", tmp_path)
