"""`Skillyard.toolbox()`: the skill tools, for use in another agent loop."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, cast

import msgspec

from skillyard.agent import prompt
from skillyard.core.aio import block_on, blocking
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import OneCall
from skillyard.core.messages import ToolCall, ToolSpec
from skillyard.core.results import Artifact, RunResult
from skillyard.core.text import well_formed
from skillyard.runtime.deliver import CANCELLED
from skillyard.runtime.preflight import runs_commands
from skillyard.runtime.request import RunOptions, ToolboxOptions
from skillyard.runtime.services import Services
from skillyard.runtime.start import start
from skillyard.sandbox.pool import Sandboxes
from skillyard.sandbox.select import select_sandbox
from skillyard.skills.catalog import catalog_for
from skillyard.storage.ledger import new_id
from skillyard.tools.built_in import (
    ASK_USER,
    MCP_TOOLS,
    PROCESS,
    newer_names,
    unbound_tools,
)
from skillyard.tools.servers import may_have_servers
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import offered
from skillyard.workspace.folders import default_out

Format = Literal["openai", "openai-chat", "anthropic"]


class Toolbox:
    """The skill tools, for an agent loop of your own.

    Each call is a run in one session, with the same sandbox and ledger as any other run. Calls are
    made one at a time, in order of arrival, from any thread or event loop.
    """

    def __init__(self, services: Callable[[], Services], options: ToolboxOptions) -> None:
        self._services = services
        self.session_id = options.get("session") or new_id("ses")
        self._options = cast(RunOptions, dict(options))
        if options.get("out") is None and not options.get("workspace"):
            self._options["out"] = default_out(self.session_id)
        self._artifacts: dict[str, Artifact] = {}
        self.out_dir: str | None = None

    @property
    def artifacts(self) -> list[Artifact]:
        """The latest version of each file that the calls have delivered to `out_dir`."""
        return list(self._artifacts.values())

    def definitions(self, format: Format) -> list[dict[str, Any]]:
        """Describe the tools, for `tools=` in a request to a model.

        `format` is "anthropic", "openai" (the Responses API) or "openai-chat".
        """
        return [_define(tool.spec, format) for tool in self._tools()]

    def catalog(self, task: str = "") -> str:
        """Return text for your system prompt, which lists the skills and says how to use them.

        If there are too many to list, it has those that best fit `task`.
        """
        settings = self._services().settings
        bound = catalog_for(settings).usable(())
        block = prompt.catalog_block(
            bound.skills,
            lambda: (entry for entry, _ in bound.search(task)),
            settings.limits.catalog_chars,
        )
        has_servers = settings.mcp_servers and any(
            tool.spec.name == MCP_TOOLS for tool in self._tools()
        )
        servers = prompt.servers_block([*settings.mcp_servers] if has_servers else [])
        blocks = [prompt.SYSTEM, prompt.mounts_block(settings.mounted), servers, block]
        return "\n\n".join(filter(None, blocks))

    async def acall(self, name: str, arguments: Mapping[str, Any] | str = "{}") -> str:
        """Call a tool, and return the text to send to the model. A bad call gives text too."""
        services = self._services()
        result = await services.in_session(lambda: self._run(services, name, arguments))
        return str(result.output)

    call = blocking(acall)

    def _tools(self) -> list[Tool]:
        services = self._services()
        newer = newer_names(services.settings, [tool.spec.name for tool in services.tools])
        built_in = unbound_tools(
            with_commands=runs_commands(services.settings),
            with_background=self._has_background,
            has_servers=self._has_servers,
            newer=newer - {ASK_USER},  # the caller's own loop talks to the user
        )
        return list(offered([*built_in, *services.tools], services.settings).values())

    @cached_property
    def _has_servers(self) -> bool:
        settings = self._services().settings
        return may_have_servers(settings, catalog_for(settings))

    @cached_property
    def _has_background(self) -> bool:
        services = self._services()
        settings, own = services.settings, [tool.spec.name for tool in services.tools]
        if runs_commands(settings) and PROCESS in newer_names(settings, own):
            with suppress(SkillyardError):  # with no sandbox, each call says so
                backend = block_on(select_sandbox(settings.sandbox, settings.plugins))
                return Sandboxes(backend).stays_open
        return False

    async def _run(
        self,
        services: Services,
        name: str,
        arguments: Mapping[str, Any] | str,
        skills: Sequence[str] = (),
    ) -> RunResult:
        """Make one call as a run. Call it through `services.in_session`, which keeps the order."""
        text = arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
        job = OneCall(ToolCall(new_id("call"), name, well_formed(text)))
        result = await start(services, job, self._options | {"skills": skills}, self.session_id)
        self._options["files"] = ()  # they are in the workspace now
        self._artifacts |= {artifact.path: artifact for artifact in result.artifacts}
        self.out_dir = result.out_dir or self.out_dir
        if result.status not in ("completed", "waiting"):  # an MCP client's question waits
            failure = result.error or CANCELLED
            raise SkillyardError(failure.code, failure.message, failure.fix)
        return result


def _define(spec: ToolSpec, format: Format) -> dict[str, Any]:
    schema = copy.deepcopy(spec.parameters)  # frameworks rewrite schemas in place
    named = {"name": spec.name, "description": spec.description}
    match format:
        case "anthropic":
            return named | {"input_schema": schema}
        case "openai":
            return {"type": "function", **named, "parameters": schema, "strict": False}
        case "openai-chat":
            return {"type": "function", "function": named | {"parameters": schema}}
    raise ValueError(f"format must be 'openai', 'openai-chat' or 'anthropic', not {format!r}")
