from contextlib import closing

import pytest

from tests.support.workers import Workers


@pytest.fixture
def workers(home, tmp_path_factory):
    """They must log no bug."""
    with closing(Workers(tmp_path_factory.mktemp("workers"))) as own:
        yield own
    print(own.logs)
    assert "Traceback" not in own.logs
