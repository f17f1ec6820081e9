"""Reviews an imported bot, to pause and report what has rights beyond this host's settings."""

from pathlib import Path

from msgspec.structs import replace

from skillyard.admin.rights import (
    is_in_reach,
    is_usual,
    named_by,
    rights_of_plan,
    rights_of_run,
    within_host,
)
from skillyard.bots.manifest import DEFAULT, Bot, original_of
from skillyard.bots.webhook import WEBHOOK_SECRET
from skillyard.core import events as e
from skillyard.core import export_format as f
from skillyard.core.schedule_health import Pause
from skillyard.core.states import changed_by, stopping_limit
from skillyard.runtime.services import Services
from skillyard.skills import discovery

_NOT_POSTED = "failed: it was still owed when the bot was exported"


class Review:
    """Sees each run and schedule of an import, and collects what to change and to warn of."""

    def __init__(self, services: Services, bot: str, manifest: Bot | None) -> None:
        self.manifest = manifest
        self.paused: dict[str, list[str]] = {}
        self.under_way: set[str] = set()
        """The sessions whose run had begun in the bot's workspace, and not ended."""
        self.starts: dict[str, e.RunStarted] = {}
        """The first event of each unfinished run, as it is to be stored."""
        self.ended_starts: dict[str, e.RunStarted] = {}
        """The same for ended runs. Their folders are removed, or a new turn would inherit them."""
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
        """Review a run once its `last` fact is read. One that hit a limit can be resumed."""
        started = self._started
        if run.is_unfinished:
            self._note_unfinished(run, started)
            return
        if started.workspace or self._has_own_out(started):
            self.ended_starts[run.id] = started = replace(started, workspace=None, out_dir=None)
        if isinstance(last, e.RunEnded) and stopping_limit(started, last.error):
            self.ended_starts[run.id] = within_host(self._services, started)
            if beyond := "; ".join(rights_of_run(self._services, started, run.id)):
                self.notes.append(f"{run.id} can resume with more than your settings: {beyond}.")

    def pause_for(self, schedule: f.Schedule, has_session: bool) -> Pause:
        """Review a schedule, and return why it is to be paused, if it is.

        `imported` comes before `bot_removed`, since adding the bot again would lift the latter.
        """
        plan, name = schedule.plan, f"The schedule '{schedule.id}'"
        # A file cannot name one of the host's variables or mounts, for a run or for a webhook.
        webhook = replace(plan.webhook, secret=WEBHOOK_SECRET) if plan.webhook else None
        if schedule.next_at is None:  # it is not reviewed, and a notice could still be posted
            webhook = None
        run = within_host(self._services, plan.run)
        self.plans[schedule.id] = replace(plan, run=run, webhook=webhook)
        if schedule.next_at is None:
            return schedule.paused
        own = None if plan.keeps_model or not self.manifest else self.manifest.model
        model = own or plan.run.settings.model
        beyond = rights_of_plan(self._services, plan, model)
        if session := plan.session:
            beyond += [f"the package {each}" for each in self._packages.get(session, ())]
            if not has_session or session in self._unfinished:
                which = "has an unfinished run" if has_session else "is not in the file"
                beyond.append(f"the session {session}, which {which}")
        self._note_denied(name, plan.run, run)
        if gone := [root for root in plan.run.skill_roots if not is_in_reach(root)]:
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
        return bool(run.out_dir and not is_usual(run.out_dir, Path(run.out_dir).name, roots))

    def _note_denied(self, name: str, run: e.RunStarted, own: e.RunStarted) -> None:
        if denied := named_by(run.settings) - named_by(own.settings):
            names = ", ".join(sorted(denied))
            self.notes.append(f"{name} is not given {names}: only your settings can name those.")
        if skills := ", ".join(each.name for each in run.trusted):
            self.notes.append(f"{name} has no trust in {skills}: only `skillyard trust` gives it.")

    def _note_unfinished(self, run: f.Run, started: e.RunStarted) -> None:
        self._unfinished |= {run.id, run.session}
        self.starts[run.id] = within_host(self._services, started)
        self._note_denied(run.id, started, self.starts[run.id])
        beyond = "; ".join(rights_of_run(self._services, started, run.id))
        self.notes.append(
            f"{run.id} is unfinished, and no worker will take it up."
            f" `skillyard runs resume {run.id}` goes on with it"
            + (f", with more than your settings give: {beyond}." if beyond else ".")
        )
