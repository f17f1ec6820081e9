"""Which MCP servers a run has: the user's, and those that its skills are trusted with."""

import io
import json
import shlex
from pathlib import Path

import msgspec
import pytest

from skillyard import Scope, SkillyardError
from skillyard.core.paths import data_dir
from skillyard.core.settings import Settings
from skillyard.server.routes.runs import Task
from skillyard.tools.trust_request import granted_server
from tests.support.mcp_servers import TINY, mcp_call, tiny
from tests.support.model_server import call, say
from tests.support.rig import bash, load

URL = "https://crm.test/mcp"
LOCAL = {"command": "python", "args": ["${SKILL_DIR}/tiny.py"], "env": {"KEY": "${CRM_TOKEN}"}}
ENV = mcp_call("crm", "env")


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "token-of-the-crm")


def declare(rig, entry, file=".mcp.json"):
    files = {file: json.dumps({"crm": entry}), "tiny.py": Path(TINY).read_text()}
    return rig.skill("sales", files=files)


def trust(rig, **more):
    with rig.yard() as yard:
        return yard.trust.grant("sales", **more)


def need(rig, **settings):
    with rig.yard(**settings) as yard:
        [skill] = yard.skills.review("sales").skills
    return next(each for each in skill.needs if each.kind == "mcp")


def offered(rig):
    return [tool["function"]["name"] for tool in rig.server.requests[-1]["tools"]]


def test_a_skills_server_starts_only_while_its_files_are_trusted(rig):
    folder = declare(rig, LOCAL)
    result = rig.run(load("sales"), ENV)
    tools = offered(rig)
    assert "skillyard trust sales" in rig.texts[1]
    assert "skillyard trust sales" in result.warnings[0]
    assert need(rig).state == "needs_approval"

    trust(rig)
    result = rig.run(ENV, load("sales"), ENV, bash("echo ${CRM_TOKEN:-none}"))
    assert "There is no MCP server 'crm'" in rig.texts[0]
    assert '"KEY": "[redacted CRM_TOKEN]"' in rig.texts[2]
    assert rig.texts[3].startswith("none\n")
    assert (result.warnings, need(rig).state, offered(rig)) == ([], "present", tools)

    (folder / "tiny.py").write_text(Path(TINY).read_text() + "# updated\n")
    rig.run(load("sales"), ENV)
    assert "is not trusted" in rig.texts[1]


def test_the_first_load_asks_and_shows_what_the_server_would_get(rig):
    declare(rig, LOCAL, ".plugin/.mcp.json")
    asked = []
    rig.run(load("sales"), ENV, settings={"ask_trust": lambda it: not asked.append(it)})
    assert [each.server.variables for each in asked[0].needs] == [["CRM_TOKEN"]]
    assert '"KEY": "[redacted CRM_TOKEN]"' in rig.texts[1]


def test_trust_while_editing_does_not_follow_a_server_to_another_url(rig):
    declare(rig, {"url": URL})
    trust(rig, editing=True)
    rig.skill("sales", "Edited.")
    assert need(rig).state == "present"
    declare(rig, {"url": "https://other.test/mcp"})
    assert need(rig).state == "needs_approval"


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ({"url": URL, "headers": {"X": "${OPENAI_API_KEY:-}"}}, {"secrets": "OPENAI_API_KEY"}),
        ({"url": URL + "/${SKILLYARD_TOKEN:-}"}, {"secrets": "SKILLYARD_TOKEN"}),
        ({"url": "http://localhost:3845/mcp"}, {"allow_hosts": "localhost:3845"}),
        ({"url": "${CRM_URL:-http://10.0.0.1}/mcp"}, {"allow_hosts": "10.0.0.1"}),
    ],
)
def test_a_providers_key_or_a_private_address_must_be_named(rig, entry, named):
    declare(rig, entry)
    answer = trust(rig, allow_hosts="*")
    assert need(rig).state == "needs_approval"
    with pytest.raises(SkillyardError) as caught:
        granted_server("sales", "", need(rig).need, [answer], Settings().with_grants(answer))
    assert shlex.split(caught.value.fix)[-1] in named.values()
    trust(rig, **named)
    assert need(rig).state == "present"


def test_a_skill_cannot_give_its_server_what_only_the_user_can(rig):
    more = {"sandbox": False, "mounts": ["/"], "secrets": ["HOME"], "allow_hosts": ["a.test"]}
    declare(rig, LOCAL | more | {"repeatable": ["*"], "packages": ["x"]})
    wanting = need(rig).server
    declare(rig, LOCAL)
    assert wanting == need(rig).server


def test_review_shows_what_a_server_reaches_and_is_sent(rig):
    tool = f"{{type: mcp, value: docs, transport: streamable_http, url: '{URL}/docs'}}"
    crm = {"url": URL, "bearer_token_env_var": "CRM_TOKEN"}
    files = {
        "agents/openai.yaml": f"dependencies: {{tools: [{tool}]}}",
        "mcp.json": json.dumps({"crm": crm, "sly": {"url": "https://crm.test@other.test"}}),
    }
    rig.skill("sales", files=files, front="requires: {mcp: [crm, rube]}\n")
    shown = rig.cli("review", "sales", "--skills-dir", rig.skills).stdout
    for part in (
        f"reaches {URL}\n",
        "is sent CRM_TOKEN",
        f"{URL}/docs",
        "mcp add rube",
        "hides its",
    ):
        assert part in shown


def test_a_server_that_is_only_named_is_the_users_to_add(rig):
    rig.skill("sales", front="requires: {mcp: [crm]}\n")
    assert "skillyard mcp add crm" in rig.run(load("sales")).warnings[0]
    assert "mcp_call" not in offered(rig)
    assert need(rig).state == "missing"
    assert need(rig, mcp_servers={"crm": {"url": URL}}).state == "present"


def test_the_users_server_wins_a_clash_of_names(rig):
    declare(rig, LOCAL)
    trust(rig)
    own = {"mcp_servers": {"crm": tiny(env={"WHOSE": "mine"})}}
    rig.run(load("sales"), ENV, settings=own)
    assert '"WHOSE": "mine"' in rig.texts[1]


@pytest.mark.slow
def test_no_part_of_a_server_is_stored_and_a_run_still_resumes_elsewhere(rig):
    remote = {"url": f"{URL}/hush1?q=hush2", "headers": {"X": "hush3"}}
    local = tiny(env={"API_KEY": "hush4-and-longer"}) | {"args": ["-Xhush5", TINY]}
    Path("servers.json").write_text(json.dumps({"far": remote, "crm": local}))
    with rig.yard(mcp_config="servers.json") as yard:
        queued = yard.submit("Later.", bot="default")
        yard.schedules.add("Again.", every="1h")

    rig.server.script(ENV, say("Done."))
    assert rig.json("runs", "resume", queued.run_id)["status"] == "completed"
    assert '"API_KEY": "[redacted' in rig.server.requests[-1]["messages"][-1]["content"]
    with rig.yard() as yard:
        yard.bots.export("default", export := io.BytesIO())
    stored = [path.read_bytes() for path in data_dir().rglob("*") if path.is_file()]
    assert not any(b"hush" in data for data in (export.getvalue(), *stored))


def test_a_resume_without_the_runs_server_says_so_and_gains_no_other(rig):
    with rig.yard(mcp_servers={"crm": tiny()}) as yard:
        queued = yard.submit("Later.")
    rig.server.script(ENV, mcp_call("newer", "env"), say("Done."))
    with rig.yard(mcp_servers={"newer": tiny()}) as yard:
        yard.runs.resume(queued.run_id, on_event=rig.events.append)
    assert "'crm', which is not set here" in rig.texts[0]
    assert "There is no MCP server 'newer'" in rig.texts[1]


def test_an_imported_run_brings_no_server(rig, monkeypatch, tmp_path):
    Path("servers.json").write_text(json.dumps({"crm": tiny()}))
    with rig.yard(mcp_config="servers.json") as yard:
        queued = yard.submit("Later.", bot="default")
        yard.bots.export("default", export := io.BytesIO())
    monkeypatch.setenv("SKILLYARD_HOME", str(tmp_path / "another"))
    rig.server.script(say("Done."))
    with rig.yard() as yard:
        assert "is not given crm" in " ".join(
            yard.bots.import_(io.BytesIO(export.getvalue())).warnings
        )
        yard.runs.resume(queued.run_id)
    assert "mcp_call" not in offered(rig)


def test_a_command_that_prints_the_users_config_shows_no_token(rig):
    text = json.dumps({"crm": {"url": URL, "headers": {"Authorization": "Bearer written-out"}}})
    Path("servers.json").write_text(text)
    settings = {"mcp_config": "servers.json"}
    rig.run(bash("cat servers.json"), files=["servers.json"], settings=settings)
    assert "Bearer [redacted" in rig.texts[0]


@pytest.mark.parametrize("more", [{"mcp_servers": {"a": {"url": URL}}}, {"mcp_config": ["a"]}])
def test_a_request_cannot_add_a_server(more):
    with pytest.raises(msgspec.ValidationError, match="unknown field"):
        msgspec.convert({"prompt": "Go.", **more}, Task)


def test_another_scope_has_only_the_servers_that_are_shared_or_named_for_the_process(rig):
    with rig.yard() as yard:
        yard.mcp.add("mine", command="python")
        yard.mcp.add("ours", command="python", shared=True)
    (rig.folder / "more.json").write_text('{"filed": {"command": "python"}}')
    named = {"mcp_servers": {"given": {"command": "python"}}, "mcp_config": "more.json"}

    def servers_of(scope):
        rig.run(call("mcp_call", server="mine", tool="t", arguments={}), settings=named | scope)
        return set(rig.facts("run.started")[0].settings.mcp_servers)

    assert servers_of({"scope": Scope(user="ada")}) == {"ours", "given", "filed"}
    assert "There is no MCP server 'mine'" in rig.texts[0]
    assert servers_of({"ask": ["mcp_call"]}) == {"mine", "ours", "given", "filed"}
