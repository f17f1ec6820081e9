"""What a workflow will ask of its host. No I/O."""

from typing import NamedTuple

from skillyard.workflows import document as d
from skillyard.workflows.graph import walk
from skillyard.workflows.predicates import Ask


class Needs(NamedTuple):
    skills: list[str]
    agent: bool
    judge: bool

    def model(self, *, has_own_judge: bool) -> bool:
        return self.agent or (self.judge and not has_own_judge)


def needs_of(workflow: d.Workflow) -> Needs:
    skills: list[str] = []
    generates = judges = False
    for _, node in walk(workflow):
        match node:
            case d.Deliver(is_report=False):
                pass
            case d.Generative():
                skills += node.skills
                generates = True
                judges |= isinstance(node, d.Submitting) and node.verify is not None
            case d.Call(skill=str(skill)):
                skills.append(skill)
            case d.Judge() | d.Pick() | d.Sift() | d.Route(value_path=None):
                judges = True
            case d.Loop(until=Ask()) | d.Escalate(when=Ask()):
                judges = True
    return Needs(list(dict.fromkeys(skills)), generates, judges)
