"""The two tools, with a local server: listing, results, the gate, and a server that goes wrong."""

import base64
import json
import sys

import pytest

from skillyard import tool
from tests.support.mcp_sdk_server import PNG
from tests.support.mcp_servers import mcp_call, tiny
from tests.support.model_server import call
from tests.support.rig import bash, delivered

APPEND = mcp_call("tiny", "append", path="log", text="once")
PID = mcp_call("tiny", "pid")


@pytest.fixture(autouse=True)
def with_tiny(rig):
    rig.settings["mcp_servers"] = {"tiny": tiny()}


def reply(*content, **more):
    return mcp_call("tiny", "reply", content=content, **more)


def text(words):
    return {"type": "text", "text": words}


def test_tools_are_listed_when_asked_for_and_the_request_does_not_grow(rig):
    rig.run(
        call("mcp_tools"),
        mcp_call("tiny", "grow", count=500),
        mcp_call("tiny", "extra_499"),
        call("mcp_tools", server="tiny"),
        call("mcp_tools", query="extra 417"),
        mcp_call("tiny", "appent"),
    )
    few, _, called, many, found, misspelled = rig.texts
    assert few.startswith("# tiny: 11 tools\nThe server says: Use it with care.\n## append\n")
    assert '"append_option"' in few
    assert called == "extra_499"
    assert many.startswith("# tiny: 511 tools") and "\nextra_499: Does extra 499." in many
    assert found.splitlines()[1] == "## extra_417" and '"extra_417_option"' in found
    assert "Did you mean 'append'?" in misspelled
    first, *_, last = rig.server.requests
    assert first["tools"] == last["tools"] and len(json.dumps(first)) < 7_500
    assert "MCP servers: tiny" in rig.sent() and "with care" not in json.dumps(first)


def test_every_kind_of_content_reaches_the_model_or_a_file(rig):
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}
    blob = {"uri": "db://rows", "mimeType": "text/csv", "blob": base64.b64encode(b"a,b").decode()}
    rig.run(
        reply(image),
        reply(text("Two rows."), structuredContent={"rows": 2}),
        reply(text('{"rows": 2}'), structuredContent={"rows": 2}),
        reply(
            {"type": "resource", "resource": {"uri": "db://note", "text": "Mind it."}},
            {"type": "resource_link", "uri": "db://more", "name": "more"},
            {"type": "resource", "resource": blob},
        ),
        reply(text("No."), isError=True),
        reply(text("x" * 50_000)),
        bash("cat $TMPDIR/mcp-*.csv; cat $TMPDIR/mcp-*.txt | wc -c"),
        reply({"type": "hologram"}),
    )
    picture, both, same, resources, refusal, long, saved, invalid = rig.results
    assert [each.data for each in picture.images] == [PNG]
    assert (both.text, same.text) == ('Two rows.\n{"rows":2}', '{"rows": 2}')
    assert resources.text.startswith("[db://note]\nMind it.\n[A link to more: db://more]\n")
    assert (refusal.text, refusal.is_error) == ("No.", True)
    assert len(long.text) <= 32 * 1024 and "All of it is in $TMPDIR/mcp-" in long.text
    assert saved.text.startswith("a,b50000")
    assert invalid.is_error and "not valid MCP" in invalid.text


def test_a_call_has_one_name_for_authorize_however_the_model_makes_it(rig):
    seen = []

    def authorize(asked):
        seen.append((asked.name, asked.arguments))
        return "deny" if asked.arguments["text"] == "never" else "allow"

    result = rig.run(
        APPEND,
        call("mcp__tiny__append", path="log", text="twice"),
        call("mcp__tiny__append", path="log", text="never"),
        settings={"authorize": authorize},
    )
    words = ("once", "twice", "never")
    assert seen == [("mcp__tiny__append", {"path": "log", "text": word}) for word in words]
    assert delivered(result) == {"log": "once\ntwice\n"}


@pytest.mark.parametrize("name", ["mcp_call", "mcp__tiny", "mcp__tiny__append"])
def test_a_call_waits_for_approval_whatever_the_server_says_of_its_tool(rig, name):
    result = rig.run(APPEND, settings={"ask": [name]})
    [wait] = result.waiting
    assert (wait.tool, wait.arguments) == ("mcp__tiny__append", {"path": "log", "text": "once"})
    with rig.yard() as yard:
        assert delivered(yard.runs.approve(result.run_id)) == {"log": "once\n"}


def test_a_tool_that_is_turned_off_is_neither_listed_nor_called(rig):
    settings = {"disable_tools": ["mcp__tiny__append"], "ask": ["mcp__tiny__die"]}
    result = rig.run(call("mcp_tools"), APPEND, PID, settings=settings)
    assert "append" not in rig.texts[0] and "turned this tool off" in rig.texts[1]
    assert (result.status, result.artifacts, rig.results[2].is_error) == ("completed", [], False)


@pytest.mark.parametrize("settings", [{"read_only": True}, {"disable_tools": ["mcp_call"]}])
def test_a_run_without_mcp_call_cannot_call_by_the_other_name(rig, settings):
    rig.run(APPEND, call("mcp__tiny__append", path="log", text="x"), settings=settings)
    assert [each.startswith("There is no tool") for each in rig.texts] == [True, True]


def test_a_hosts_own_tool_of_that_name_wins(rig):
    @tool
    def mcp_call() -> str:
        return "Mine."

    rig.run(call("mcp_call"), call("mcp__tiny__pid"), settings={"tools": [mcp_call]})
    assert rig.texts[0] == "Mine." and rig.texts[1].startswith("There is no tool")


def test_a_server_that_dies_gives_an_error_and_is_started_again(rig):
    result = rig.run(PID, PID, mcp_call("tiny", "die"), PID)
    first, second, death, third = rig.texts
    assert first == second != third and not rig.results[3].is_error
    assert "exit code 1" in death and "Out of luck." in death and "may have taken effect" in death
    assert result.status == "completed" and death in result.warnings


@pytest.mark.slow
def test_a_late_call_is_cancelled_and_only_a_hung_server_is_replaced(rig):
    rig.settings["mcp_servers"] = {"tiny": tiny(timeout_s=1)}
    result = rig.run(PID, mcp_call("tiny", "wait"), PID, mcp_call("tiny", "hang"), PID)
    first, late, second, hung, third = rig.texts
    assert late == hung and "did not answer within 1 s" in late
    assert first == second != third and not rig.results[4].is_error
    assert list(delivered(result)) == ["cancelled.txt"]


def test_a_flood_ends_at_a_limit_and_the_run_goes_on(rig):
    floods = [mcp_call("tiny", "flood", kind=kind) for kind in ("line", "notifications", "stderr")]
    rig.run(*floods, settings={"limits": {"mcp_bytes": 200_000}})
    assert ["(mcp_bytes)" in each for each in rig.texts[:2]] == [True, True]
    assert rig.texts[2] == "Flooded."


@pytest.mark.parametrize(
    ("server", "limits", "cause"),
    [
        (tiny("pages"), {"mcp_pages": 5}, "(mcp_pages)"),
        (tiny("mute"), {"mcp_start_seconds": 0.3}, "(mcp_start_seconds)"),
        (tiny("crash"), {}, "Out of luck."),
        ({"command": "no-such-program"}, {}, "exit code 127"),
        (tiny(env={"KEY": "${NOT_SET}"}), {}, "NOT_SET"),
    ],
)
def test_a_call_to_a_server_that_does_not_start_was_not_sent(rig, server, limits, cause):
    rig.run(APPEND, settings={"mcp_servers": {"tiny": server}, "limits": limits})
    assert cause in rig.texts[0] and rig.texts[0].endswith("The call was not sent.")
    assert all(each.repeatable for each in rig.facts("effect.prepared"))


def test_a_failure_to_connect_says_how_to_give_the_server_a_host(rig):
    result = rig.run(reply(text("TypeError: fetch failed"), isError=True))
    assert "allow_hosts" in rig.texts[0] and "allow_hosts" in result.warnings[0]


@pytest.mark.parametrize(
    "entry", [{"enabled_tools": ["hang"]}, {"includeTools": ["hang"]}, {"excludeTools": ["append"]}]
)
def test_a_tool_that_the_servers_entry_leaves_out_is_neither_listed_nor_called(rig, entry):
    result = rig.run(call("mcp_tools"), APPEND, settings={"mcp_servers": {"tiny": tiny(**entry)}})
    assert "## hang" in rig.texts[0] and "## append" not in rig.texts[0]
    assert "turned this tool off" in rig.texts[1] and not result.artifacts


def test_one_broken_server_does_not_hide_the_tools_of_another(rig):
    rig.run(call("mcp_tools"), settings={"mcp_servers": {"bad": tiny("crash"), "tiny": tiny()}})
    assert "'bad' failed" in rig.texts[0] and "## append" in rig.texts[0]
    assert not rig.results[0].is_error


def test_without_the_extra_the_error_names_the_install_line(rig, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = rig.run(APPEND)
    assert 'pip install ".[mcp]"' in rig.texts[0] and 'pip install ".[mcp]"' in result.warnings[0]


def test_a_toolbox_keeps_its_server_between_calls(rig):
    with rig.yard() as yard:
        toolbox = yard.toolbox()
        assert {"mcp_tools", "mcp_call"} <= {
            each["name"] for each in toolbox.definitions("anthropic")
        }
        first = toolbox.call("mcp_call", {"server": "tiny", "tool": "pid"})
        assert first[0].isdigit() and toolbox.call("mcp__tiny__pid") == first
