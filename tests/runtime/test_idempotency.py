"""An idempotency key gives its run again only to the request that made it."""

import hashlib

import pytest
from msgspec.structs import replace

from skillyard import SkillyardError
from skillyard.core.events import Input, RunQueued
from skillyard.core.settings import Restrictions
from skillyard.runtime import idempotency

FIRST = {"files": {"a.csv": b"1"}, "metadata": {"n": 1}, "limits": {"rounds": 5}}


def submit(yard, prompt="Go.", **options):
    try:
        return yard.submit(prompt, idempotency_key="k", **options).run_id
    except SkillyardError as error:
        return error.code


def test_another_request_with_the_same_key_is_refused(rig):
    rig.skill("crm")
    with rig.yard() as yard:
        run_id, limits = submit(yard, **FIRST), yard.settings.limits
        others = [
            {"prompt": "Stop."},
            {"files": {"a.csv": b"2"}},
            {"files": {"b.csv": b"1"}},
            {"metadata": {"n": 2}},
            {"limits": {"rounds": 6}},
            {"limits": None},
            {"max_cost": 1},
            {"system": "Be brief."},
            {"skills": ["crm"]},
        ]
        for other in others:
            assert submit(yard, **FIRST | other) == "idempotency_conflict", other
        views = [
            yard.restricted(Restrictions(read_only=True), limits),
            yard.restricted(Restrictions(ask=("bash",)), limits),
            yard.restricted(Restrictions(disable_tools=("bash",)), limits),
            yard.restricted(Restrictions(only_skills=()), limits),
            yard.restricted(Restrictions(), replace(limits, tool_calls=1)),
            yard.with_questions(True),
        ]
        assert {submit(view, **FIRST) for view in views} == {"idempotency_conflict"}
        assert [run.run_id for run in yard.runs.list()] == [submit(yard, **FIRST)] == [run_id]


def test_the_order_of_names_and_the_hosts_own_limits_are_no_difference(rig):
    with rig.yard(ask=["bash", "read_file"]) as yard:
        run_id = submit(yard, **FIRST)
    with rig.yard(ask=["read_file", "bash"], limits={"tool_calls": 7}) as yard:
        assert submit(yard, **FIRST) == run_id and run_id.startswith("run_")


@pytest.mark.parametrize("given", ["data", "data/a.csv"])
def test_a_path_whose_contents_have_changed_is_another_request(rig, given):
    (folder := rig.folder / "data").mkdir()
    (folder / "a.csv").write_text("1")
    with rig.yard() as yard:
        run_id = submit(yard, files=[given])
        assert submit(yard, files=[given]) == run_id and run_id.startswith("run_")
        (folder / "a.csv").write_text("2")
        assert submit(yard, files=[given]) == "idempotency_conflict"
        folder.rename("gone")
        assert submit(yard, files=[given]) == run_id


UPLOAD = Input("a.csv", 1, hashlib.sha256(b"x").hexdigest())
OVER_HTTP = {"files": [UPLOAD], "skills": [], "out": False} | dict.fromkeys(
    ("session", "bot", "model")
)


@pytest.mark.parametrize(
    ("options", "released"),
    [({}, "442cf51ca502e783b61aa9a7"), (OVER_HTTP, "ec312cda6d9f36297334cbdf")],
)
def test_a_key_that_format_1_stored_still_gives_its_run(rig, monkeypatch, options, released):
    """`released` is the hash that release 0.1 stored for the request."""
    with rig.yard() as yard:
        with monkeypatch.context() as patch:
            patch.setattr(idempotency, "queued_for", lambda *_: RunQueued(True, released))
            run_id = submit(yard, **options)
        assert submit(yard, **options) == run_id and run_id.startswith("run_")
        assert submit(yard, "Stop.", **options) == "idempotency_conflict"
