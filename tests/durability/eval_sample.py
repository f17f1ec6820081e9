"""An eval whose attempts run a command and meet a judge, and what must be true at its end.

As a program, it starts or resumes the eval, and prints its progress: `SETTINGS [EVAL]`.
"""

import json
import os
import sys

from skillyard import Skillyard
from skillyard.core.events import Prepared, Settled, facts_of
from tests.evals.trial import SAYS_IT, add_skill, attempts, follows, in_turn, is_judge
from tests.support.model_server import OUTPUT_TOKENS
from tests.support.rig import bash

CASES, PARALLEL = 3, 2
ATTEMPTS = 2 * CASES
MODEL_CALLS = 3 * ATTEMPTS


def _reply(body):
    if is_judge(body):
        return follows(body)
    return in_turn(body, bash("echo once >> log.txt"), follows(body))


class Sample:
    """Its events are the reports of progress, so a kill may wait for the whole of an attempt."""

    events, seconds_between = ATTEMPTS + 1, 0.15

    def __init__(self, rig, name):
        self.rig, self.eval_id, self.graded, self.starts = rig, None, 0, set()
        add_skill(rig, CASES, assertions=[SAYS_IT, "It is polite."])
        rig.server.requests.clear()
        rig.server.script(*[_reply] * 40)

    @staticmethod
    def host(rig):
        return rig.yard()

    def see(self, event):
        assert event["seq"] - 1 >= self.graded, "A grade was lost."
        self.eval_id, self.graded = event["eval_id"], event["seq"] - 1
        self.starts.add(event["pid"])

    def command(self, yard):
        if self.eval_id and yard.evals.info(self.eval_id).status != "interrupted":
            return None
        settings = {"base_url": self.rig.server.url, "skill_dirs": [str(self.rig.skills)]}
        arguments = [json.dumps(self.rig.settings | settings), *filter(None, [self.eval_id])]
        return [sys.executable, "-m", __name__, *arguments]

    def check(self, yard):
        """Gives the runs with a step whose outcome is unknown."""
        result = yard.evals.show(self.eval_id)
        assert (result.status, result.errors, result.lift.value) == ("completed", 0, 0.5)
        assert result.usage.output_tokens == MODEL_CALLS * OUTPUT_TOKENS
        cut_short = PARALLEL * (len(self.starts) - 1)
        assert MODEL_CALLS <= len(self.rig.server.requests) <= MODEL_CALLS + cut_short
        unknown, run_ids = set(), {each.run_id for each in attempts(result)}
        assert len(run_ids) == ATTEMPTS
        for run_id in run_ids:
            run, events = yard.runs.result(run_id), yard.runs.events(run_id)
            for kind in (Prepared, Settled):
                keys = [fact.key for fact in facts_of(events, kind)]
                assert keys in (["1", "1.1", "2"], ["load.door", "1", "1.1", "2"])
            if "step 1.1 is unknown" in "\n".join(run.warnings):
                unknown.add(run_id)
            log = b"".join(yard.runs.artifact(run_id, "log.txt")) if run.artifacts else b""
            assert log in ((b"once\n", b"") if run_id in unknown else (b"once\n",))
        return unknown


def _report(progress):
    event = {"eval_id": progress.label, "seq": progress.done + 1, "pid": os.getpid()}
    print(json.dumps(event), flush=True)


if __name__ == "__main__":
    with Skillyard(**json.loads(sys.argv[1])) as yard:
        if sys.argv[2:]:
            yard.evals.resume(sys.argv[2], parallel=PARALLEL, on_progress=_report)
        else:
            yard.evals.run("door", attempts=1, parallel=PARALLEL, on_progress=_report)
