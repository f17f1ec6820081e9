import pytest

from tests.packages.registry import configured


@pytest.fixture
def registry(monkeypatch):
    with configured(monkeypatch) as served:
        yield served
