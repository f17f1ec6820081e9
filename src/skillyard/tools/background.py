"""The tools for background commands, and the record of each one's start and end."""

from collections.abc import Callable, Iterable
from typing import Annotated

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Event, ProcessEnded, ProcessStarted, facts_of
from skillyard.core.text import some_of
from skillyard.storage.journal import Facts, Journal, begin_effect
from skillyard.tools.commands import Commands, Timeout
from skillyard.tools.function import ToolSet
from skillyard.tools.processes import Process, Processes
from skillyard.tools.tool import Output, Traits

_LOST = "Skillyard was closed or killed, and its last output is lost."


class Background(msgspec.Struct, frozen=True):
    """The `process` tool, and a `bash` with a `background` argument to replace the plain one."""

    tools = ToolSet()

    commands: Commands
    processes: Processes
    journal: Journal
    session_events: Callable[[], Iterable[Event]]
    outlives_run: bool

    @tools.add(Traits(begins_itself=True))
    async def bash(
        self,
        command: str,
        skill_id: str | None = None,
        timeout_s: Timeout = None,
        background: bool = False,
    ) -> Output:
        """Run a shell command in the sandbox, in the workspace. Each call is a new shell.

        $SKILL_DIR is the folder of skill_id, by default the skill loaded last.
        For a server or a long job, set background and write no `&`: it returns at once.
        """
        if not background:
            return await self.commands.bash(command, skill_id, timeout_s)
        argv, skill = await self.commands.parse(command, skill_id)
        limits = self.commands.limits
        seconds = min(timeout_s or limits.background_seconds, limits.background_seconds)
        async with self.commands.prepared(argv, skill, seconds, {}) as ready:
            self._require_room()
            policy = replace(
                ready.policy,
                read_only=(self.commands.workspace.skills.root,),  # its writes would not be undone
                limits=replace(limits, stream_bytes=limits.unread_bytes),
            )
            name = f"p{len(list(facts_of(self.session_events(), ProcessStarted))) + 1}"
            await begin_effect()
            await self.journal.append(ProcessStarted(name, command))
            ready = replace(ready, policy=policy, time_limit="background_seconds")
            self.processes[name] = Process(ready, self.commands.sandboxes, self.journal.step)
        until = "the session is closed" if self.outlives_run else "this run ends or waits"
        return Output(f"Started process {name}\n[It runs for {seconds:g} s, or until {until}.]")

    @tools.add(Traits(repeatable=True, ordered=True))
    async def process(
        self, id: str, stop: bool = False, wait_s: Annotated[float, msgspec.Meta(ge=0)] = 0
    ) -> Output:
        """Get a background command's new output and its state, or stop it.

        wait_s waits that long at most for it to print something or end.
        """
        if process := self.processes.get(id):
            if wait_s:
                await process.wait(min(wait_s, self.commands.limits.command_max_seconds))
            if stop:
                await process.stop("you asked for that")
            if not process.task.done():
                return Output(self._new_output(process, f"Process {id} is running."))
            await self._record_end(id, told=True)
        for ended in facts_of(self.session_events(), ProcessEnded):
            if ended.process_id == id:
                text = f"{ended.output}\n[Process {id} has ended. {ended.how}]".lstrip("\n")
                return Output(text, is_error=bool(ended.exit_code))
        fix = f"These are running: {some_of(self._running()) or 'none'}."
        raise bad_input("process_not_found", f"There is no process '{id}'.", fix)

    async def record_ends(self) -> None:
        """Record each command that has ended. An agent step records only its own."""
        for name, process in list(self.processes.items()):
            if process.task.done() and self.journal.step in (None, process.step):
                await self._record_end(name, told=False)

    async def record_lost(self) -> None:
        """Record as ended each command that was running when Skillyard last closed or died."""
        for name, event in unfinished(self.session_events()).items():
            if name not in self.processes:
                await self._journal_of(event).append(ProcessEnded(name, _LOST))

    async def _record_end(self, name: str, *, told: bool) -> None:
        process = self.processes.pop(name, None)
        if not (process and (event := unfinished(self.session_events()).get(name))):
            return
        facts: Facts = []
        if isinstance(outcome := process.task.result(), SkillyardError):
            notes, code, last = list[str](), 1, str(outcome)
        else:
            notes, facts = await self.commands.conclude(process.command, outcome)
            code, last = outcome.exit_code, f"Exit code {outcome.exit_code}."
        how = " ".join([*notes, f"Stopped, as {process.stopped}." if process.stopped else last])
        output = self._new_output(process)
        ended = ProcessEnded(name, how, None if process.stopped else code, output, told)
        await self._journal_of(event).append(*facts, ended)

    def _journal_of(self, start: Event) -> Journal:
        """Return the journal of the agent step that started a command, to tell it of the end."""
        is_ours = start.run_id == self.journal.run_id
        return self.journal.at(start.step) if start.step and is_ours else self.journal

    def _new_output(self, process: Process, *notes: str) -> str:
        redactor, is_last = self.journal.redactor, process.task.done()
        stdout = process.stdout.take(redactor, is_last=is_last)
        return self.commands.describe(stdout, process.stderr.take(redactor, is_last=is_last), notes)

    def _running(self) -> list[str]:
        return [name for name, each in self.processes.items() if not each.task.done()]

    def _require_room(self) -> None:
        if len(running := self._running()) >= (limits := self.commands.limits).background_commands:
            error = limits.exceeded("background_commands", "The number of background commands")
            raise bad_input("too_many_processes", error.message, f"Stop one of {some_of(running)}.")


def unfinished(events: Iterable[Event]) -> dict[str, Event]:
    """Return, by id, the start of each background command that has no recorded end."""
    starts = {}
    for event in events:
        match event.data:
            case ProcessStarted(process_id=name):
                starts[name] = event
            case ProcessEnded(process_id=name):
                starts.pop(name, None)
    return starts
