"""`Skillyard.toolbox()`: the skill tools, for someone else's agent loop."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any, Literal, cast

import msgspec

from skillyard.agent import prompt
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import OneCall
from skillyard.core.messages import ToolCall, ToolSpec
from skillyard.core.results import Artifact
from skillyard.core.text import well_formed
from skillyard.runtime import lifecycle
from skillyard.runtime.blocking import blocking
from skillyard.runtime.options import ExecOptions, Host, RunOptions
from skillyard.runtime.wiring import runs_commands
from skillyard.skills.catalog import scan
from skillyard.storage.ledger import new_id
from skillyard.tools.built_in import described_tools
from skillyard.tools.toolbox import offered

Format = Literal["openai", "openai-chat", "anthropic"]


class BorrowedTools:
    """One session, in which each call is a run: the same order, sandbox and ledger as a turn's."""

    def __init__(self, host: Callable[[], Host], options: ExecOptions) -> None:
        self._host = host
        self.session_id = options.get("session") or new_id("ses")
        self._options = cast(RunOptions, dict(options))
        if not options.get("out") and not options.get("workspace"):
            self._options["out"] = f"skillyard-out/{self.session_id}"
        self._artifacts: dict[str, Artifact] = {}
        self.out_dir: str | None = None

    @property
    def artifacts(self) -> list[Artifact]:
        """The files that its calls have delivered to `out_dir`, each as it was last."""
        return list(self._artifacts.values())

    def definitions(self, format: Format) -> list[dict[str, Any]]:
        """For `tools=` in a request. `openai` is the Responses API."""
        host = self._host()
        tools = [*described_tools(with_commands=runs_commands(host.settings)), *host.tools]
        return [_define(tool.spec, format) for tool in offered(tools, host.settings).values()]

    def catalog(self, task: str = "") -> str:
        """Text for the prompt: how to use skills, and which there are, or which fit `task` best."""
        settings = self._host().settings
        bound = scan(settings.skill_dirs, settings.limits).bound(())
        block = prompt.catalog_block(
            bound.skills,
            lambda: (entry for entry, _ in bound.search(task)),
            settings.limits.catalog_chars,
        )
        return f"{prompt.SYSTEM}\n\n{block}".strip()

    async def acall(self, name: str, arguments: Mapping[str, Any] | str = "{}") -> str:
        """The result to give the model. Its mistakes are results too, and never raise."""
        text = arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
        job = OneCall(ToolCall(new_id("call"), name, well_formed(text)))
        while True:
            try:
                result = await lifecycle.start(self._host(), self.session_id, job, self._options)
                break
            except SkillyardError as error:  # calls that come at once take turns
                last = await self._host().ledger.last_run(self.session_id)
                if error.code != "session_busy" or (last and last.status == "waiting"):
                    raise
                await asyncio.sleep(0)
        self._options["files"] = ()  # they are in the workspace now
        self._artifacts |= {artifact.path: artifact for artifact in result.artifacts}
        self.out_dir = result.out_dir or self.out_dir
        if result.status != "completed":
            return f"The call {result.status}. {result.error.message if result.error else ''}"
        return str(result.output)

    call = blocking(acall)


def _define(spec: ToolSpec, format: Format) -> dict[str, Any]:
    named = {"name": spec.name, "description": spec.description}
    match format:
        case "anthropic":
            return named | {"input_schema": spec.parameters}
        case "openai":
            return {"type": "function", **named, "parameters": spec.parameters, "strict": False}
        case "openai-chat":
            return {"type": "function", "function": named | {"parameters": spec.parameters}}
    raise ValueError(f"format must be 'openai', 'openai-chat' or 'anthropic', not {format!r}")
