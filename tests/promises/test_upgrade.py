"""Stored data passes one upgrade step, so the live code may change its shapes and defaults."""

import json

import msgspec
import pytest

from skillyard import Skillyard, SkillyardError
from skillyard.core import events, upgrade
from skillyard.core.limits import Limits
from skillyard.core.settings import Settings
from skillyard.tools.files import FileTools
from skillyard.tools.tool import READ_ONLY
from tests.support.model_server import say
from tests.support.rig import bash

FORMAT_1 = {"job": {"kind": "turn", "prompt": "Go."}, "settings": {}, "out_dir": None}


def test_there_is_a_step_for_each_older_format():
    assert len(upgrade.STEPS) == events.VERSION - 1


def test_a_run_records_every_setting_in_force(rig):
    rig.run()
    stored = json.loads(msgspec.json.encode(rig.facts("run.started")[0]))["settings"]
    assert tuple(stored) == Settings.__struct_fields__
    assert tuple(stored["limits"]) == Limits.__struct_fields__


def test_a_run_of_format_1_gets_the_defaults_and_tools_of_its_own_time():
    given = FORMAT_1 | {"settings": {"disable_tools": ["bash"]}, "tools": ["mine"]}
    before = json.dumps(given)
    data = upgrade.upgrade(1, "run.started", given)
    assert (data["settings"]["limits"]["rounds"], data["settings"]["sandbox"]) == (50, "auto")
    assert {"mine", "read_file"} < set(data["offered"]) and "bash" not in data["offered"]
    assert json.dumps(given) == before


@pytest.mark.parametrize("data", [{}, [], FORMAT_1 | {"settings": 1}])
def test_old_data_that_is_damaged_is_a_decode_error(data):
    with pytest.raises(msgspec.DecodeError):
        upgrade.read(1, "run.started", json.dumps(data))


def test_a_waiting_run_does_not_gain_a_new_built_in_tool(rig, monkeypatch):
    waiting = rig.run(bash("true"), settings={"ask": ["bash"]})

    async def newer(self) -> str:
        """Added by a later release."""

    monkeypatch.setattr(FileTools.tools, "unbound", list(FileTools.tools.unbound))
    FileTools.tools.add(READ_ONLY)(newer)
    with rig.yard() as yard:
        yard.runs.approve(waiting.run_id)
    rig.run()
    first, resumed, fresh = (str(request["tools"]) for request in rig.server.requests)
    assert resumed == first and "newer" in fresh


@pytest.mark.embedded
def test_renaming_a_setting_needs_only_an_upgrade_step(rig, home, monkeypatch):
    import apsw

    waiting = rig.run(bash("true"), settings={"ask": ["bash"]})
    with rig.yard(ask=["bash"]) as yard:
        yard.schedules.add("Later.", every="1h")
    # As if this release had called it `confirm`, and the live code were the next release.
    db = apsw.Connection(str(home / "ledger.db"))
    for table, column in (("events", "data"), ("schedules", "plan")):
        old, new = ('"ask":["bash"],"read_only"', '"confirm":["bash"],"read_only"')
        db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))
    db.close()
    with Skillyard() as yard, pytest.raises(SkillyardError, match="confirm"):
        yard.runs.result(waiting.run_id)

    def rename(type, data):
        if type != "run.started":
            return data
        settings = {"ask" if k == "confirm" else k: v for k, v in data["settings"].items()}
        return data | {"settings": settings}

    monkeypatch.setattr(upgrade, "STEPS", [*upgrade.STEPS, rename])
    monkeypatch.setattr(events, "VERSION", events.VERSION + 1)
    rig.server.script(say("Done."))
    with Skillyard() as yard:
        assert yard.runs.events(waiting.run_id)[0].data.settings.ask == ("bash",)
        assert yard.runs.approve(waiting.run_id).status == "completed"
        assert [each.prompt for each in yard.schedules.list()] == ["Later."]
