"""The library's surface: its names, its options, and views of it."""

import asyncio
from dataclasses import dataclass
from functools import partial

import pytest

import skillyard
from skillyard import Failure, Scope, Skillyard, SkillyardError, Toolbox, Usage, Wait, plugin
from skillyard.api.yard import services_of
from skillyard.testing import ScriptedModel, call
from tests.workflows.building import flow, use


@dataclass
class Count:
    n: int

    def __post_init__(self):
        if self.n < 0:
            raise ValueError("n is negative")


def open_yard(*replies, **settings):
    return Skillyard(ScriptedModel(*replies), skill_dirs=[], read_only=True, **settings)


@pytest.mark.parametrize("module", [skillyard, plugin])
def test_every_exported_name_can_be_imported(module):
    assert all(getattr(module, name) and name in dir(module) for name in module.__all__)
    assert not hasattr(module, "nothing")


def test_what_a_result_holds_is_of_the_exported_types():
    with open_yard(call("list_files"), ask=["list_files"]) as yard:
        waiting = yard.run("Go.")
        failed = yard.runs.approve(waiting.run_id)
        held = [*waiting.waiting, failed.error, failed.usage, yard.toolbox()]
    assert [*map(type, held)] == [Wait, Failure, Usage, Toolbox]


@pytest.mark.parametrize("answer", ["approve", "deny"])
def test_after_a_wait_the_type_still_checks_and_holds_the_output(answer):
    replies = call("list_files"), call("submit", value={"n": -1}), call("submit", value={"n": 2})
    with open_yard(*replies, ask=["list_files"]) as yard:
        run_id = yard.run("Go.", schema=Count).run_id
        assert yard.runs.result(run_id, schema=Count).output is None
        assert getattr(yard.runs, answer)(run_id, schema=Count).output == Count(2)
        assert yard.runs.resume(run_id, schema=Count).output == Count(2)
        assert yard.runs.result(run_id, schema=Count).output == Count(2)
        assert yard.runs.result(run_id).output == {"n": 2}


def test_a_type_that_is_unusable_or_does_not_fit_is_refused():
    with open_yard(call("list_files"), "Done.", ask=["list_files"]) as yard:
        run_id = yard.run("Go.").run_id
        with pytest.raises(SkillyardError, match="schema cannot be used"):
            yard.runs.approve(run_id, schema=complex)
        assert yard.runs.approve(run_id).output == "Done."
        with pytest.raises(SkillyardError, match="does not fit") as raised:
            yard.runs.result(run_id, schema=Count)
    assert raised.value.code == "schema_invalid"


def test_an_option_that_a_call_would_ignore_is_refused():
    document = flow(use("list_files", "a"))
    with open_yard() as yard:
        for option, act in [
            *((name, partial(yard.exec, "any", "true")) for name in ("skills", "schema", "model")),
            ("skills", yard.toolbox),
            ("on_event", partial(yard.submit, "Go.")),
            ("on_event", partial(yard.schedules.add, "Go.", every="1h")),
            ("skills", partial(yard.workflows.run, document)),
            ("on_event", partial(yard.workflows.submit, document)),
        ]:
            with pytest.raises(TypeError, match=f"no option '{option}'. It takes .*files"):
                act(**{option: None})
        assert yard.runs.list() == yard.schedules.list() == []


@pytest.mark.parametrize("limit", [0, -1, "3", 2**63])
def test_every_list_refuses_a_bad_limit_in_the_same_words(limit):
    with open_yard("Done.") as yard:
        run_id = yard.run("Go.").run_id
        for act, *given in [
            [yard.runs.list],
            [yard.runs.events, run_id],
            [yard.sessions.list],
            [yard.skills.search, "any"],
            [yard.memory.search, "any"],
        ]:
            with pytest.raises(SkillyardError, match=r"^The limit is") as raised:
                act(*given, limit=limit)
            assert (raised.value.code, raised.value.bad_input) == ("count_invalid", True)
            with pytest.raises(TypeError):
                act(*given, 1)


def test_a_view_has_its_own_scope_even_in_a_part_that_its_parent_has_used():
    with open_yard("Mine.", "Hers.") as yard:
        mine = yard.run("Go.").run_id
        assert [run.run_id for run in yard.runs.list()] == [mine]
        view = yard.with_scope(Scope(user="ada"))
        hers = view.run("Go.").run_id
        assert [run.run_id for run in view.runs.list()] == [hers]
        assert [run.run_id for run in yard.runs.list()] == [mine]
        with pytest.raises(TypeError, match="must be a Scope"):
            yard.with_scope(None)


def test_closing_a_view_leaves_its_parents_database_open():
    with open_yard() as yard:
        database = services_of(yard).ledger.database
        with yard.with_scope(Scope(user="ada")) as view:
            assert services_of(view).ledger.database is database
        assert services_of(yard).ledger.database is database


def test_settings_cannot_be_replaced_and_a_scope_names_its_parts():
    with open_yard() as yard, pytest.raises(AttributeError):
        yard.settings = yard.settings
    with pytest.raises(TypeError):
        Scope("acme")


def test_doctor_and_gc_can_be_awaited():
    async def main():
        async with open_yard() as yard:
            return await yard.adoctor(), await yard.agc()

    report, freed = asyncio.run(main())
    assert ("data", "ok") in [(check.subject, check.status) for check in report.checks]
    assert freed.blobs == 0
