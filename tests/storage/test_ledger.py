import asyncio
import contextlib
import stat

import pytest

from skillyard import Scope, Skillyard, SkillyardError
from skillyard.api.yard import services_of
from skillyard.core.events import RunEnded, RunStarted, Warned
from skillyard.core.jobs import Turn
from skillyard.core.messages import ToolCall, ToolResult
from skillyard.core.settings import Settings
from skillyard.storage.journal import Journal, OutcomeUnknown
from skillyard.storage.ledger import Ledger

STARTED = RunStarted(Turn("task"), Settings(), "/out")
CALL = ToolCall("c", "bash", "{}")


class Crash(Exception):
    pass


@pytest.fixture
def ledger():
    with Skillyard() as yard:
        yield services_of(yard).ledger


@pytest.fixture
def database(ledger):
    return ledger.database


@contextlib.asynccontextmanager
async def owning(ledger):
    async with ledger.lease("s") as lease:
        journal = Journal(lease, "r", await ledger.events("r"))
        if not journal.events:
            await journal.append(STARTED)
        yield journal


def attempt(ledger, acts, *, crash=False, repeatable=False, action=CALL):
    async def act():
        acts.append(len(acts))
        if crash:
            raise Crash
        return ToolResult("c", f"act {len(acts)}"), [Warned("a fact")]

    async def main():
        async with owning(ledger) as journal:
            return (await journal.effect("1", action, act, repeatable=repeatable)).text

    return asyncio.run(main())


def test_a_settled_effect_gives_its_record_and_is_not_done_again(ledger):
    acts = []
    assert [attempt(ledger, acts), attempt(ledger, acts)] == ["act 1", "act 1"]
    events = asyncio.run(ledger.events("r"))
    assert [(event.seq, event.type) for event in events] == list(
        enumerate(["run.started", "effect.prepared", "warning", "effect.settled"], 1)
    )


def test_an_unsettled_effect_is_done_again_if_it_is_repeatable(ledger):
    acts = []
    with pytest.raises(Crash):
        attempt(ledger, acts, crash=True, repeatable=True)
    assert attempt(ledger, acts, repeatable=True) == "act 2"


def test_any_other_unsettled_effect_is_unknown(ledger):
    acts = []
    with pytest.raises(Crash):
        attempt(ledger, acts, crash=True)
    with pytest.raises(OutcomeUnknown):
        attempt(ledger, acts)
    assert acts == [0]


def test_another_action_under_a_used_key_is_refused(ledger):
    attempt(ledger, [])
    with pytest.raises(SkillyardError) as caught:
        attempt(ledger, [], action=ToolCall("c", "bash", '{"other": 1}'))
    assert caught.value.code == "replay_mismatch"


def test_a_session_has_one_owner_and_an_earlier_one_cannot_append(ledger):
    async def main():
        async with owning(ledger) as stale:
            with pytest.raises(SkillyardError) as busy:
                async with ledger.lease("s"):
                    pass
        async with owning(ledger):
            with pytest.raises(SkillyardError) as lost:
                await stale.append(Warned("late"))
        return busy.value.code, lost.value.code, len(await ledger.events("r"))

    assert asyncio.run(main()) == ("session_busy", "lease_lost", 1)


def test_a_run_without_an_owner_reads_as_interrupted(ledger):
    async def main():
        async with owning(ledger):
            seen = [(await ledger.run("r")).status]
        seen.append((await ledger.run("r")).status)
        async with owning(ledger) as journal:
            await journal.append(RunEnded("completed"))
        return [*seen, (await ledger.run("r")).status]

    assert asyncio.run(main()) == ["running", "interrupted", "completed"]


def test_another_scope_sees_nothing(ledger, database):
    attempt(ledger, [])
    other = Ledger(database, ledger.blobs, Scope(tenant="other"))
    assert asyncio.run(other.runs(10)) == asyncio.run(other.events("r")) == []
    with pytest.raises(SkillyardError, match="no run"):
        asyncio.run(other.run("r"))
    with pytest.raises(SkillyardError, match="no session"):
        attempt(other, [])


def test_scopes_never_share_a_key():
    pairs = [("a/b", "c"), ("a", "b/c"), ("a", "b%2Fc")]
    scopes = [Scope(tenant=tenant, project=project) for tenant, project in pairs]
    assert len({scope.key for scope in scopes}) == 3
    assert [Scope.from_key(scope.key) for scope in scopes] == scopes


@pytest.mark.embedded
def test_a_large_event_lives_in_a_blob_that_is_checked_when_read(ledger, home):
    async def main():
        async with owning(ledger) as journal:
            await journal.append(Warned("x" * 100_000))
        return await ledger.events("r")

    assert asyncio.run(main())[1].data.text == "x" * 100_000
    [blob] = (home / "blobs").glob("*/*")
    blob.unlink()
    blob.write_bytes(b'{"text": "forged"}')
    with pytest.raises(SkillyardError) as caught:
        asyncio.run(ledger.events("r"))
    assert caught.value.code == "blob_damaged"


def test_one_failing_change_does_not_undo_those_committed_with_it(database):
    def insert(name):
        def change(db):
            db.execute(
                "INSERT INTO sessions (id, scope, fence, created_at) VALUES (?, '', 1, 0)", (name,)
            )
            if name == "7":
                raise Crash

        return database.write(change)

    async def main():
        await asyncio.gather(*(insert(str(n)) for n in range(10)), return_exceptions=True)
        return await database.read(lambda db: list(db.execute("SELECT id FROM sessions")))

    assert sorted(name for (name,) in asyncio.run(main())) == list("012345689")


@pytest.mark.embedded
def test_the_ledger_is_private_to_its_user(ledger, home):
    attempt(ledger, [])
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.glob("ledger.db*")} == {0o600}
