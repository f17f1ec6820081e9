"""Decides what of an imported bot waits for a person, and what the person is told."""

from msgspec.structs import replace

from skillyard.assistant.manifest import DEFAULT, Bot
from skillyard.core import events as e
from skillyard.core import export_format as f
from skillyard.runtime.host import Host
from skillyard.runtime.schedules import WEBHOOK_SECRET
from skillyard.runtime.transfer import rights
from skillyard.storage.schedules import Pause

_NOT_POSTED = "failed: it was still owed when the bot was exported"


class Review:
    def __init__(self, host: Host, bot: str, manifest: Bot | None) -> None:
        self.manifest = manifest
        self.paused: dict[str, list[str]] = {}
        self.under_way: set[str] = set()
        """The sessions whose run had begun in the bot's workspace, and not ended."""
        self.starts: dict[str, e.RunStarted] = {}
        """Of the unfinished runs, as they are to be stored."""
        self.ended_starts: dict[str, e.RunStarted] = {}
        """Of the ended runs that had a workspace, without it: a new turn would inherit it."""
        self.skill_roots: set[tuple[str, ...]] = set()
        """Of the unfinished runs, and of the plans."""
        self.notes: list[str] = []
        self._host, self._bot = host, bot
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
                if run.is_unfinished:
                    self._note_unfinished(run, fact)
                elif fact.workspace:
                    self.ended_starts[run.id] = replace(fact, workspace=None)
            case e.InputStaged() if run.is_unfinished and run.session not in self._workspaces:
                self.under_way.add(run.session)
            case e.PackagesAdded():
                self._packages.setdefault(run.session, {}).update(dict.fromkeys(fact.names))

    def pause_for(self, schedule: f.Schedule, has_session: bool) -> Pause:
        """It outranks another pause: adding a removed bot again would lift that one."""
        self.skill_roots.add(schedule.plan.run.skill_roots)
        if schedule.next_at is None:
            return schedule.paused
        plan, name = schedule.plan, f"The schedule '{schedule.id}'"
        own = None if plan.keeps_model or not self.manifest else self.manifest.model
        model = own or plan.run.settings.model
        beyond = rights.of_plan(self._host, plan, model)
        if session := plan.session:
            beyond += [f"the package {each}" for each in self._packages.get(session, ())]
            if not has_session or session in self._unfinished:
                which = "has an unfinished run" if has_session else "is not in the file"
                beyond.append(f"the session {session}, which {which}")
        self._note_variables(name, plan.run)
        if gone := [root for root in plan.run.skill_roots if not rights.is_in_reach(root)]:
            self.notes.append(f"{name} lacks the skills in {', '.join(gone)}: there is none here.")
        if schedule.last_run in self._unfinished:
            self.notes.append(f"{name} does not fire until {schedule.last_run} has ended.")
        if beyond:
            self.paused[schedule.id] = beyond
            return "imported"
        if not (schedule.paused or self.manifest or self._bot == DEFAULT):
            return "bot_removed"
        if not schedule.paused and model != self._host.settings.model:
            self.notes.append(f"{name} will run with the model {model}.")
        return schedule.paused

    def plan(self, plan: e.Plan) -> e.Plan:
        """`plan` as it is to be stored: a file cannot name a variable for a run or a webhook."""
        webhook = replace(plan.webhook, secret=WEBHOOK_SECRET) if plan.webhook else None
        return replace(plan, run=rights.with_own_variables(self._host, plan.run), webhook=webhook)

    def warnings(self) -> list[str]:
        found = [
            f"The schedule '{name}' is paused, since it has more than your settings give:"
            f" {'; '.join(beyond)}. `skillyard schedule resume {name} --bot {self._bot}` starts it."
            for name, beyond in self.paused.items()
        ]
        if not (self.manifest or self._bot == DEFAULT):
            found.append(
                f"'{self._bot}' had been removed. `skillyard bot add FILE` brings it back."
            )
        for session, folder in self._workspaces.items():
            found.append(f"{session} worked in {folder}. To go on there, give --workspace.")
        for session, names in self._packages.items():
            found.append(f"A new turn in {session} installs {', '.join(names)} without asking.")
        return found + self.notes

    def _note_variables(self, name: str, run: e.RunStarted) -> None:
        own = rights.with_own_variables(self._host, run)
        if denied := rights.variables_of(run.settings) - rights.variables_of(own.settings):
            names = ", ".join(sorted(denied))
            self.notes.append(f"{name} is not given {names}: only your settings can name those.")

    def _note_unfinished(self, run: f.Run, started: e.RunStarted) -> None:
        self._unfinished |= {run.id, run.session}
        self.starts[run.id] = rights.with_own_variables(self._host, started)
        self._note_variables(run.id, started)
        self.skill_roots.add(started.skill_roots)
        beyond = "; ".join(rights.of_run(self._host, started, run.id))
        self.notes.append(
            f"{run.id} is unfinished, and no worker will take it up."
            f" `skillyard runs resume {run.id}` goes on with it"
            + (f", with more than your settings give: {beyond}." if beyond else ".")
        )
