"""Finds the rights that an imported bot has beyond this host's settings, to pause and report."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from skillyard.bots.manifest import DEFAULT, Bot, original_of
from skillyard.bots.schedules import EACH_RUN
from skillyard.bots.webhook import WEBHOOK_SECRET
from skillyard.core import events as e
from skillyard.core import export_format as f
from skillyard.core.events import Plan, RunStarted
from skillyard.core.limits import Limits
from skillyard.core.mcp import Server
from skillyard.core.paths import data_dir
from skillyard.core.schedule_health import Pause
from skillyard.core.settings import Settings, with_model
from skillyard.core.states import changed_by, stopping_limit
from skillyard.runtime.services import Services
from skillyard.skills import discovery
from skillyard.workspace.folders import default_out

_NOT_POSTED = "failed: it was still owed when the bot was exported"
# Any setting that is not named here counts as a right, so a new one is safe from the start.
_NO_RIGHT = (
    *("model", "model_options", "context_tokens", "guided", "skill_dirs", "rubric_sections"),
    *("questions", "stream", "system"),
    *("api_key_env", "headers", "mounts", "mcp_servers", "mcp_config"),  # only the host's own
)
_RESTRICTIONS = ("ask", "disable_tools")


class Review:
    def __init__(self, services: Services, bot: str, manifest: Bot | None) -> None:
        self.manifest = manifest
        self.paused: dict[str, list[str]] = {}
        self.under_way: set[str] = set()
        """The sessions whose run had begun in the bot's workspace, and not ended."""
        self.starts: dict[str, e.RunStarted] = {}
        """The first event of each unfinished run, as it is to be stored."""
        self.ended_starts: dict[str, e.RunStarted] = {}
        """The same for ended runs, without the user's folders, which a new turn would inherit."""
        self.plans: dict[str, e.Plan] = {}
        """Each schedule's plan, as it is to be stored."""
        self.notes: list[str] = []
        self._services, self._bot = services, bot
        self._unfinished: set[str] = set()
        self._workspaces: dict[str, str] = {}
        self._packages: dict[str, dict[str, None]] = {}

    def run(self, run: f.Run) -> f.Run:
        if run.webhook is None or run.webhook.startswith(("delivered", "failed")):
            return run
        self.notes.append(f"The result of {run.id} will not be posted to its webhook.")
        return replace(run, webhook=_NOT_POSTED)

    def fact(self, run: f.Run, fact: object) -> None:
        match fact:
            case e.RunStarted():
                self._workspaces.pop(run.session, None)
                if fact.workspace:
                    self._workspaces[run.session] = fact.workspace
                self._started = fact
            case e.RunChanged():
                self._started = changed_by(self._started, [fact])
            case e.InputStaged() if run.is_unfinished and run.session not in self._workspaces:
                self.under_way.add(run.session)
            case e.PackagesAdded():
                self._packages.setdefault(run.session, {}).update(dict.fromkeys(fact.names))

    def end(self, run: f.Run, last: object) -> None:
        """Review a run once its `last` fact is read. One that a limit failed can still go on."""
        started = self._started
        if run.is_unfinished:
            self._note_unfinished(run, started)
            return
        if started.workspace or self._has_own_out(started):
            self.ended_starts[run.id] = started = replace(started, workspace=None, out_dir=None)
        if isinstance(last, e.RunEnded) and stopping_limit(started, last.error):
            self.ended_starts[run.id] = _within_host(self._services, started)
            if beyond := "; ".join(_rights_of_run(self._services, started, run.id)):
                self.notes.append(f"{run.id} can resume with more than your settings: {beyond}.")

    def pause_for(self, schedule: f.Schedule, has_session: bool) -> Pause:
        """Review a schedule, and return why it is to be paused, if it is.

        `imported` wins over `bot_removed`, which adding the bot again would lift.
        """
        plan, name = schedule.plan, f"The schedule '{schedule.id}'"
        # A file cannot name one of the host's variables or mounts, for a run or for a webhook.
        webhook = replace(plan.webhook, secret=WEBHOOK_SECRET) if plan.webhook else None
        if schedule.next_at is None:  # it is not reviewed, and a notice could still be posted
            webhook = None
        run = _within_host(self._services, plan.run)
        self.plans[schedule.id] = replace(plan, run=run, webhook=webhook)
        if schedule.next_at is None:
            return schedule.paused
        own = None if plan.keeps_model or not self.manifest else self.manifest.model
        model = own or plan.run.settings.model
        beyond = _rights_of_plan(self._services, plan, model)
        if session := plan.session:
            beyond += [f"the package {each}" for each in self._packages.get(session, ())]
            if not has_session or session in self._unfinished:
                which = "has an unfinished run" if has_session else "is not in the file"
                beyond.append(f"the session {session}, which {which}")
        self._note_denied(name, plan.run, run)
        if gone := [root for root in plan.run.skill_roots if not _is_in_reach(root)]:
            self.notes.append(f"{name} lacks the skills in {', '.join(gone)}: there is none here.")
        if schedule.last_run in self._unfinished:
            self.notes.append(f"{name} does not fire until {schedule.last_run} has ended.")
        if beyond:
            self.paused[schedule.id] = beyond
            return "imported"
        if not (schedule.paused or self.manifest or original_of(self._bot) == DEFAULT):
            return "bot_removed"
        if not schedule.paused and model != self._services.settings.model:
            self.notes.append(f"{name} will run with the model {model}.")
        return schedule.paused

    def warnings(self) -> list[str]:
        found = [
            f"The schedule '{name}' is paused, since it has more than your settings give:"
            f" {'; '.join(beyond)}. `skillyard schedule resume {name} --bot {self._bot}` starts it."
            for name, beyond in self.paused.items()
        ]
        if not (self.manifest or (name := original_of(self._bot)) == DEFAULT):
            found.append(f"'{name}' had been removed. `skillyard bot add FILE` brings it back.")
        for session, folder in self._workspaces.items():
            found.append(f"{session} worked in {folder}. To go on there, give --workspace.")
        for session, names in self._packages.items():
            found.append(f"A new turn in {session} installs {', '.join(names)} without asking.")
        return found + self.notes

    def _has_own_out(self, run: e.RunStarted) -> bool:
        """Whether it delivered to anything but a default folder, its own or an earlier turn's."""
        roots = discovery.roots(self._services.settings.skill_dirs)
        return bool(run.out_dir and not _is_usual(run.out_dir, Path(run.out_dir).name, roots))

    def _note_denied(self, name: str, run: e.RunStarted, own: e.RunStarted) -> None:
        if denied := _named_by(run.settings) - _named_by(own.settings):
            names = ", ".join(sorted(denied))
            self.notes.append(f"{name} is not given {names}: only your settings can name those.")
        if skills := ", ".join(each.name for each in run.trusted):
            self.notes.append(f"{name} has no trust in {skills}: only `skillyard trust` gives it.")

    def _note_unfinished(self, run: f.Run, started: e.RunStarted) -> None:
        self._unfinished |= {run.id, run.session}
        self.starts[run.id] = _within_host(self._services, started)
        self._note_denied(run.id, started, self.starts[run.id])
        beyond = "; ".join(_rights_of_run(self._services, started, run.id))
        self.notes.append(
            f"{run.id} is unfinished, and no worker will take it up."
            f" `skillyard runs resume {run.id}` goes on with it"
            + (f", with more than your settings give: {beyond}." if beyond else ".")
        )


def _within_host(services: Services, run: RunStarted) -> RunStarted:
    """Return `run` with no trust, and only the variables, mounts and servers that are set here."""
    theirs, ours = run.settings, with_model(services.settings, run.settings.model)
    mounts = [str(each.resolved()) for each in ours.mounted]
    settings = replace(
        theirs,
        secrets=tuple(name for name in theirs.secrets if name in ours.secrets),
        env=tuple(item for item in theirs.env if "=" in item or item in ours.env),
        mounts=tuple(each for each in theirs.mounts if each in mounts),
        expose=tuple(each for each in theirs.expose if each in ours.expose),
        mcp_servers={
            name: Server(name=name) for name in theirs.mcp_servers if name in ours.mcp_servers
        },
        mcp_config=tuple(each for each in theirs.mcp_config if each in ours.mcp_config),
        api_key_env=ours.api_key_env if ours.base_url == theirs.base_url else None,
    )
    return replace(run, settings=settings, trusted=(), parent=None)


def _named_by(settings: Settings) -> set[str]:
    """Name the host's variables, mounts and MCP servers that a run uses."""
    names = {name for name in (*settings.secrets, *settings.env) if "=" not in name}
    names.update(settings.mounts, settings.mcp_servers)
    return names | {settings.api_key_env} if settings.api_key_env else names


def _rights_of_plan(services: Services, plan: Plan, model: str) -> list[str]:
    """List a plan's extra rights. `model` is the one that it gets with the manifest applied."""
    rights = _rights_of_run(services, plan.run, EACH_RUN)
    rights += [f"the host's file {path}" for path in plan.files]
    if model.startswith("local:") and model != services.settings.model:
        rights.append(f"the host's file {model.removeprefix('local:')}")
    if plan.webhook:
        rights.append(f"a webhook to {plan.webhook.url}, signed with {WEBHOOK_SECRET}")
    return rights


def _rights_of_run(services: Services, run: RunStarted, run_id: str) -> list[str]:
    roots = discovery.roots(services.settings.skill_dirs)
    own, tools = services.settings.recorded(), {tool.spec.name for tool in services.tools}
    rights = list(_rights_of_settings(run.settings, with_model(own, run.settings.model)))
    rights += [f"the tool {name}" for name in run.tools if name not in tools]
    rights += [f"the workspace {run.workspace}"] if run.workspace else []
    if run.out_dir not in (None, run.workspace) and not _is_usual(str(run.out_dir), run_id, roots):
        rights.append(f"the output folder {run.out_dir}")
    others = (root for root in run.skill_roots if root not in roots and _is_in_reach(root))
    return rights + [f"the skills in {root}" for root in others]


def _is_in_reach(root: str) -> bool:
    """Whether it is there, or could be made by the import or by the bot."""
    return os.path.exists(root) or _may_be_redirected(root)


def _may_be_redirected(path: str) -> bool:
    """Whether a link in the bot's workspace, which is not in place yet, could redirect it."""
    return ".." in Path(path).parts or Path(os.path.realpath(path)).is_relative_to(data_dir())


def _is_usual(out_dir: str, run_id: str, roots: list[str]) -> bool:
    """Whether it is a run's default folder, away from any skills and programs' settings."""
    real = Path(os.path.realpath(out_dir))
    if real.parts[-2:] != default_out(run_id).parts or _may_be_redirected(out_dir):
        return False
    if real.parents[1] == Path.cwd():
        return True
    is_hidden = any(part.startswith(".") for part in real.parts)
    return not (is_hidden or any(real.is_relative_to(os.path.realpath(root)) for root in roots))


def _rights_of_settings(theirs: Settings, ours: Settings) -> Iterator[str]:
    for name in Settings.__struct_fields__:
        given, own = getattr(theirs, name), getattr(ours, name)
        if name in _NO_RIGHT or given == own:
            continue
        match given:
            case Limits():
                for limit in Limits.__struct_fields__:
                    if given.most(limit) > own.most(limit):
                        yield f"limits.{limit} = {given.describe(limit)}"
            case _ if name == "only_skills":
                if own is not None:
                    yield from ["every skill"] if given is None else _more(name, given, own)
            case tuple() if name in _RESTRICTIONS:
                yield from (f"no {name} for {each}" for each in own if each not in given)
            case tuple():
                yield from _more(name, given, own)
            case bool() if given == (name == "read_only"):
                pass  # it is the stricter of the two
            case _:
                yield f"{name} = {given}"


def _more(name: str, given: tuple[str, ...], own: tuple[str, ...]) -> Iterator[str]:
    return (f"{name} = {each}" for each in given if each not in own)
