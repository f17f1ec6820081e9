"""Blobs, skills and files, as a second machine finds them."""

import shutil

import pytest

from skillyard import SkillyardError
from skillyard.api.yard import services_of
from tests.cluster.test_dispatch import files_of
from tests.support.model_server import call, say
from tests.support.rig import bash, load

pytestmark = pytest.mark.cluster


@pytest.fixture
def move(home, monkeypatch):
    """Makes this process another machine, by name."""
    return lambda name: monkeypatch.setenv("SKILLYARD_HOME", str(home / name))


def test_a_blob_is_checked_when_it_is_fetched_and_when_it_is_read(rig, servers, move):
    with rig.yard() as yard:
        blobs = services_of(yard).ledger.blobs
        sha256 = blobs.put(b"true").sha256
        [cached] = (blobs.home / "blobs").glob("*/*")
        cached.unlink()
        cached.write_bytes(b"rotten")
        assert blobs.get(sha256) == b"true"
    cluster_id = blobs.home.name.removeprefix("cluster-")
    servers.seaweed.store().put(f"tests/{cluster_id}/{sha256[:2]}/{sha256[2:]}", b"forged")
    move("other")
    with rig.yard() as yard:
        for wanted in (sha256, "0" * 64):
            with pytest.raises(SkillyardError, match=r"s3://yard/.* is missing or was altered"):
                next(services_of(yard).ledger.blobs.chunks(wanted))


def test_a_session_goes_on_elsewhere_with_all_that_its_commands_left(rig, move):
    rig.skill("tool", files={"data.txt": "lent\n", "run.py": "print('pinned')"})
    make = """
        git init -q . && mkdir -p empty/inner node_modules && echo 'echo ran' >x && chmod +x x
        ln -s "$SKILL_DIR/run.py" link.py
        echo home >~/h; echo tmp >$TMPDIR/t; echo own >$SKILL_DIR/o
        touch -d 2001-01-01 x; touch "$(printf 'odd\\377')" gone; mkfifo pipe
    """
    look = """
        ./x; python link.py; cat data.txt ~/h $TMPDIR/t $SKILL_DIR/o; date -r x +%Y; ls -d empty/*
        git rev-parse --git-dir; ls odd* | wc -l; rm gone
    """
    session = rig.run(load("tool"), bash(make)).session_id
    move("second")
    assert rig.run(bash(look), session=session).artifacts == []
    expected = "ran pinned lent home tmp own 2001 empty/inner .git 1 [exit code 0]"
    assert " ".join(rig.texts[-1].split()) == expected
    move("")
    rig.run(bash("ls gone"), session=session)
    assert "No such file" in rig.texts[-1]


def test_a_machine_that_is_up_to_date_keeps_what_is_not_saved_and_the_run_says_so(rig):
    rig.settings["limits"] = {"saved_bytes": 100}
    first = rig.run(bash("mkdir node_modules; touch node_modules/a; seq 1000 >large"))
    assert any("without large" in each and "saved_bytes" in each for each in first.warnings)
    with rig.yard() as yard:
        yard.gc()
    rig.run(bash("ls node_modules/a large"), session=first.session_id)
    assert rig.texts[-1].endswith("[exit code 0]")


def test_a_machine_that_is_up_to_date_is_not_restored_because_of_a_dropped_input(rig):
    first = rig.run(bash("mkdir node_modules; touch node_modules/a"), files={"in": b"given"})
    rig.run(bash("ls node_modules/a in"), session=first.session_id)
    assert rig.texts[-1].endswith("[exit code 0]")


def test_a_run_does_not_go_on_elsewhere_without_its_files(rig, move):
    rig.settings |= {"limits": {"saved_bytes": 100}, "ask": ["write_file"]}
    run = rig.run(bash("seq 1000 >large"), call("write_file", path="a", text=""))
    move("second")
    with rig.yard() as yard:
        error = yard.runs.approve(run.run_id).error
    assert error.code == "workspace_incomplete" and "lacks large" in error.message


def test_a_run_keeps_its_skills_as_they_were_when_it_was_queued(rig, move):
    rig.skill("one", files={"a.sh": "sh $SKILL_DIR/../two/b.sh"})
    rig.skill("two", files={"b.sh": "echo before >out"}, description="Polishes brass.")
    rig.skill("huge", files={"a": "x" * 2000})
    with rig.yard(limits={"skill_bytes": 1000}) as yard:
        queued = yard.submit("Go.")
    assert "Workers go without huge" in queued.warnings[0]
    shutil.rmtree(rig.skills)
    move("worker")
    rig.server.script(call("skill_catalog", query="brass"), load("one"), bash("sh a.sh"), say("."))
    with rig.yard(skill_dirs=[]) as yard:
        run = yard.runs.resume(queued.run_id, on_event=rig.events.append)
        assert (files_of(yard, run), run.out_dir) == ({"out": b"before\n"}, None)
    assert "Polishes brass" in rig.texts[0]


@pytest.mark.parametrize("answer", ["approve", "cancel"])
def test_a_bots_run_that_waited_delivers_only_its_own_files(rig, move, answer):
    rig.bot("ada")
    (given := rig.folder / "in.txt").write_text("first\n")
    waiting = rig.run(
        call("write_file", path="own.txt", text="own"),
        bash("cat in.txt theirs.txt >both.txt"),
        bot="ada",
        files=[given],
        settings={"ask": ["bash"]},
    )
    move("second")
    given.write_text("second\n")
    rig.server._replies.clear()
    rig.run(bash("echo theirs >theirs.txt"), bot="ada", files=[given])
    move("third")
    rig.server.script(say("Done."))
    with rig.yard() as yard:
        made = files_of(yard, getattr(yard.runs, answer)(waiting.run_id))
    more = {"both.txt": b"first\ntheirs\n"} if answer == "approve" else {}
    assert made == {"own.txt": b"own"} | more
