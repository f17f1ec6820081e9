"""A home that is unfit for the embedded database: on a network, or not writable."""

import asyncio
import os

import pytest

from skillyard import Skillyard, SkillyardError
from skillyard.server import health
from skillyard.storage import sqlite_file

pytestmark = pytest.mark.embedded


@pytest.mark.parametrize(("kind", "is_unsafe"), [("nfs4", True), ("cifs", True), ("ext4", False)])
def test_a_network_file_system_is_warned_of(rig, home, monkeypatch, caplog, kind, is_unsafe):
    device = f"{os.major(home.stat().st_dev)}:{os.minor(home.stat().st_dev)}"
    (mounts := rig.folder / "mountinfo").write_text(
        "30 1 999:9 / /other rw - nfs files:/other rw\n"
        f"31 1 {device} / /my\\040home rw shared:7 - {kind} files:/home rw\n"
    )
    monkeypatch.setattr(sqlite_file, "_MOUNTS", mounts)
    with rig.yard() as yard:
        yard.runs.list()
        [data] = [each for each in yard.doctor().checks if each.subject == "data"]
    assert ("SKILLYARD_HOME" in caplog.text) == ("SKILLYARD_HOME" in data.detail) == is_unsafe
    assert data.status == ("advice" if is_unsafe else "ok")


def test_health_fails_for_as_long_as_the_home_takes_no_file(home, monkeypatch):
    async def main(watched):
        assert (await watched.status()).status == "ok"
        away = home.rename(home.with_suffix(".away"))
        with pytest.raises(SkillyardError, match="Cannot write"):
            await watched.status()
        away.rename(home)
        assert (await watched.status()).status == "ok"

    monkeypatch.setattr(health, "_FRESH_S", 0)
    with Skillyard() as yard:
        asyncio.run(main(health.Health(yard)))
