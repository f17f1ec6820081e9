"""A project and a home with some of everything, as a release stored them.

    python -m tests.promises.stored NAME

makes a new archive, with the Skillyard that this Python has. If NAME ends in `-postgres`, it holds
a cluster's tables and blobs in place of a home. One that exists is never made again.
"""

import asyncio
import json
import os
import secrets
import shutil
import subprocess
import sys
import tarfile
from contextlib import ExitStack, chdir, closing
from pathlib import Path

import apsw
import msgspec

from skillyard import Scope, Skillyard, SkillyardError
from skillyard.testing import ScriptedModel, call
from tests.durability.workflow_parts import chain, flow, gate
from tests.support.cluster import PROGRAMS, Servers
from tests.support.rig import write_files, write_skill

ARCHIVES = Path(__file__).parent
MADE_IN = "/tmp/skillyard-stored"
"""A run records its folders, so `unpack` respells this."""
SCHEMA = "yard_stored"

SHOUT = {"node": "code", "label": "shout", "language": "python", "as": "out"}
WORKFLOW = flow(
    chain(gate("Go on?"), SHOUT | {"code": "lambda s: s['word'].upper()"}), output="out"
)


def everything(yard):
    """What a user can read back, as plain data."""
    runs = yard.runs.list()
    found = {
        "runs": runs,
        "results": [yard.runs.result(run.run_id) for run in runs],
        "events": [yard.runs.events(run.run_id) for run in runs],
        "sessions": [yard.sessions.show(each.session_id) for each in yard.sessions.list()],
        "bots": yard.bots.list(),
        "memory": yard.memory.search("tea", bot="ada"),
        "schedules": yard.schedules.list(all=True),
        "tokens": yard.tokens.list(),
        "another scope's runs": yard.with_scope(Scope(user="other")).runs.list(),
        "settings": yard.config.get("limits.rounds"),
        "evals": [yard.evals.show(each.eval_id) for each in yard.evals.list()],
        "trust": yard.trust.list(),
    }
    return json.loads(msgspec.json.encode(_with_defaults(found)))


def _with_defaults(value):
    """Spell out every field. Which defaults JSON leaves out depends on the version of Python."""
    match value:
        case msgspec.Struct():
            fields = {x.encode_name: getattr(value, x.name) for x in msgspec.structs.fields(value)}
            return msgspec.to_builtins(value) | _with_defaults(fields)
        case dict():
            return {key: _with_defaults(each) for key, each in value.items()}
        case list() | tuple():
            return list(map(_with_defaults, value))
    return value


def unpack(archive, folder):
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="fully_trusted")
    for pattern in ("expected.json", "project/skillyard.lock", "home/trust.json"):
        for file in folder.glob(pattern):
            file.write_text(file.read_text().replace(MADE_IN, str(folder)))
    for file in filter(Path.is_file, folder.glob("home/sessions/*/undo/*")):
        record = _respelled(msgspec.msgpack.decode(file.read_bytes()), os.fsencode(folder))
        file.write_bytes(msgspec.msgpack.encode(record))
    for link in [each for each in folder.rglob("*") if each.is_symlink()]:
        target = os.readlink(link).replace(MADE_IN, str(folder))
        link.unlink()
        link.symlink_to(target)
    if (ledger := folder / "home/ledger.db").exists():
        with closing(apsw.Connection(str(ledger))) as db:
            for table, column in (("events", "data"), ("schedules", "plan"), ("runs", "project")):
                update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                db.execute(update, (MADE_IN, str(folder)))
    return json.loads((folder / "expected.json").read_text())


def _respelled(value, folder):
    match value:
        case bytes():
            return value.replace(MADE_IN.encode(), folder)
        case list():
            return [_respelled(each, folder) for each in value]
        case dict():
            return {
                _respelled(key, folder): _respelled(each, folder) for key, each in value.items()
            }
    return value


def restore_cluster(folder, servers):
    """Load an unpacked archive's tables and blobs, and give the variables that name them."""
    name = f"yard_{secrets.token_hex(6)}"
    script = (folder / "tables.sql").read_text().replace(SCHEMA, name).replace(MADE_IN, str(folder))
    _postgres(servers, "psql", "-v", "ON_ERROR_STOP=1", script=script)
    for file in filter(Path.is_file, (folder / "bucket").rglob("*")):
        servers.seaweed.store().put(f"{name}/{file.relative_to(folder / 'bucket')}", file)
    return _cluster(servers, name)


def _dump_cluster(folder, servers):
    (folder / "tables.sql").write_text(_postgres(servers, "pg_dump", "--no-owner", "-n", SCHEMA))
    store = servers.seaweed.store()
    keys = (Path(each["path"]) for each in store.list(SCHEMA).collect())
    blobs = {key.relative_to(SCHEMA): bytes(store.get(str(key)).bytes()) for key in keys}
    write_files(folder / "bucket", blobs)
    for each in filter(Path.is_dir, (folder / "home").iterdir()):  # in a cluster, only caches
        shutil.rmtree(each)


def _cluster(servers, name):
    """With no Temporal, which holds nothing that the ledger lacks."""
    return servers.new_cluster() | {
        "SKILLYARD_DATABASE": f"{_url(servers)}?options=-csearch_path%3D{name}",
        "SKILLYARD_BLOBS": f"s3://yard/{name}",
        "SKILLYARD_TEMPORAL": "",
    }


def _url(servers):
    return f"postgresql://yard@127.0.0.1:{servers.postgres.port}/postgres"


def _postgres(servers, program, *arguments, script=""):
    command = [PROGRAMS / program, *arguments, _url(servers)]
    return subprocess.check_output(command, input=script, text=True)


def _yard(*replies, **settings):
    model = ScriptedModel(*replies)
    return Skillyard(model, skill_dirs=[".agents/skills"], allow_code=True, **settings)


def _fill():
    load, ids = call("skill_read_instructions", skill_id="tally"), {}
    write_skill("../source", "tally", files={"scripts/tally.sh": 'wc -l <"$1" >>tally.txt\n'})
    write_files(".", {"data.csv": "a,b\n1,2\n", "ada.yaml": "version: 1\nname: ada\n"})
    with Skillyard() as yard:
        yard.config.set("limits.rounds", 12)
        yard.installer.add("../source/tally")
        yard.bots.add("ada.yaml")
        yard.trust.grant("tally", env=["TALLY_UNIT"])
        token = yard.tokens.create("first").token

    tally = call("bash", command="scripts/tally.sh data.csv")
    with _yard(load, tally, "A long answer. " * 2000) as yard:  # too long for its row
        ids["completed"] = yard.run("Count.", files=["data.csv"], out=False).run_id
    with _yard(load, tally, ask=["bash"]) as yard:
        ids["waiting"] = yard.run("Count, if you may.", files=["data.csv"]).run_id
    with _yard(load, tally, call("bash", command="sleep 600")) as yard:
        ids["interrupted"] = asyncio.run(_interrupted(yard))
    shown = _compacted(ids) | _bot_with_listed_tools(ids)
    _evals(ids)
    _subagent_that_asks(ids)
    _session_with_a_message(ids)
    if "SKILLYARD_DATABASE" not in os.environ:  # a record for undo stays on its machine
        _edited_folder(ids)
    with _yard(call("memory_save", key="drink", text="Green tea."), "Noted.", "Hello.") as yard:
        yard.run("I drink green tea.", bot="ada")
        yard.with_scope(Scope(user="other")).run("Hello.")
        yard.schedules.add("Good morning.", cron="0 9 * * *", tz="Europe/Oslo", bot="ada")
        yard.bots.export("ada", "ada.export")
        ids["workflow"] = yard.workflows.run(WORKFLOW, {"word": "kept"}).run_id
        ids["queued"] = yard.submit("Later.").run_id
        return {"ids": ids, "token": token, **shown, "everything": everything(yard)}


def _compacted(ids):
    def too_long(request):
        raise SkillyardError("context_too_long", "The conversation does not fit.")

    rounds = [call("bash", command=f"seq {n}000 {n}500") for n in range(1, 7)]
    with Skillyard(model := ScriptedModel(*rounds, too_long, "Listed.")) as yard:
        ids["compacted"] = yard.run("List the numbers.").run_id
    return {"history": [message.text for message in model.requests[-1].messages]}


def _bot_with_listed_tools(ids):
    manifest = "version: 1\nname: bea\ntools: [read_file, bash, memory_save]\nask: [bash]\n"
    write_files(".", {"bea.yaml": manifest})
    with Skillyard(model := ScriptedModel(call("bash", command="echo hi >hi.txt"))) as yard:
        yard.bots.add("bea.yaml")
        ids["waiting bot"] = yard.run("Greet, if you may.", bot="bea").run_id
        yard.schedules.add("Good evening.", cron="0 21 * * *", tz="Europe/Oslo", bot="bea")
    return {"tools": [tool.name for tool in model.requests[0].tools]}


def _evals(ids):
    def no_quota(request):
        raise SkillyardError("model_quota", "The quota is spent.")

    case = {"id": 1, "prompt": "Count.", "assertions": [{"type": "contains_phrase", "phrase": "2"}]}
    write_files(".", {"cases.json": json.dumps({"evals": [case]})})
    for name, second in (("eval", "No idea."), ("interrupted eval", no_quota)):
        with _yard("It has 2.", second) as yard:
            ids[name] = yard.evals.run("tally", cases="cases.json", attempts=1, parallel=1).eval_id


def _subagent_that_asks(ids):
    serve = call("bash", command="sleep 600", background=True)
    replies = serve, call("delegate", task="Choose."), call("ask_user", question="Which?")
    with _yard(*replies, questions=True) as yard:
        ids["asking"] = yard.run("Serve, and have one chosen.").run_id


def _session_with_a_message(ids):
    with _yard() as yard:
        ids["session"] = yard.sessions.create(title="Notes", metadata={"ticket": 7}).session_id
        yard.sessions.append(ids["session"], "The door is red.")


def _edited_folder(ids):
    own = write_files("../own", {"kept.txt": "before\n", "gone.txt": "gone\n"})
    with _yard(call("bash", command="echo after >kept.txt; mv gone.txt new.txt"), "Done.") as yard:
        ids["edited"] = yard.run("Edit.", workspace=own).run_id


async def _interrupted(yard):
    events = yard.stream("Count, and wait.", files=["data.csv"])
    async for event in events:
        if event.type == "effect.prepared" and "sleep" in str(event.data):
            break
    await events.aclose()
    return event.run_id


def _impersonal(member):
    """Without this machine's user, its caches and spare room, and the links to its Python."""
    is_cache = member.name.startswith(("./home/cache", "./home/reserve"))
    if is_cache or Path(member.name).parent.name == "bin":
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    root = Path(MADE_IN)
    (root / "project").mkdir(parents=True)
    os.environ |= {"HOME": str(root), "SKILLYARD_HOME": str(root / "home")}
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, root)
        if is_cluster := sys.argv[1].endswith("-postgres"):
            servers = stack.enter_context(Servers())
            _postgres(servers, "psql", script=f"CREATE SCHEMA {SCHEMA}")
            os.environ |= _cluster(servers, SCHEMA)
        with chdir(root / "project"):
            (root / "expected.json").write_text(json.dumps(_fill(), indent=1))
        if is_cluster:
            _dump_cluster(root, servers)
        with tarfile.open(ARCHIVES / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
            archive.add(root, ".", filter=_impersonal)
