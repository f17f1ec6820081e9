"""A skill with cases, and a model that answers by what it is shown."""

import json

from tests.support.model_server import call, say

RULE = "The password is swordfish."
SAYS_IT = {"type": "contains_phrase", "phrase": "swordfish"}


def add_skill(rig, count=1, body=RULE, files=None, **case):
    """Each of its `count` cases wants the password, unless `case` says otherwise."""
    cases = [
        {"id": n, "prompt": f"Question {n}.", "assertions": [SAYS_IT]} | case for n in range(count)
    ]
    evals = json.dumps({"skill_name": "door", "evals": cases})
    return rig.skill("door", body, {"evals/evals.json": evals, **(files or {})})


def knows(body):
    return RULE in json.dumps(body)


def is_judge(body):
    return [each["function"]["name"] for each in body["tools"]] == ["submit"]


def follows(body):
    """As a judge, it passes every check."""
    if is_judge(body):
        return call("submit", value={"evidence": "It does.", "passed": True})
    return say("It is swordfish." if knows(body) else "I do not know.")


def serve(rig, model=follows):
    """Has `model`, a function of a request's body, give every reply."""
    rig.server.script(*[model] * 2_000)


def in_turn(body, *replies):
    """The reply for this round of a run: the last one, once they have run out."""
    done = sum(each["role"] == "assistant" for each in body["messages"])
    return replies[min(done, len(replies) - 1)]


def attempts(result, arm=None):
    return [each for case in result.cases for each in case.attempts if arm in (None, each.arm)]
