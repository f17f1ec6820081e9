"""MCP servers are read as other hosts write them, and only from where the user put them."""

import json
from pathlib import Path

import pytest

from skillyard import SkillyardError
from skillyard.core.mcp import OAuth, Server, secrets_of
from skillyard.core.settings_sources import load_settings, user_file
from tests.support.files import write_files

URL = "https://crm.test/mcp"


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content):
    Path("servers.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_settings({"mcp_config": "servers.json"})[0].mcp_servers


def server(**entry):
    return read(json.dumps({"crm": entry}))["crm"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "form",
    [
        '{"mcpServers": {"crm": ENTRY}}',
        '{"$schema": "x", "crm": ENTRY, "off": {"url": 1, "disabled": true}}',
        '{\r\n// mine\r\n"inputs": [], "servers": {"crm": ENTRY, /* "a": 1 */ },\r\n}',
    ],
)
def test_a_file_is_read_however_an_editor_saved_it(form, encoding):
    text = form.replace("ENTRY", json.dumps({"url": f"{URL}?a=/*,]"}))
    assert read(text.encode(encoding)) == {
        "crm": Server(name="crm", shared=True, url=f"{URL}?a=/*,]")
    }


@pytest.mark.parametrize(
    ("entry", "fields"),
    [
        ({"type": "streamable-http", "url": URL, "note": "x"}, {"url": URL}),
        ({"type": "sse", "serverUrl": URL}, {"url": URL, "transport": "sse"}),
        (
            {"url": URL, "bearer_token_env_var": "KEY", "tool_timeout_sec": 9},
            {"url": URL, "headers": {"Authorization": "Bearer ${KEY}"}, "timeout_s": 9},
        ),
        (
            {"url": URL, "headers": {"X": "${input:api-key}"}},
            {"url": URL, "headers": {"X": "${API_KEY}"}},
        ),
        (
            {"url": URL, "oauth": {"clientId": "me", "callbackPort": 80, "scopes": "a b"}},
            {"url": URL, "oauth": OAuth("me", "", 80, ("a", "b"))},
        ),
        (
            {"type": "stdio", "command": "x", "args": [80], "env": {"ON": True}, "cwd": None},
            {"command": "x", "args": ("80",), "env": {"ON": "true"}},
        ),
        ({"type": "local", "command": ["x", "-y"]}, {"command": "x", "args": ("-y",)}),
        ({"command": "npx -y 'a b'"}, {"command": "npx", "args": ("-y", "a b")}),
        ({"command": "/My Apps/x", "sandbox": False}, {"command": "/My Apps/x", "sandbox": False}),
    ],
)
def test_each_hosts_spelling_is_understood(entry, fields):
    assert server(**entry) == Server(name="crm", shared=True, **fields)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"crm": {"url": "SECRET', "cannot be read"),
        ('["SECRET"]', "no table"),
        ('{"crm": "SECRET"}', "is no table"),
        ('{"crm": {"url": "crm.test/SECRET"}}', "bad url"),
        ('{"crm": {"args": ["SECRET"]}}', "either a url or a command"),
        ('{"crm": {"command": "x", "args": "SECRET"}}', "`args`"),
        ('{"crm": {"command": "x", "secrets": ["KEY=SECRET"]}}', "no variable's name"),
        ('{"crm": {"type": "ws", "url": "ws://SECRET"}}', "`transport`"),
        ('{"a__b": {"command": "x"}}', "bad name"),
    ],
)
def test_a_bad_file_is_named_with_the_cause_and_no_value_is_quoted(text, cause):
    with pytest.raises(SkillyardError) as caught:
        read(text)
    assert cause in str(caught.value)
    assert "servers.json" in str(caught.value)
    assert "SECRET" not in str(caught.value)


def test_variables_are_filled_in_once_and_an_unset_one_is_named():
    local = server(command="${BIN:-x}", args=["${env:A}", "${PLUGIN_ROOT}/$B"], secrets=["KEY"])
    assert local.variables == ["BIN", "A", "KEY"]
    filled = local.expanded({"A": "${KEY}", "KEY": "k"})
    assert (filled.command, filled.env) == ("x", {"KEY": "k"})
    assert filled.args == ("${KEY}", "${PLUGIN_ROOT}/$B")
    with pytest.raises(SkillyardError, match="needs A, KEY, which is not set"):
        local.expanded({})


def test_credentials_are_told_from_ordinary_values(monkeypatch):
    monkeypatch.setenv("ANY", "from-a-variable")
    monkeypatch.setenv("FOLDER", "/an/ordinary/path")
    remote = server(
        url="https://me:in-the-user@crm.test/s/in0the0path0of0the0url/mcp?api_key=in-the-query",
        headers={"Authorization": "Bearer in-a-header", "X-Id": "${ANY}", "X-App": "ordinary-name"},
        oauth={"clientSecret": "of-the-client"},
    )
    local = server(
        command="x",
        args=["--token", "in-an-argument", "--root", "${FOLDER}", "/store/0123456789abcdefghij/x"],
        env={"GITHUB_PAT": "in-the-env", "MODE": "production", "ID": "sk-0123456789abcdefghij"},
    )
    assert set(secrets_of([remote, local]).values()) == {
        *("in-the-user", "in0the0path0of0the0url", "in-the-query", "in-a-header"),
        *("from-a-variable", "of-the-client", "in-an-argument", "in-the-env"),
        "sk-0123456789abcdefghij",
    }


def test_the_users_file_an_argument_and_a_config_file_add_up():
    write_files(user_file().parent, {"config.toml": '[mcp_servers.a]\ncommand = "a"\n'})
    Path("more.json").write_text('{"b": {"command": "from-the-file", "mounts": ["data"]}}')
    given = {"mcp_servers": {"b": {"command": "b"}, "c": {"url": URL}}, "mcp_config": ["more.json"]}
    servers = load_settings(given)[0].mcp_servers
    assert [each.target for each in servers.values()] == ["a", "from-the-file", URL]
    assert servers["b"].mounts == (str(Path("data").absolute()),)


def test_a_project_cannot_add_a_server_or_turn_questions_on():
    toml = 'questions = true\nmcp_config = [".mcp.json"]\n[mcp_servers.a]\ncommand = "a"\n'
    write_files(".", {"skillyard.toml": toml, ".mcp.json": '{"b": {"command": "b"}}'})
    settings, warnings = load_settings({})
    assert (settings.mcp_servers, settings.mcp_config, settings.questions) == ({}, (), None)
    assert len(warnings) == 3
    Path("skillyard.toml").write_text("questions = false")
    assert load_settings({})[0].questions is False
