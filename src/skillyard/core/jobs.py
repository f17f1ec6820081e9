"""The kinds of work that a run can be."""

import shlex
from typing import Any, TypeAlias

from skillyard.core.messages import Tagged, ToolCall


class Turn(Tagged, frozen=True, tag="turn"):
    """A task for a model. With a `schema`, it must submit a value that fits."""

    prompt: str
    schema: dict[str, Any] | None = None
    until_loaded: tuple[str, ...] = ()
    """It ends, with no answer, as soon as one of these skills is loaded."""
    chat_key: str = ""
    """What a chat client's later requests find the run by."""

    @property
    def title(self) -> str:
        return self.prompt


class Exec(Tagged, frozen=True, tag="exec"):
    """One command of a skill, with no model. With no `argv`, the skill's workflow script."""

    skill: str
    argv: tuple[str, ...] = ()
    prompt: str = ""
    stdin: bool = False
    """Whether it was given standard input, which is not stored."""

    @property
    def title(self) -> str:
        return f"{self.skill}: {shlex.join(self.argv) or self.prompt}".removesuffix(": ")


class OneCall(Tagged, frozen=True, tag="call"):
    """A tool call from someone else's agent loop."""

    call: ToolCall

    @property
    def title(self) -> str:
        return f"{self.call.name} {self.call.arguments}"


class WorkflowJob(Tagged, frozen=True, tag="workflow", kw_only=True):
    """A workflow and its whole document, so editing the file cannot change a resumed run."""

    document: dict[str, Any]
    digest: str
    input: dict[str, Any]
    rubric: str = ""
    needs_model: bool = False
    needs_judge: bool = False
    """Whether it needs the host's own judge."""
    withheld: tuple[str, ...] = ()
    """Tools that its agents do not get."""

    @property
    def title(self) -> str:
        return str(self.document["name"])


Job: TypeAlias = Turn | Exec | OneCall | WorkflowJob
