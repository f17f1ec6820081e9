import itertools

import pytest

from skillyard import SkillyardError, testing, tool
from skillyard.agent import corrections
from skillyard.agent.calls_in_text import call_in_text
from tests.support.model_server import Turn, call, calls, say

JSON = '{"name": "write_file", "arguments": {"path": "a", "text": "b"}}'
MISSING = call("read_file", path="none.txt")


@pytest.mark.parametrize(
    "text",
    [
        JSON,
        f"Here goes. <tool_call>\n{JSON}\n</tool_call>",
        f"```json\n{JSON}\n```",
        f"I'll save it now:\n```json\n{JSON}\n```\n",
        f"[TOOL_CALLS][{JSON}]",
        '{"arguments": {"path": "a"}, "name": "write_file"}',
        '<|python_tag|>{"type": "function", "name": "write_file", "parameters": {}}',
        "Sure.\n<function=write_file>\n<parameter=text>```sh\nls\n```</parameter>\n</function>",
        '<function_calls>\n<invoke name="writeFile">\n<parameter name="path">a</parameter>',
        "<tool_call>write_file\n<arg_key>path</arg_key>",
        '[TOOL_CALLS]write_file[ARGS]{"path": "a"}',
        "<\uff5ctool\u2581call\u2581begin\uff5c>function<\uff5ctool\u2581sep\uff5c>write_file\n{}",
        "<|tool_call_begin|>functions.write_file:0<|tool_call_argument_begin|>{}",
        "<|channel|>commentary to=functions.write_file <|constrain|>json<|message|>{}",
        "<start_function_call>call:write_file{path:<escape>a<escape>}",
        '[write_file(path="a", text="b")]',
        '<|python_start|>[write_file(path="a")]<|python_end|>',
        '<\uff5cDSML\uff5cinvoke name="write_file">',
        "<\uff5ctool\u2581call\u2581begin\uff5c>write_file<\uff5ctool\u2581sep\uff5c>{}",
        '[TOOL_CALLS]write_file[CALL_ID]a1b2c3d4e[ARGS]{"path": "a"}',
        "<tool_call>write_file<arg_key>path</arg_key>",
        'So:\n```tool_code\nprint(default_api.write_file(path="a"))\n```',
        "<write_file>\n<path>a</path>\n</write_file>",
        'Thought: save it\nAction: write_file\nAction Input: {"path": "a"}',
    ],
)
def test_a_call_in_text_is_found(text):
    assert call_in_text(text, ["read_file", "write_file"]) == "write_file"


@pytest.mark.parametrize(
    "text",
    [
        "```python\nfrom mine import write_file\nwrite_file(path=p)\n```",
        "I used write_file(path) to save it.",
        f"A call looks like `{JSON}`.",
        f"A model would send:\n```json\n{JSON}\n```",
        f"Let me show you:\n```json\n{JSON}\n```",
        f"```\n<tool_call>{JSON}</tool_call>\n```\nThat is the format.",
        f"The log says:\n> {JSON}",
        f"The log says:\n\n    {JSON}",
        '{"name": "write_file", "description": "Writes.", "parameters": {}}',
        '{"name": "get_weather", "arguments": {}}',
    ],
)
def test_a_quoted_call_or_another_tools_is_an_answer(text):
    assert call_in_text(text, ["read_file", "write_file"]) is None


def test_a_bad_reply_is_asked_again_and_nothing_runs(rig):
    result = rig.run(say(JSON), say(" "), call("list_files"), say(""), say(JSON))
    assert (result.output, result.artifacts) == ("Done.", [])
    assert "call of write_file as text" in rig.sent(1) and "was empty" in rig.sent(2)


@pytest.mark.parametrize(
    ("reply", "code", "requests"),
    [
        (say(""), "reply_invalid", 3),
        (say(JSON), "reply_invalid", 3),
        (Turn(cut=True), "reply_cut", 1),
    ],
)
def test_a_model_that_gives_no_answer_fails_the_run(rig, reply, code, requests):
    result = rig.run(*[reply] * 5)
    assert (result.error.code, len(rig.server.requests)) == (code, requests)


def test_a_call_that_the_server_could_not_parse_is_asked_again(rig):
    def malformed(request):
        raise SkillyardError("call_malformed", "It could not be parsed.")

    with rig.yard(model=testing.ScriptedModel(malformed, "Yes.", *[malformed] * 3)) as yard:
        assert yard.run("Go.").output == "Yes."
        failed = yard.run("Go.")
    assert (failed.error.code, *failed.warnings) == ("reply_invalid", "It could not be parsed.")


def test_a_subagent_with_no_answer_has_failed(rig):
    rig.run(call("delegate", task="Look."), *[say("")] * 3)
    assert rig.results[-1].is_error and "gave no answer" in rig.texts[-1]


def test_one_failing_call_is_pointed_out_and_then_stops_the_run(rig):
    twice = calls(*[("read_file", {"path": "none.txt"})] * 2)
    result = rig.run(*[twice, call("list_files")] * 9)
    assert result.error.code == "call_repeated" and "none.txt" in result.error.message
    assert ["This call of read_file" in rig.sent(n) for n in (6, 7)] == [False, True]
    assert len(rig.server.requests) == 11


def test_a_failure_that_differs_only_in_its_timings_is_the_same(rig):
    ticks = itertools.count(1)

    @tool(read_only=True)
    def check() -> str:
        raise LookupError(
            "[2030-01-02T10:00:0{0}.{0}Z] 1 failed in 0.{0}s ({0} ms)".format(next(ticks))
        )

    result = rig.run(*[call("check")] * 9, settings={"tools": [check]})
    assert result.error.code == "call_repeated" and "in 0.5s" in result.error.message


@pytest.mark.parametrize("stop", [402, "rounds"])
def test_a_correction_is_said_once_across_a_stop(rig, stop):
    limits = {"rounds": 1} if stop == "rounds" else {}
    run = rig.run(say(JSON), *([] if limits else [stop]), settings={"limits": limits})
    with rig.yard() as yard:
        rig.server.script(say("Done."))
        assert yard.runs.resume(run.run_id, limits={"rounds": 9}).output == "Done."
    assert str(rig.server.requests[-1]).count("as text, so nothing ran") == 1


def test_polling_that_moves_on_and_a_retry_after_an_edit_are_no_loop(rig):
    percent = itertools.count()

    @tool(read_only=True)
    def status() -> str:
        raise LookupError(f"only {next(percent)}% done")

    edit = call("write_file", path="a.txt", text="again")
    result = rig.run(*[call("status")] * 6, *[MISSING, edit] * 6, settings={"tools": [status]})
    assert (result.output, len(rig.facts("message.added"))) == ("Done.", 1)


def test_a_run_that_went_on_past_such_failures_is_resumed_as_it_was(rig, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(corrections, "_TELL_AT", 99)
        waiting = rig.run(*[MISSING] * 6, call("list_files"), settings={"ask": ["list_files"]})
    with rig.yard() as yard:
        assert yard.runs.approve(waiting.run_id).output == "Done."
    assert "This call of" not in str(rig.server.requests[-1])
