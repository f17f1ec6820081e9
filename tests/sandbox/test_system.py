"""Telling the public files of /etc from the rest."""

from skillyard.sandbox import readable
from tests.support.boxes import wait_until


def test_a_private_file_that_appears_later_is_noticed(tmp_path, monkeypatch):
    app = tmp_path / "app"
    app.mkdir(mode=0o755)
    (app / "settings").touch(mode=0o644)
    monkeypatch.setattr(readable, "ETC", tmp_path)
    first = readable.system()
    assert (first.public, first.private_files) == ((tmp_path,), ())
    assert readable.system() is first

    surveyed = app.stat().st_ctime_ns
    wait_until(lambda: app.touch() or app.stat().st_ctime_ns != surveyed)  # Clocks are coarse.
    (app / "key").touch(mode=0o600)
    second = readable.system()
    assert (second.public, second.private_files) == ((app / "settings",), (app / "key",))
