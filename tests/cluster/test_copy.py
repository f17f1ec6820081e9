"""An embedded home arrives in a cluster whole, or the cluster gets no row."""

import asyncio
import hashlib
import io
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import apsw
import psycopg
import pytest

from skillyard import Scope, SkillyardError, Worker
from skillyard.api.yard import services_of
from skillyard.core.clock import now_ms
from skillyard.core.settings import CLUSTER
from skillyard.storage import queue, schedule_states, schedules, uploads
from skillyard.storage import queue as cancellations
from skillyard.storage.cluster import loading
from skillyard.worker.schedules import fire
from skillyard.worker.webhooks import tell
from tests.evals.trial import add_skill, follows, in_turn, serve
from tests.support.model_server import call, say
from tests.support.rig import bash, load, write_files
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster

ASKING = {"ask": ["write_file"]}
WRITE = call("write_file", path="late.txt", text="Late.")


@pytest.fixture
def embedded(monkeypatch):
    """Within it, the settings name no cluster."""

    @contextmanager
    def within():
        with monkeypatch.context() as patch:
            for name in CLUSTER:
                patch.delenv(f"SKILLYARD_{name.upper()}")
            yield

    return within


def copy(rig, **options):
    with rig.yard() as yard:
        return yard.cluster.copy(**options)


def sql(statement):
    with psycopg.connect(os.environ["SKILLYARD_DATABASE"]) as db:
        cursor = db.execute(statement)
        return cursor.description and cursor.fetchall()


def files_of(yard, run):
    made = yard.runs.result(run.run_id).artifacts
    return {each.path: b"".join(yard.runs.artifact(run.run_id, each.path)) for each in made}


def state_of(home):
    paths = [path for name in ("sessions", "bots", "blobs") for path in (home / name).rglob("*")]
    ledger = (home / "ledger.db").read_bytes()
    return ledger, {path: path.lstat().st_ctime_ns for path in paths}


def test_every_table_and_scope_arrives_and_the_home_is_unchanged(rig, home, embedded, monkeypatch):
    def seen():
        with rig.yard(scope=Scope(tenant="other")) as other, rig.yard() as yard:
            return (
                *(other.runs.list(), other.tokens.list(), yard.runs.list(), yard.bots.list()),
                *(yard.runs.events(first.run_id), files_of(yard, first), yard.evals.show(eval_id)),
                *(yard.schedules.list(all=True), yard.memory.search("抹茶", bot="ada")),
                *(yard.usage(by="skill"), yard.trust.list(), yard.runs.list(search="long")),
                [yard.sessions.show(each.session_id) for each in yard.sessions.list()],
                [each.name for each in yard.skills.list(bot="ada").skills if each.own],
                asyncio.run(uploads.find(services_of(yard).ledger, upload.upload_id)),
            )

    monkeypatch.setenv("SKILLYARD_WEBHOOK_SECRET", "c2VjcmV0" * 6)
    rig.skill("tidy")
    add_skill(rig)
    with embedded():
        rig.bot("ada")
        first = rig.run(load("tidy"), bash("echo kept >a"), prompt="Long. " * 3000, bot="ada")
        rig.run(call("write_file", path="skills/tea/SKILL.md", text="Brew."), bot="ada")
        rig.run(settings={"scope": Scope(tenant="other")}, prompt="Tab\t, \\N and\nline.")
        with rig.yard() as yard:
            rig.server.script(follows, follows)
            eval_id = yard.evals.run("door", attempts=1).eval_id
            ledger = services_of(yard).ledger
            yard.memory.set("tea", "Prefers 抹茶.", bot="ada", metadata={"a": 1})
            empty = yard.sessions.create(bot="ada", title="Empty", metadata={"a": 1})
            yard.sessions.append(empty.session_id, "Tab\t.", role="tool", metadata={"a": 1})
            yard.tokens.create(scope=Scope(tenant="other"), can_trust=True)
            yard.trust.grant("tidy", env=["MARK=1"])
            upload = asyncio.run(uploads.store(ledger, "in.txt", io.BytesIO(b"uploaded")))
            yard.schedules.add("Report.", every="1h", bot="ada", webhook=f"{rig.server.url}/hook")
            [row] = asyncio.run(schedules.due(ledger.database, now_ms() + 3_700_000))
            fired = asyncio.run(fire(services_of(yard), row, row.next_at))
            asyncio.run(cancellations.request_cancel(ledger, fired))
            [state] = asyncio.run(schedule_states.to_watch(ledger.database, now_ms()))
            asyncio.run(tell(ledger.database, state._replace(status="waiting"), now_ms()))
        before = seen()
    untouched = state_of(home)

    monkeypatch.setenv("SKILLYARD_HOME", str(rig.folder / "copier"))
    done = rig.json("cluster", "copy", "--from", home)
    assert state_of(home) == untouched
    assert (done["already_there"], done["warnings"]) == (False, [])
    with closing(apsw.Connection(str(home / "ledger.db"))) as db:
        listed = db.execute("SELECT name FROM pragma_table_list WHERE type IN ('table', 'virtual')")
        tables = {name for (name,) in listed if not name.startswith("sqlite_")}
    counts = {name: sql(f"SELECT count(*) FROM {name}")[0][0] for name in tables}
    assert counts == {name: table["rows"] for name, table in done["tables"].items()}
    assert [name for name, count in counts.items() if not count] == ["unbilled"]  # for format 1
    assert "The cluster already had" in rig.cli("cluster", "copy", "--from", home).stdout

    monkeypatch.setenv("SKILLYARD_HOME", str(rig.folder / "another"))
    assert seen() == before
    later = rig.run(bash("cat a"), call("memory_save", key="b", text="抹茶."), bot="ada")
    assert "kept" in rig.texts[0]
    with rig.yard() as yard:
        assert services_of(yard).ledger.blobs.get(upload.sha256) == b"uploaded"
        assert yard.runs.list()[0].run_id == later.run_id
        assert len(yard.memory.search("抹茶", bot="ada")) == 2


def test_workers_finish_the_runs_and_schedules_that_were_left(rig, embedded, served, workers):
    rig.skill("tidy", files={"tidy.py": "print('all tidy')", "data.txt": "Lent."})
    write_files(rig.folder, {"in.txt": "Given."})

    def waiting(command, **options):
        rig.server.script(load("tidy"), bash(command), WRITE)
        with rig.yard(**ASKING) as yard:
            return yard.run("Go.", files=["in.txt"], out=False, **options)

    with embedded():
        own = waiting("echo own >own.txt; echo home >~/note; ln -s $PWD/own.txt link")
        paused = waiting("echo paused >paused.txt", bot="default")
        rig.run(bash("echo other >other.txt"), bot="default")
        last = waiting("echo last >last.txt", bot="default")
        with rig.yard() as yard:
            yard.schedules.add("Report.", every="1h")
            queued = yard.submit("Later.")
    assert copy(rig).warnings == []
    shutil.rmtree(rig.skills / "tidy")

    rig.server.script(load("tidy"), bash("python tidy.py >queued.txt"), say("Done."))
    workers.start()
    api, tidy = served.start().api, b"all tidy\n"
    with rig.yard() as yard:
        eventually(lambda: yard.runs.result(queued.run_id).status == "completed")
        assert files_of(yard, queued) == {"queued.txt": tidy}
        for run, name, more in (
            (own, "own", {"link": b"own\n", "end.txt": tidy + b"Given.home\n"}),
            (paused, "paused", {"end.txt": tidy + b"Given."}),
            (last, "last", {"end.txt": tidy + b"Given."}),
        ):
            rig.server.script(bash("(python tidy.py; cat in.txt ~/note) >end.txt"), say("Done."))
            assert api.post(f"/v1/runs/{run.run_id}/approve?wait=60").json()["output"] == "Done."
            made = {f"{name}.txt": f"{name}\n".encode(), "late.txt": b"Late.", **more}
            assert files_of(yard, run) == made
        rig.run(bash("echo $(ls)"), bot="default")
        assert "end.txt in.txt last.txt late.txt other.txt paused.txt\n" in rig.texts[0] + "\n"
        rig.server.script(load("tidy"), bash("python tidy.py"), say("Done."))
        asyncio.run(Worker(yard, clock=lambda: now_ms() + 3_700_000).drain())
        eventually(lambda: yard.schedules.list()[0].last_run.status == "completed")
    assert "all tidy" in str(rig.server.requests[-1])
    assert not (rig.folder / "skillyard-out" / queued.run_id).exists()


def test_an_interrupted_run_goes_on_with_what_it_had_made(rig, embedded, monkeypatch):
    with embedded():
        rig.server.script(bash("echo early >early.txt"), bash("sleep 600"))
        child = subprocess.Popen(rig.command("run", "Go.", *rig.flags), stderr=subprocess.DEVNULL)
        with rig.yard() as yard:
            eventually(lambda: len(rig.server.requests) == 2)
            [run] = yard.runs.list()
            eventually(lambda: str(yard.runs.events(run.run_id)).count("sleep 600") > 1)
    try:
        with pytest.raises(SkillyardError, match="A run is under way"):
            copy(rig)
    finally:
        child.kill()
        child.wait()
    copy(rig)
    monkeypatch.setenv("SKILLYARD_HOME", str(rig.folder / "another"))
    rig.server.script(say("Done."))
    with rig.yard() as yard:
        assert files_of(yard, yard.runs.resume(run.run_id)) == {"early.txt": b"early\n"}


def test_a_stopped_eval_goes_on_with_the_skills_that_it_began_with(rig, embedded, monkeypatch):
    folder = add_skill(rig, 2)
    serve(rig, lambda body: in_turn(body, call("list_files"), follows(body)))
    rig.settings["prices"] = {"openai-chat:test": {"input": 0, "output": 2_000}}
    with embedded(), rig.yard(limits={"cost_usd": 0.03}) as yard:
        stopped = yard.evals.run("door", attempts=1, parallel=1)
    shutil.rmtree(folder)
    copy(rig)
    monkeypatch.setenv("SKILLYARD_HOME", str(rig.folder / "another"))
    with rig.yard() as yard:
        result = yard.evals.resume(stopped.eval_id, max_cost=1)
    assert (stopped.finished, result.finished, result.lift.value) == (1, 4, 1)
    assert len(rig.server.requests) == 8


def test_what_cannot_travel_is_named(rig, home, embedded):
    own, gone = write_files(rig.folder / "own", {"a.txt": "A."}), rig.folder / "gone"
    gone.mkdir()
    with embedded():
        lost = rig.run(bash("echo lost >a; touch b")).artifacts[0].sha256
        rig.server.script(bash("touch early.txt"), WRITE)
        with rig.yard(**ASKING) as asking, rig.yard(skill_dirs=[gone]) as yard:
            waiting = asking.run("Go.", workspace=own)
            yard.schedules.add("Report.", every="1h", schedule_id="hourly", files=[own / "a.txt"])
    gone.rmdir()
    (home / "blobs" / lost[:2] / lost[2:]).unlink()
    with rig.yard(limits={"saved_files": 1}) as yard:
        said = "\n".join(yard.cluster.copy().warnings)
        assert f"missing or altered in the home: {lost}." in said
        assert "is copied without b." in said
        assert f"{waiting.run_id} uses {own}, which" in said
        assert f"'hourly' of 'default' lacks the skills in {gone}" in said
        assert f"'hourly' of 'default' uses {own}/a.txt" in said
        rig.server.script(say("Done."))
        assert set(files_of(yard, yard.runs.approve(waiting.run_id))) == {"early.txt", "late.txt"}


def test_a_home_in_use_or_a_cluster_with_other_data_is_refused(rig, home, embedded):
    def refusal(**options):
        with pytest.raises(SkillyardError) as caught:
            copy(rig, **options)
        return caught.value.code

    async def with_a_worker():
        async with services_of(source).ledger.database.hold(queue.WORKER):
            return refusal()

    def remembering(progress):
        source.memory.set("late", progress.label)

    assert refusal() == "home_not_found"
    with embedded():
        assert refusal() == "settings_invalid"
        rig.run()
        source = rig.yard()
    with source:
        assert asyncio.run(with_a_worker()) == "home_busy"
        assert refusal(on_progress=remembering) == "home_busy"
    assert sql("SELECT * FROM runs") == []
    with rig.yard() as yard:
        yard.schedules.add("Report.", every="1h")
        assert refusal() == "cluster_not_empty"
        yard.tokens.create()
        assert refusal(on_progress=pytest.fail) == "cluster_not_empty"
    assert sql("SELECT * FROM runs") == []


def test_the_check_reads_the_cluster_and_a_failed_copy_can_be_run_again(rig, embedded, servers):
    with embedded():
        run = rig.run(bash("echo kept >a"), prompt="With a zero: \0.")
    sha256, store = hashlib.sha256(b"kept\n").hexdigest(), servers.seaweed.store()

    def altering(progress):
        if progress.label == "Packing skills":
            [(cluster,)] = sql("SELECT id FROM cluster")
            store.put(f"tests/{cluster}/{sha256[:2]}/{sha256[2:]}", b"altered")

    with pytest.raises(SkillyardError, match="is not what was sent"):
        copy(rig, on_progress=altering)
    sql("ALTER TABLE runs ALTER title TYPE char(300)")
    with pytest.raises(SkillyardError, match="other rows of 'runs'"):
        copy(rig)
    sql("ALTER TABLE runs ALTER title TYPE text")

    dying = (
        f"import os, skillyard, {loading.__name__} as loading\n"
        "load = loading.load\n"
        "loading.load = lambda *given: (load(*given), os.kill(os.getpid(), 9))\n"
        "skillyard.Skillyard().cluster.copy()"
    )
    assert subprocess.run([sys.executable, "-c", dying], timeout=60).returncode == -signal.SIGKILL
    assert sql("SELECT * FROM runs") == []
    assert not copy(rig).already_there
    with rig.yard() as yard:
        assert files_of(yard, run) == {"a": b"kept\n"}


def test_a_session_arrives_with_the_inputs_whose_copies_were_dropped(rig, embedded):
    with embedded():
        session = rig.run(files={"data/in.txt": b"given"}).session_id
    copy(rig)
    assert rig.run(bash("cat data/in.txt"), session=session).artifacts == []
    assert rig.texts[0].startswith("given")
