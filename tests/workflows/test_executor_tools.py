"""The calls that an executor's code makes through `tools`."""

import asyncio
import shutil

import pytest

from skillyard import UnknownEffect
from tests.workflows.building import flow, node, open_yard

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


def executor(code, **fields):
    fields = {"via": "executor", "code": code, "out": "Any", "deadline_s": 60} | fields
    return flow(node("call", "got", **fields), path="got")


@pytest.fixture
def made():
    return []


@pytest.fixture
def host(made):
    async def send(to: str, idempotency_key: str):
        made.append((to, idempotency_key))
        if to == "nobody":
            raise ConnectionError("No such address.")
        if to == "slow":
            await asyncio.Event().wait()
        return {"sent": to}

    return lambda **settings: open_yard(tools=[send], allow_code=True, **settings)


@pytest.mark.parametrize("read", ["fs.readFileSync('a.txt', 'utf8')", "printed.slice(0, 2)"])
def test_a_call_gives_what_a_tool_step_would_and_is_recorded_and_counted(host, made, read):
    code = """
        console.log("noise");
        const sent = await Promise.all(["a", "b"].map((to) => tools.send({ to })));
        await tools.write_file({ path: "a.txt", text: "H" });
        const printed = await tools.bash({ command: "printf i >> a.txt; cat a.txt" });
        const value = [2n ** 70n, "é\\n\\u2028".repeat(50000)], back = await tools.echo({ value });
        return [sent, READ, back[0], back[1] === value[1]];
    """.replace("READ", read)
    events = []
    with host(allow_shell=True) as yard:
        result = yard.workflows.run(executor(code), on_event=events.append)
    assert result.output == [[{"sent": "a"}, {"sent": "b"}], "Hi", 2**70, True], result.error
    recorded = [each.data.action.name for each in events if each.type == "effect.prepared"]
    assert recorded == ["executor", "send", "send", "write_file", "bash", "echo"]
    assert (result.calls["tool"], len({key for _, key in made})) == (6, 2)


def test_a_call_that_is_refused_or_fails_throws(host, made):
    code = """async (input, tools) => {
        const calls = [["send", { to: "nobody" }], ["send", { too: "a" }], ["send", "a"],
                       ["send", { to: "boss" }], ["sned", {}], ["bash", { command: "true" }]];
        const why = (error) => `${error.code} ${error.reason}`;
        return Promise.all(calls.map(([name, args]) => tools[name](args).catch(why)));
    }"""

    def authorize(call):
        return "deny" if call.arguments.get("to") == "boss" else "allow"

    with host(authorize=authorize) as yard:
        assert yard.workflows.run(executor(code)).output == [
            "call_failed connection",
            *["call_failed arguments_invalid"] * 2,
            *["denied null", "tool_unavailable null", "denied null"],
        ]
    assert [to for to, _ in made] == ["nobody"]


def test_code_cannot_catch_the_call_limit(host, made):
    code = "for (;;) await tools.send({ to: 'a' }).catch(() => {})"
    with host(limits={"workflow_tool_calls": 3}) as yard:
        result = yard.workflows.run(executor(code))
    assert (result.error.reason, len(made), result.unknown_effects) == (
        "workflow_tool_calls",
        2,
        [],
    )


ASKS = "await tools.send({ to: 'a' }); return tools.echo({ value: 1 })"


def test_a_call_waits_for_approval_and_no_earlier_one_is_made_twice(host, made):
    with host(ask=["echo"]) as yard:
        waiting = yard.workflows.run(executor(ASKS))
        assert [(each.reason, each.tool) for each in waiting.waiting] == [("approval", "echo")]
        done = yard.runs.approve(waiting.run_id)
    assert (done.output, len(made), done.calls["tool"], done.unknown_effects) == (1, 1, 3, [])


def test_code_that_acts_by_itself_too_starts_again_only_if_a_person_says_so(host, made):
    with host(ask=["echo"]) as yard:
        waiting = yard.workflows.run(executor(f"fs.appendFileSync('log', 'x'); {ASKS}"))
        [request] = yard.runs.approve(waiting.run_id).waiting
        assert (request.reason, request.tool) == ("outcome_unknown", "executor")
        assert (yard.runs.resolve(waiting.run_id, "retry").output, len(made)) == (1, 1)


def test_code_that_starts_again_unasked_cannot_act_by_itself(host, made):
    code = f"this['f' + 's'].appendFileSync('log', 'x'); {ASKS}"
    with host(ask=["echo"]) as yard:
        result = yard.workflows.run(executor(code))
    assert (result.status, result.artifacts, made) == ("failed", [], [])
    assert "open 'log'" in result.error.message


def test_a_call_under_way_at_the_deadline_is_unknown(host, made):
    # The code says that its time is all but over, so that the test need not wait.
    code = "process.uptime = () => 59.99; await tools.send({ to: 'slow' }).catch(Date)"
    with host() as yard:
        result = yard.workflows.run(executor(code))
    assert result.error.code == "effect_deadline_exceeded"
    assert UnknownEffect("/root/steps/0", "send", made[0][1]) in result.unknown_effects


def test_code_may_still_have_tools_of_its_own(host):
    with host() as yard:
        assert yard.workflows.run(executor("const tools = [1]; return tools")).output == [1]
