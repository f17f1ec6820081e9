"""`get_secret`: each scope's own values, asked for at each use, redacted and never stored."""

import asyncio
import hashlib
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillyard import Scope, SkillyardError, Worker
from tests.support.mcp_servers import mcp_call, tiny
from tests.support.model_server import call, say
from tests.support.rig import bash, delivered, load
from tests.support.waiting import eventually

ADA, BOB = Scope(user="ada"), Scope(user="bob")
HOSTS = "the-hosts-own-value"
MARK = "[redacted CRM_TOKEN]"
PROVE = 'echo "$CRM_TOKEN"; printf %s "$CRM_TOKEN" | sha256sum'


class Vault:
    def __init__(self):
        self.values, self.asked = {"ada": "ada-1-3f9c27d1", "bob": "bob-1-88e0a4b2"}, []

    def __call__(self, scope, name):
        self.asked.append((scope.user, name))
        if isinstance(value := self.values.get(scope.user), Exception):
            raise value
        return value


@pytest.fixture
def vault(rig, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", HOSTS)
    rig.settings |= {"secrets": ["CRM_TOKEN"], "get_secret": (vault := Vault()), "scope": ADA}
    return vault


def proof(value):
    return f"{MARK}\n{hashlib.sha256(value.encode()).hexdigest()}  -\n"


def stored(home):
    """All of the ledger and the blobs."""
    files = [each for each in home.rglob("*") if each.is_file()]
    kept = [each for each in files if "blobs" in each.parts or ".db" in each.name]
    assert kept or not list(home.glob("*.db"))
    return b"".join(each.read_bytes() for each in kept).decode(errors="replace")


def test_scopes_that_run_at_once_each_get_their_own_value_and_it_is_not_kept(rig, vault, home):
    rig.skill("crm")

    def work(user):
        printed = io.BytesIO()
        line = f'{PROVE}; echo "$CRM_TOKEN" > kept.txt'
        result = yard.with_scope(Scope(user=user)).exec("crm", line, stdout=printed)
        return printed.getvalue().decode(), delivered(result)

    with rig.yard() as yard, ThreadPoolExecutor() as pool:
        for user, (printed, files) in zip(vault.values, pool.map(work, vault.values), strict=True):
            assert (printed, files) == (proof(vault.values[user]), {"kept.txt": f"{MARK}\n"})
    assert sorted(vault.asked) == [("ada", "CRM_TOKEN"), ("bob", "CRM_TOKEN")]
    assert MARK in stored(home) and not any(it in stored(home) for it in vault.values.values())


def test_it_is_asked_only_for_a_command_and_the_environment_is_no_fallback(rig, vault):
    rig.run(call("list_files"))
    assert vault.asked == []
    others = {"scope": Scope(user="eve"), "env": ["CRM_TOKEN"]}
    result = rig.run(bash('echo "${CRM_TOKEN-unset}"'), settings=others)
    assert rig.texts == ["unset\n[exit code 0]"]
    assert "This scope has no CRM_TOKEN, so commands do not get it." in result.warnings


def test_a_skill_that_is_trusted_with_a_secret_gets_the_scopes(rig, vault, monkeypatch):
    monkeypatch.delenv("CRM_TOKEN")
    rig.skill("crm")
    rig.settings["secrets"] = []
    with rig.yard() as yard:
        yard.trust.grant("crm", secrets=["CRM_TOKEN"])
    rig.run(bash('echo "${CRM_TOKEN-unset}"'), load("crm"), bash(PROVE))
    assert rig.texts[0].startswith("unset") and rig.texts[2].startswith(proof(vault.values["ada"]))


def test_a_new_value_is_used_at_once_and_the_old_one_stays_redacted(rig, vault):
    with rig.yard() as yard:
        toolbox = yard.toolbox()
        toolbox.call("bash", {"command": 'echo "$CRM_TOKEN" > "$TMPDIR/old"'})
        vault.values["ada"] = "ada-2-51b7e6c0"
        text = toolbox.call("bash", {"command": f'cat "$TMPDIR/old"; {PROVE}'})
    assert text.startswith(f"{MARK}\n{proof('ada-2-51b7e6c0')}")


def test_a_value_left_in_a_file_is_redacted_in_a_later_turn_and_in_a_diff(rig, vault):
    (own := rig.folder / "own").mkdir()
    first = rig.run(bash('echo "$CRM_TOKEN" > a.txt'), workspace=own)
    rig.run(call("read_file", path="a.txt"), session=first.session_id)
    assert MARK in rig.texts[0] and vault.values["ada"] not in json.dumps(rig.server.requests)
    with rig.yard() as yard:
        assert f"+{MARK}" in yard.runs.diff(first.run_id)


def test_an_export_is_searched_for_the_scopes_secrets(rig, vault):
    rig.bot()
    rig.run(bash('echo "$CRM_TOKEN" > a.txt'), bot="ada")
    with rig.yard() as yard:
        exported = yard.bots.export("ada", io.BytesIO())
    assert exported.warnings == ["A secret's value is redacted in: a.txt."]


def waiting_after_a_command(rig):
    rig.settings["ask"] = ["read_file"]
    result = rig.run(bash('echo "$CRM_TOKEN" > a.txt'), call("read_file", path="a.txt"))
    assert result.status == "waiting"
    return result.run_id


def test_a_run_goes_on_only_where_get_secret_is_and_works(rig, vault):
    run_id, value = waiting_after_a_command(rig), vault.values["ada"]
    vault.values["ada"] = ConnectionError()
    for given, code in [(None, "tool_unavailable"), (vault, "secret_unavailable")]:
        with rig.yard(get_secret=given) as yard, pytest.raises(SkillyardError) as caught:
            yard.runs.approve(run_id)
        assert caught.value.code == code
    vault.values["ada"] = value
    with rig.yard() as yard:
        assert delivered(yard.runs.approve(run_id)) == {"a.txt": f"{MARK}\n"}
    assert MARK in rig.server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("is_here", [True, False])
def test_a_cancelled_run_delivers_no_file_that_could_not_be_checked(rig, vault, is_here):
    run_id = waiting_after_a_command(rig)
    with rig.yard(get_secret=vault if is_here else None) as yard:
        result = yard.runs.cancel(run_id)
    assert (result.status, delivered(result)) == (
        "cancelled",
        {"a.txt": f"{MARK}\n"} if is_here else {},
    )
    assert is_here or "may hold a secret" in result.warnings[-1]


def test_a_function_that_fails_hangs_or_gives_no_text_runs_nothing(rig, vault, caplog):
    def fails(scope, name):
        raise TimeoutError("bob's row is 7")

    async def hangs(scope, name):
        await asyncio.Event().wait()

    released = threading.Event()
    for get_secret, seconds, why in [
        (fails, 60, "raised TimeoutError"),
        (hangs, 0.01, "secret_seconds"),
        (lambda *_: released.wait(), 0.01, "secret_seconds"),
        (lambda *_: b"bytes", 60, "type bytes"),
        (lambda *_: "a\0b", 60, "not text"),
    ]:
        limits = {"secret_seconds": seconds}
        result = rig.run(bash("touch ran"), settings={"get_secret": get_secret}, limits=limits)
        assert why in rig.texts[0] and rig.texts[0] in result.warnings
        assert result.artifacts == [] and "bob's" not in str(rig.events)
    released.set()
    assert "bob's row is 7" in caplog.text


def test_a_worker_asks_an_async_function_for_each_runs_scope(rig, vault, monkeypatch):
    monkeypatch.delenv("CRM_TOKEN")

    async def get_secret(scope, name):
        return vault(scope, name)

    async def main(yard):
        worker = asyncio.create_task(Worker(yard).run())
        for scope in (ADA, BOB):
            rig.server.script(bash(PROVE), say("Done."))
            own = yard.with_scope(scope)
            run_id = (await own.asubmit("Go.")).run_id
            await asyncio.to_thread(eventually, lambda: own.runs.result(run_id).output)  # noqa: B023
            said = rig.server.requests[-1]["messages"][-1]["content"]
            assert said.startswith(proof(vault.values[scope.user]))
        worker.cancel()
        await asyncio.wait([worker])

    with rig.yard(get_secret=get_secret) as yard:
        asyncio.run(main(yard))


def test_a_local_server_gets_the_scopes_secret_and_the_hosts_other_variables(
    rig, vault, monkeypatch
):
    monkeypatch.setenv("REGION", "north")
    servers = {"crm": tiny(secrets=["CRM_TOKEN"], env={"WHERE": "${REGION}"})}
    rig.settings |= {"secrets": [], "mcp_servers": servers}
    rig.run(mcp_call("crm", "env"))
    given = json.loads(rig.texts[0])
    assert (given["CRM_TOKEN"], given["WHERE"]) == (MARK, "north")
    assert vault.asked == [("ada", "CRM_TOKEN")]
    rig.run(mcp_call("crm", "env"), settings={"scope": Scope(user="eve")})
    assert "needs CRM_TOKEN, which this scope lacks" in rig.texts[0]


def test_the_list_and_doctor_look_for_no_secret_in_the_environment(rig, vault, monkeypatch):
    monkeypatch.delenv("CRM_TOKEN")
    servers = {
        name: {"command": "sh", "env": {"GIVEN": f"${{{variable}}}"}}
        for name, variable in (("crm", "CRM_TOKEN"), ("wiki", "WIKI_KEY"), ("map", "MAP_REGION"))
    }
    with rig.yard(mcp_servers=servers) as yard:
        states = {each.name: each.state for each in yard.mcp.list()}
        details = [each.detail for each in yard.doctor().checks if "not set" in each.detail]
    assert states == {"crm": "present", "wiki": "present", "map": "missing"}
    assert details == ["The MCP server 'map' needs MAP_REGION, which is not set."]


def test_a_review_asks_the_vault_and_not_the_environment(rig, vault):
    rig.skill("crm", files={"scripts/a.py": "import os\nos.environ['CRM_TOKEN']\n"})

    def state(scope):
        with rig.yard(scope=scope) as yard:
            [need] = yard.skills.review("crm").skills[0].needs
        return need.state

    assert (state(ADA), state(Scope(user="eve"))) == ("present", "missing")
