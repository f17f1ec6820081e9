"""The short link to a temporary folder."""

import os

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.sandbox import short_tmp
from skillyard.sandbox.short_tmp import short_path


@pytest.fixture
def links(tmp_path, monkeypatch):
    monkeypatch.setattr(short_tmp, "SHARED_TMP", tmp_path)
    return tmp_path / f"skillyard-{os.geteuid()}"


def test_the_link_lasts_until_its_last_user_leaves(links, tmp_path):
    with short_path(tmp_path) as first:
        with short_path(tmp_path) as second:
            assert second == first
        assert first.readlink() == tmp_path
    assert list(links.iterdir()) == []


def test_a_dead_link_left_by_a_crash_is_cleared(links, tmp_path):
    links.mkdir(mode=0o700)
    (links / "old").symlink_to(tmp_path / "gone")
    with short_path(tmp_path) as link:
        assert list(links.iterdir()) == [link]


@pytest.mark.parametrize("plant", [lambda p: p.symlink_to(p.parent), lambda p: p.mkdir(0o755)])
def test_a_folder_that_is_not_private_is_refused(links, tmp_path, plant):
    plant(links)
    with pytest.raises(SkillyardError, match="not a private folder"), short_path(tmp_path):
        pass
