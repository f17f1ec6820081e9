"""Grades an attempt that the rig has made, with each of its runs done at once."""

import asyncio

from skillyard.api.yard import services_of
from skillyard.core.cases import Case
from skillyard.core.events import Input
from skillyard.evals.grading import grade
from skillyard.evals.judge import Judge
from skillyard.runtime.start import start
from tests.support.model_server import call, say


def verdict(passed, evidence):
    return call("submit", value={"evidence": evidence, "passed": passed})


def graded(rig, *checks, replies=(), judge=None, case_folder=None, run=None, **settings):
    """Grades the rig's last run. Afterwards the server has only the judge's requests."""
    rig.server.requests.clear()
    rig.server.headers.clear()
    rig.server.script(*replies)
    case = Case("one", "Count the apples.", checks, "A number.")

    async def at_once(part, services, job, options):
        return await start(services, job, options)

    with rig.yard(**settings) as yard:
        services = services_of(yard)
        blobs = {p: services.ledger.blobs.put(t.encode()) for p, t in (case_folder or {}).items()}
        files = [Input(path, blob.size, blob.sha256) for path, blob in blobs.items()]
        events = [event for event in rig.events if event.seq]
        options = {"judge": judge or Judge(), "case_folder": files}
        return asyncio.run(grade(services, case, events, run or at_once, **options))


def attempt(rig, *replies, answer="Done.", **options):
    rig.server.script(*replies, say(answer))
    rig.events = []
    with rig.yard() as yard:
        result = yard.run("Count the apples.", on_event=rig.events.append, **options)
    assert result.status == "completed", result.error


def passes(grade):
    return [check.passed for check in grade.checks]
