"""Short ways to write a workflow, and to run it with a scripted model, judge and tools."""

from typing import Any

from skillyard import Skillyard
from skillyard.testing import ScriptedModel, call

SCHEMAS = {
    "Any": {},
    "Reply": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
    "Rating": {
        "type": "object",
        "properties": {"urgent": {"type": "boolean", "description": "Is it due today?"}},
    },
}


def flow(*steps, path="", schemas=None, **more):
    """A document. The execution path of its step `i` is `/root/steps/i`."""
    return {
        "v": 2,
        "name": "test",
        "schemas": SCHEMAS | (schemas or {}),
        "output": {"schemaId": "Any", "path": path},
        "root": chain(*steps),
    } | more


def chain(*steps):
    return {"node": "chain", "steps": list(steps)}


def node(kind, as_=None, /, **fields):
    return {"node": kind, "label": as_ or kind, **({"as": as_} if as_ else {}), **fields}


def use(tool, as_, /, **fields):
    return node(
        "call", as_, **{"via": "tool", "tool": tool, "out": "Any", "deadline_s": 60} | fields
    )


def put(as_, value, **fields):
    """Writes `value`, with its placeholders filled in."""
    return use("echo", as_, args={"value": value}, **fields)


def shell(command, as_="ran", **fields):
    return node("call", as_, **{"via": "shell", "command": command, "deadline_s": 60} | fields)


def python(code, as_=None, **fields):
    return node("code", as_, language="python", code=code, **fields)


def agent(as_="draft", kind="agent", **fields):
    return node(kind, as_, **{"instructions": "Draft a reply.", "out": "Reply"} | fields)


def escalate(when, summary="Look."):
    return node("escalate", when=when, kind="human", stage="review", summary=summary)


def child(*steps, as_="inner", input, out="Any", **more):
    inner = flow(*steps, **more)
    inner.setdefault("input", {"schemaId": "Any"})
    return node("workflow", as_, workflow=inner, input=input, out=out)


def when(name, path, **more):
    return {"predicate": name, "key" if name == "no_new_items" else "path": path, **more}


def submit(value=None, **fields):
    return call("submit", value=fields or value)


async def echo(value: Any) -> Any:
    """Give it back."""
    return value


class Judge:
    """Gives `replies` in turn. `asked` holds the state and the questions of each call."""

    def __init__(self, *replies):
        self.replies, self.asked = list(replies), []

    def __call__(self, state, questions):
        self.asked.append((state, questions))
        return self.replies.pop(0)


def open_yard(model=None, tools=(), skill_dirs=(), **settings):
    model = model or ScriptedModel()
    return Skillyard(model, tools=[echo, *tools], skill_dirs=skill_dirs, **settings)


def run(document, given=None, *, rubric=None, options=None, **host):
    with open_yard(**host) as yard:
        return yard.workflows.run(document, given, rubric=rubric, **options or {})


def output(document, given=None, **host):
    result = run(document, given, **host)
    assert (result.status, result.error) == ("completed", None)
    return result.output


def failure(document, given=None, **host):
    result = run(document, given, **host)
    assert result.status == "failed", result
    return result.error
