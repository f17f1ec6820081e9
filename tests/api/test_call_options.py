"""What one call can be given: files as bytes, and limits of its own."""

from pathlib import Path

import pytest

from skillyard import SkillyardError
from tests.support.model_server import call
from tests.support.rig import bash
from tests.workflows.building import flow, put

PRICED = {"prices": {"openai-chat:test": {"input": 100_000, "output": 100_000}}}
LOOK = call("list_files")


def test_bytes_reach_the_workspace_exactly_and_a_later_version_replaces_them(rig):
    files = {"a.bin": b"\x00\xff\r\n", "data/é.csv": bytearray(b"x"), "empty": b""}
    first = rig.run(bash("od -An -tx1 a.bin; cat data/é.csv empty"), files=files)
    assert rig.texts[0].split()[:5] == ["00", "ff", "0d", "0a", "x"]
    assert first.artifacts == [] and "data/é.csv" in rig.sent()
    rig.run(bash("ls data; cat data/*"), files={"data/é.csv": b"y"}, session=first.session_id)
    assert rig.texts == ["é.csv\ny\n[exit code 0]"]


def test_bytes_replace_nothing_in_a_workspace_of_ones_own(rig):
    (own := rig.folder / "own").mkdir()
    (own / "a.txt").write_text("mine")
    rig.run(files={"a.txt": b"given"}, workspace=own)
    assert {each.name: each.read_text() for each in own.iterdir()} == {
        "a.txt": "mine",
        "a-2.txt": "given",
    }
    with pytest.raises(SkillyardError, match="read-only run cannot"):
        rig.run(files={"b.txt": b""}, workspace=own, settings={"read_only": True})


def test_bad_files_and_limits_are_refused_before_there_is_a_run(rig):
    names = ["", "/etc/a", "../a", "a/../b", "./a", "a/", "a\0", "a" * 256, "a/" * 600 + "a", 7]
    cases = [
        *(({"files": {name: b""}}, "file_invalid") for name in names),
        ({"files": {"a": b"", "a/b": b""}}, "file_invalid"),
        ({"files": {"a.txt": "text"}}, "file_invalid"),
        ({"files": {"a.txt": Path("a.txt")}}, "file_invalid"),
        ({"files": {"a": b"12", "b": b"34"}, "limits": {"input_bytes": 3}}, "limit"),
        ({"files": {"a": b"", "b": b""}, "limits": {"input_files": 1}}, "limit"),
        *(({"limits": it}, "settings_invalid") for it in ({"round": 1}, {"rounds": 0}, [1])),
        *(({"max_cost": it}, "settings_invalid") for it in (0, -1, "1", float("nan"))),
        ({"max_cost": 1}, "price_unknown"),
    ]
    with rig.yard() as yard:
        for options, code in cases:
            with pytest.raises(SkillyardError) as caught:
                yard.run("Go.", **options)
            assert caught.value.code == code, options
        with pytest.raises(SkillyardError, match="schedule reads its files"):
            yard.schedules.add("Go.", every="1h", files={"a": b""})
        assert yard.runs.list() == []


@pytest.mark.parametrize(
    ("host", "options", "reason"),
    [
        ({}, {"limits": {"rounds": 1}}, "rounds"),
        ({}, {"max_cost": 0.5}, "cost_usd"),
        ({}, {"max_cost": 100, "limits": {"cost_usd": 0.5}}, "cost_usd"),
        ({"tool_calls": 1}, {"limits": {"rounds": 9}}, "tool_calls"),
        ({"rounds": 1}, {"limits": {"rounds": 9}}, None),
    ],
)
def test_a_calls_limits_replace_the_hosts_of_those_names(rig, host, options, reason):
    result = rig.run(LOOK, LOOK, settings=PRICED | {"limits": host}, **options)
    assert (result.error and result.error.reason) == reason


def test_a_calls_limits_are_stored_with_its_run_and_reach_no_other(rig):
    with rig.yard(**PRICED) as yard:
        queued = yard.submit("Go.", limits={"rounds": 3}, max_cost=0.25)
        runs = [queued, yard.submit("More.", session=queued.session_id)]
        stored = [yard.runs.events(run.run_id)[0].data.settings.limits for run in runs]
        assert [(each.rounds, each.cost_usd) for each in stored] == [(3, 0.25), (50, None)]
        with pytest.raises(SkillyardError, match="workflow_nodes"):
            yard.workflows.run(flow(put("a", 1), put("b", 2)), limits={"workflow_nodes": 1})
