"""A bot's sessions take turns in one lasting workspace."""

import asyncio
import threading

import pytest

from skillyard import SkillyardError, Worker
from skillyard.testing import ScriptedModel
from tests.support.model_server import call, say
from tests.support.rig import bash, delivered, load, write_files
from tests.support.waiting import eventually


def write(path, text="x"):
    return call("write_file", path=path, text=text)


def test_files_last_between_a_bots_sessions_and_no_other_bot_sees_them(rig, each_backend, home):
    rig.bot("ada"), rig.bot("bob")
    rig.run(bash("echo kept > notes.txt"), bot="ada")
    second = rig.run(bash("cat notes.txt; pwd; echo new > more.txt"), bot="ada")
    assert rig.texts[0].startswith(f"kept\n{home}/bots/")
    assert delivered(second) == {"more.txt": "new\n"}
    rig.run(bash("cat notes.txt"), bot="bob")
    assert rig.results[0].is_error


@pytest.mark.parametrize("ending", ["approve", "cancel"])
def test_a_run_that_waits_gives_up_its_turn_and_keeps_only_its_own_files(rig, ending):
    rig.skill("tool", files={"scripts/go.sh": "echo went"})
    rig.bot(ask=["edit_file"])
    edit = call("edit_file", path="a.txt", old="a", new="A")
    with rig.yard() as yard:
        rig.server.script(load("tool"), bash("echo a > a.txt"), edit)
        first = yard.run("One", bot="ada")
        second = rig.run(bash("ls -R; echo b > b.txt"), bot="ada")
        assert (first.status, delivered(second)) == ("waiting", {"b.txt": "b\n"})
        assert "a.txt" in rig.texts[0] and "go.sh" not in rig.texts[0]

        rig.server.script(bash("scripts/go.sh > c.txt"), say("Done."))
        files = delivered(getattr(yard.runs, ending)(first.run_id))
    assert files == (
        {"a.txt": "A\n", "c.txt": "went\n"} if ending == "approve" else {"a.txt": "a\n"}
    )


def test_deleting_a_session_in_mid_run_leaves_nothing_of_its_skills_behind(rig):
    rig.skill("tool", files={"scripts/go.sh": "echo went"})
    rig.bot(ask=["write_file"])
    with rig.yard() as yard:
        rig.server.script(load("tool"), bash("true"), write("a"))
        yard.sessions.delete(yard.run("One", bot="ada").session_id)
    rig.run(load("tool"), bash("scripts/go.sh"), bot="ada")
    assert rig.texts[1].startswith("went")


def test_turns_queue_in_order_and_show_their_status(rig):
    rig.bot()
    release, said = threading.Event(), []
    rig.server.script(lambda _: release.wait(60) and say("0"), say("1"), say("2"))

    async def main(yard):
        turns = []
        for number in range(4):
            seen = asyncio.Event()

            def watch(event, seen=seen):
                if event.type in ("progress", "effect.prepared"):
                    said.append(getattr(event.data, "label", ""))
                    seen.set()

            turns.append(asyncio.create_task(yard.arun(f"T{number}", bot="ada", on_event=watch)))
            await seen.wait()
        runs = (await yard.runs.alist())[::-1]
        assert [run.status for run in runs] == ["running", "queued", "queued", "queued"]
        assert said[1] == f"Queued behind {runs[0].run_id}"
        await yard.runs.acancel(runs[2].run_id)
        release.set()
        return await asyncio.gather(*turns)

    with rig.yard() as yard:
        results = asyncio.run(main(yard))
    assert [each.output or each.status for each in results] == ["0", "1", "cancelled", "2"]
    assert [rig.sent(number)[-2:] for number in range(3)] == ["T0", "T1", "T3"]


def test_a_turn_that_was_given_up_in_the_queue_holds_nobody_up_and_can_be_resumed(rig):
    rig.bot()
    release = threading.Event()
    rig.server.script(lambda _: release.wait(60) and say("First."))

    async def main(yard):
        streams = [yard.stream(prompt, bot="ada") for prompt in ("One", "Two")]
        for stream, kind in zip(streams, ("effect.prepared", "progress"), strict=True):
            while (event := await anext(stream)).type != kind:
                pass
        await streams[1].aclose()
        release.set()
        assert [each async for each in streams[0]][-1].data.output == "First."
        return event.run_id

    with rig.yard() as yard:
        run_id = asyncio.run(main(yard))
        assert yard.runs.result(run_id).status == "interrupted"
        assert rig.run(bot="ada").status == "completed"
        rig.server.script(say("Late."))
        assert yard.runs.resume(run_id).output == "Late."


def test_a_person_is_told_when_the_session_is_not_free(rig):
    session = rig.run().session_id
    with rig.yard() as yard:
        queued = yard.submit("Later", session=session)
        with pytest.raises(SkillyardError, match="waits for a worker"):
            yard.run("Now", session=session)
        assert yard.runs.cancel(queued.run_id).status == "cancelled"
    assert rig.run(session=session).status == "completed"


def test_a_run_that_waited_gets_its_own_input_back(rig):
    rig.bot(ask=["bash"])
    write_files(rig.folder, {"a/data.csv": "first", "b/data.csv": "second"})
    with rig.yard() as yard:
        rig.server.script(bash("cp data.csv seen"))
        first = yard.run("One", bot="ada", files=["a/data.csv"])
        rig.run(bot="ada", files=["b/data.csv"])
        rig.server.script(say("Done."))
        assert delivered(yard.runs.approve(first.run_id)) == {"seen": "first"}


@pytest.mark.slow
def test_a_run_that_no_worker_takes_does_not_hold_up_another_session(rig):
    async def main(yard):
        worker = asyncio.create_task(Worker(yard).run())
        await asyncio.to_thread(eventually, yard.schedules.has_worker)
        result = await yard.arun("Now", bot="default")
        worker.cancel()
        await asyncio.wait([worker])
        return result

    with rig.yard(model=ScriptedModel()) as own, rig.yard() as yard:
        own.submit("For a worker with that model", bot="default")
        rig.server.script(say("Done."))
        assert asyncio.run(main(yard)).output == "Done."
