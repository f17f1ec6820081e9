"""`Skillyard.workflows`: checks, draws and runs workflows."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack, cast

import msgspec

from skillyard.core.aio import block_on, blocking
from skillyard.core.bounded import bounded
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.jobs import WorkflowJob
from skillyard.core.results import WorkflowResult
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings
from skillyard.core.text import counted
from skillyard.runtime import start
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.preflight import runs_commands
from skillyard.runtime.request import (
    ExecOptions,
    JobOptions,
    RunOptions,
    check_options,
    with_limits,
)
from skillyard.runtime.services import Services
from skillyard.skills.catalog import catalog_for
from skillyard.tools.built_in import DELEGATE, PROCESS, newer_names, unbound_tools
from skillyard.tools.function import tool
from skillyard.tools.servers import may_have_servers
from skillyard.tools.tool import Tool, ToolContext
from skillyard.tools.toolbox import offered

if TYPE_CHECKING:  # the package is imported at its point of use, so other runs do not pay for it
    from skillyard.workflows.checking import CheckResult
    from skillyard.workflows.dry_run import DryRun
    from skillyard.workflows.loading import Source

Document: TypeAlias = PathLike | bytes | Mapping[str, Any]


class Inspection(msgspec.Struct, frozen=True):
    """A workflow's name and digest, and its shape as data, as a text tree and in Mermaid."""

    name: str
    digest: str
    needs_model: bool
    root: dict[str, Any]
    tree: str
    mermaid: str


class CheckedWorkflow:
    """A workflow and its input that have passed every check, ready to run."""

    def __init__(
        self, job: WorkflowJob, skills: list[str], services: Callable[[], Services]
    ) -> None:
        self.needs_model = job.needs_model
        self._job, self._skills, self._services = job, skills, services

    async def arun(self, **options: Unpack[ExecOptions]) -> WorkflowResult:
        """Run the workflow."""
        check_options("workflows.run", options, ExecOptions)
        with_skills = cast(RunOptions, {**options, "skills": self._skills})
        return cast(WorkflowResult, await start.start(self._services(), self._job, with_skills))

    async def asubmit(
        self, *, idempotency_key: str | None = None, **options: Unpack[JobOptions]
    ) -> WorkflowResult:
        """Queue the workflow for a worker, and return at once."""
        check_options("workflows.submit", options, JobOptions)
        with_skills = cast(RunOptions, {**options, "skills": self._skills})
        queued = await start.submit(self._services(), self._job, with_skills, idempotency_key)
        return cast(WorkflowResult, queued)

    run = blocking(arun)
    submit = blocking(asubmit)


class Workflows:
    """Checks, draws and runs workflows.

    A document or an input is the path of a JSON or YAML file, its bytes, or the same as data. A
    rubric is Markdown text.
    """

    def __init__(
        self,
        settings: Settings,
        tools: list[Tool],
        has_judge: bool,
        services: Callable[[], Services],
    ) -> None:
        self._settings, self._tools = settings, tools
        self._has_judge, self._services = has_judge, services

    def check(self, document: Document, *, rubric: str | None = None) -> "CheckResult":
        """List every problem that would keep a workflow from running here. Nothing is executed.

        The list also has `warnings`.
        """
        return self._check(self._load(document), rubric, host_known=rubric is not None)

    def inspect(self, document: Document) -> Inspection:
        """Describe and draw a workflow, whether or not it is allowed to run here."""
        from skillyard.workflows import drawing, graph
        from skillyard.workflows.document import Workflow, digest

        source = self._load(document)
        try:
            workflow = msgspec.convert(source.data, Workflow)
        except msgspec.ValidationError:
            raise _invalid(self._check(source, None, host_known=False)) from None
        drawn = bounded(self._settings.limits, "Drawing the workflow", drawing.drawings, workflow)
        needs_model = graph.needs_of(workflow).model(has_own_judge=self._has_judge)
        return Inspection(workflow.name, digest(source.data), needs_model, *drawn)

    async def arun(
        self,
        document: Document,
        input: Document | None = None,
        *,
        rubric: str | None = None,
        **options: Unpack[ExecOptions],
    ) -> WorkflowResult:
        """Run a workflow. A bad document or input raises before any step starts."""
        admitted = await asyncio.to_thread(
            self._limited(options).admit, document, input, rubric=rubric
        )
        return await admitted.arun(**options)

    async def asubmit(
        self,
        document: Document,
        input: Document | None = None,
        *,
        rubric: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[JobOptions],
    ) -> WorkflowResult:
        """Queue a workflow for a worker, and return at once. A repeated key gives the same run."""
        admitted = await asyncio.to_thread(
            self._limited(options).admit, document, input, rubric=rubric
        )
        return await admitted.asubmit(idempotency_key=idempotency_key, **options)

    async def adry_run(
        self, document: Document, input: Document | None = None, *, rubric: str | None = None
    ) -> "DryRun":
        """Try a workflow with made-up answers. Only `code` nodes run, and nothing is stored."""
        from skillyard.workflows.dry_run import DryRun, dry_run

        source = await asyncio.to_thread(self._load, document)
        given = None if input is None else await asyncio.to_thread(self._input, input)
        settings = msgspec.structs.replace(self._settings, allow_shell=True)  # none will run
        check = self._with_settings(settings)._check
        if problems := await asyncio.to_thread(check, source, rubric, host_known=True):
            return DryRun("failed", list(problems))
        return await dry_run(source, given, rubric or "", settings, runs_commands(settings))

    run = blocking(arun)
    submit = blocking(asubmit)
    dry_run = blocking(adry_run)

    def admit(
        self,
        document: Document,
        input: Document | None = None,
        *,
        rubric: str | None = None,
        withheld: tuple[str, ...] = (),
    ) -> CheckedWorkflow:
        """Check a workflow and its input as `run` does, and return it ready to run or submit.

        Its agents do not get the tools that `withheld` names.
        """
        from skillyard.workflows.checking import check_input
        from skillyard.workflows.document import Workflow, digest
        from skillyard.workflows.graph import needs_of
        from skillyard.workflows.schemas import Schemas, does_not_fit

        source, limits = self._load(document), self._settings.limits
        if checked := self._check(source, rubric, host_known=True):
            raise _invalid(checked)
        workflow = msgspec.convert(source.data, Workflow)
        given = {} if input is None else self._input(input)
        if workflow.input:
            name = workflow.input.schema_id
            if why := Schemas(workflow.schemas, limits).misfit(name, given):
                raise does_not_fit(name, why, "input")
        if with_input := bounded(limits, "Checking the input", check_input, source, given, limits):
            raise _invalid(with_input)
        needs = needs_of(workflow)
        job = WorkflowJob(
            document=source.data,
            digest=digest(source.data),
            input=given,
            rubric=rubric or "",
            needs_model=needs.model(has_own_judge=self._has_judge),
            needs_judge=needs.judge and self._has_judge,
            withheld=withheld,
        )
        warnings = checked.joined(with_input).warnings
        return CheckedWorkflow(job, needs.skills, partial(self._services_with_warnings, warnings))

    def tool(self, *, rubric: str | None = None) -> Tool:
        """Return a tool with which a model can check and run workflows that it writes.

        They run with this Skillyard's settings, in the scope of the run that calls the tool.
        """

        async def run_workflow(
            context: ToolContext,
            workflow: dict[str, Any],
            input: dict[str, Any] | None = None,
            check_only: bool = False,
        ) -> Any:
            """Check and run a workflow (AgentRun DSL v2). Each problem comes back with a fix.

            {"v": 2, "name": …, "schemas": {ID: JSON Schema}, "output": {"schemaId": ID, "path": …},
            "root": NODE}. A node has "node" and "label". "as" names the state key that it writes,
            and "{a.b}" reads the state. chain: steps. agent: instructions, out (a schema ID), as.
            call: via "tool", tool, args, out, as, deadline_s. map: itemsPath, body (sees item), as.
            parallel: branches. loop: body, until, maxIters. judge: state, out, as.
            """
            problems = await asyncio.to_thread(self.check, workflow, rubric=rubric or "")
            if problems or check_only:
                return {"valid": not problems, "problems": problems, "warnings": problems.warnings}
            # Otherwise a model with no shell could write an agent step that has one.
            withheld = () if self._settings.allow_shell else ("bash", "install_packages")
            own = self if context.scope == Scope() else self._within(context.scope)
            admitted = await asyncio.to_thread(
                own.admit, workflow, input, rubric=rubric, withheld=withheld
            )
            result = await admitted.arun()
            kept = ("run_id", "status", "output", "error", "waiting", "artifacts", "warnings")
            return {name: getattr(result, name) for name in kept}

        return tool(run_workflow)

    def _limited(self, options: JobOptions) -> "Workflows":
        """Return these workflows with one call's limits."""
        return self._with_settings(with_limits(self._settings, options))

    def _with_settings(self, settings: Settings) -> "Workflows":
        return Workflows(settings, self._tools, self._has_judge, self._services)

    def _within(self, scope: Scope) -> "Workflows":
        services = msgspec.structs.replace(self._services().within(scope), held=None)
        return Workflows(self._settings, self._tools, self._has_judge, lambda: services)

    def _services_with_warnings(self, warnings: list[str]) -> Services:
        """Return the services for a run that starts with these warnings."""
        services = self._services()
        return msgspec.structs.replace(services, warnings=[*services.warnings, *warnings])

    def _load(self, document: Document, what: str = "workflow") -> "Source":
        from skillyard.workflows.loading import load

        return load(document, self._settings.limits, what)

    def _input(self, input: Document) -> dict[str, Any]:
        if not isinstance(given := self._load(input, "input").data, dict):
            raise bad_input("input_invalid", "The input is not an object.", "Write {key: value}.")
        return given

    def _check(self, source: "Source", rubric: str | None, *, host_known: bool) -> "CheckResult":
        from skillyard.workflows.checking import Admission, check

        settings = self._settings
        if len(rubric or "") > settings.limits.parse_bytes:
            raise settings.limits.exceeded("parse_bytes", "The rubric")
        catalog = catalog_for(settings)
        newer = newer_names(settings, [t.spec.name for t in self._tools])
        tools = [
            *unbound_tools(
                with_commands=runs_commands(settings),
                with_background=PROCESS in newer,
                has_servers=may_have_servers(settings, catalog),
                newer=newer,
            ),
            *self._tools,
        ]
        by_name = offered(tools, settings)
        admission = Admission(
            limits=settings.limits,
            tools=list(by_name),
            agent_tools=newer & {DELEGATE},
            skills=list(catalog.skills),
            allow_code=settings.allow_code,
            allow_shell=settings.allow_shell,
            rubric=rubric,
            required_sections=settings.rubric_sections,
            host_known=host_known,
            runs_commands=runs_commands(settings),
        )
        checked = bounded(settings.limits, "Checking the workflow", check, source, admission)
        return checked.joined(self._check_calls_and_code(source, by_name))

    def _check_calls_and_code(self, source: "Source", tools: Mapping[str, Tool]) -> "CheckResult":
        """Do the checks that need this process's tools or its sandbox."""
        from skillyard.workflows.checking.arguments import check_arguments
        from skillyard.workflows.checking.findings import Findings
        from skillyard.workflows.checking.syntax import check_syntax
        from skillyard.workflows.document import Workflow

        found = Findings(source)
        try:
            workflow = msgspec.convert(source.data, Workflow)
        except msgspec.ValidationError:  # its problems are known already
            return found.result
        check_arguments(workflow, tools, found)
        if self._settings.allow_code and runs_commands(self._settings):
            block_on(check_syntax(workflow, self._settings, found))
        return found.result


def _invalid(problems: "CheckResult") -> SkillyardError:
    first = problems[0]
    place = f"line {first.line}" if first.line else first.path
    message = f"The workflow has {counted(len(problems), 'problem')}. At {place}: {first.message}"
    return SkillyardError(
        "workflow_invalid", message, first.fix, bad_input=True, problems=tuple(problems)
    )
