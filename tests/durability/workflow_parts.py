"""Short ways to write a workflow, and a model that answers from the request alone."""

import json
import re

from tests.support.model_server import call

SCHEMAS = {
    "Any": {},
    "Draft": {"type": "object", "required": ["text"], "properties": {"text": {"type": "string"}}},
    "Check": {"type": "object", "properties": {"good": {"type": "boolean", "description": "Ok?"}}},
}


def flow(*steps, output=None):
    path = {"path": output} if output else {}
    head = {"v": 2, "name": "test", "schemas": SCHEMAS}
    return head | {"output": {"schemaId": "Any", **path}, "root": chain(*steps)}


def chain(*steps):
    return {"node": "chain", "steps": list(steps)}


def use(tool, as_=None, deadline_s=600, more=None, **args):
    node = {"node": "call", "label": tool, "via": "tool", "tool": tool, "args": args}
    return node | {"out": "Any", "as": as_ or tool, "deadline_s": deadline_s} | (more or {})


def each(items, body, as_="all", **more):
    return {"node": "map", "label": as_, "itemsPath": items, "body": body, "as": as_} | more


def collecting(items, body, as_="all", **more):
    return each(items, body, as_, onItemFailure="collect", failedAs="failed", **more)


def both(*branches):
    return {"node": "parallel", "label": "both", "branches": list(branches)}


def child(step, as_="inner", **given):
    inner = flow(step, output=step["as"]) | {"input": {"schemaId": "Any"}}
    node = {"node": "workflow", "label": as_, "workflow": inner, "input": given}
    return node | {"out": "Any", "as": as_}


def gate(summary):
    when = {"predicate": "empty", "path": "nothing"}
    node = {"node": "escalate", "label": "gate", "when": when}
    return node | {"kind": "human", "stage": "review", "summary": summary}


def agent(about, tools=(), **more):
    node = {"node": "agent", "label": "write", "instructions": "Write.", "state": {"about": about}}
    return node | {"tools": list(tools), "out": "Draft", "as": "draft"} | more


def judge(about):
    node = {"node": "judge", "label": "rate", "state": {"about": about}}
    return node | {"out": "Check", "as": "rating"}


def writer(*tools):
    """Calls each of `tools` with what the step is about, then submits one draft after another."""

    def reply(body):
        about = json.loads(re.search(r"<state>\n(.*)\n", body["messages"][1]["content"])[1])[
            "about"
        ]
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        if turn < len(tools):
            return call(tools[turn], name=about)
        return call("submit", value={"text": f"{about} {turn - len(tools) + 1}"})

    return reply
