"""The journal, through which a run appends its events and does each effect at most once."""

import hashlib
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar, cast

import msgspec

from skillyard.core.aio import uncancellable
from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import NotStarted, SkillyardError
from skillyard.core.events import (
    TYPE_NAMES,
    VERSION,
    Action,
    Answered,
    Event,
    ModelCall,
    Prepared,
    Result,
    RunChanged,
    RunResumed,
    RunStarted,
    ScheduleFired,
    Settled,
    TextDelta,
    Warned,
    delegated_by,
)
from skillyard.core.fs.faults import StorageFault
from skillyard.core.messages import ToolCall
from skillyard.core.redaction import MARK, Redactor
from skillyard.core.results import Wait
from skillyard.core.scope import Scope
from skillyard.core.states import started_of
from skillyard.core.text import shorten
from skillyard.storage.append import Lease

T = TypeVar("T")
R = TypeVar("R", bound=Result)
Facts = Sequence[msgspec.Struct]

_begin: ContextVar[Callable[[], Awaitable[str]]] = ContextVar("begin")


async def begin_effect() -> str:
    """Record that the effect under way is about to act, if that is not yet done. Return its key."""
    return await _begin.get()()


def idempotency_key(run_id: str, key: str) -> str:
    """Return a key by which another system can tell a repeat of this effect from a new one."""
    return hashlib.sha256(f"{run_id} {key}".encode()).hexdigest()[:32]


class OutcomeUnknown(SkillyardError):
    """An effect was prepared and never settled, and doing it again could do it twice."""

    def __init__(self, key: str, action: Action) -> None:
        super().__init__(
            "effect_outcome_unknown",
            "The run was interrupted during this call, so its outcome is unknown:"
            " it may have taken effect wholly, partly or not at all.",
            "Check what happened before doing it again.",
        )
        what = f"{action.name} {action.arguments}" if isinstance(action, ToolCall) else action.model
        self.warning = f"The outcome of step {key} is unknown: {shorten(what, 200)}"

    def after(self, printed: str) -> str:
        """Return the text for the model: what the command had `printed`, and then this error."""
        return f"{printed}\n[{self}]" if printed else str(self)


class Journal:
    """A run's events so far, and the only way to add to them. It redacts every secret."""

    def __init__(
        self,
        lease: Lease,
        run_id: str,
        events: Sequence[Event] = (),
        redactor: Redactor | None = None,
    ) -> None:
        self.run_id = run_id
        self.session_id = lease.session_id
        self.scope = Scope.from_key(lease.scope)
        self.lease, self.blobs, self.lost = lease, lease.blobs, lease.lost
        self.redactor = redactor or Redactor({})
        self.events: list[Event] = []
        self.answers: dict[str, Answered | None] = {}
        """The answer, if any, to each request that was opened."""
        self.fired: ScheduleFired | None = None
        """Set in the whole run's journal, if a schedule started the run."""
        self.step: str | None = None
        self.before_append: Callable[[str | None, msgspec.Struct], None] = lambda step, fact: None
        """Sees each fact of the run and of its steps first. It may raise, to refuse the append."""
        self.before_write: Callable[[], Awaitable[None]] | None = None
        """Is called before each unrepeatable effect, since that may write files. It may raise."""
        self.whole = self
        """The whole run's journal, also in a step."""
        self._steps: dict[str, Journal] = {}
        self._watchers: list[Callable[[Event], None]] = []
        self._prepared: dict[str, Prepared] = {}
        self._settled: dict[str, Result] = {}
        self._warned: set[str] = set()
        self._fault: StorageFault | None = None
        self._started: RunStarted | None = None
        self._held_text = ""
        self._opened = time.monotonic()
        for event in events:
            self._take(event)

    @property
    def started(self) -> RunStarted:
        """The run's `RunStarted`, with later changes applied and redacted secrets restored."""
        whole = self.whole
        whole._started = whole._started or self._restored(started_of(whole.events))
        return whole._started

    def at(self, step: str) -> "Journal":
        """Return the view of this run that a workflow's agent step, or a subagent, has."""
        if step not in self._steps:
            self._steps[step] = _StepJournal(self.whole, step)
        return self._steps[step]

    def key(self, position: object) -> str:
        return f"{self.step}/{position}" if self.step else str(position)

    def idempotency_key(self, key: str) -> str:
        return idempotency_key(self.run_id, key)

    def watch(self, watcher: Callable[[Event], None] | None) -> None:
        """Pass each event from now on to `watcher`; a stored one, only once it is committed."""
        if watcher:
            self._watchers.append(watcher)

    def announce(self, data: msgspec.Struct) -> None:
        """Send the watchers an event that is not stored, such as a piece of streamed text."""
        if isinstance(data, TextDelta):  # a value may come in several pieces
            ready, self._held_text = self.redactor.split(self._held_text + data.text)
            if not ready:
                return
            data = TextDelta(ready)
        self._tell(data)

    def _tell(self, data: msgspec.Struct) -> None:
        kind, data = TYPE_NAMES[type(data)], self.redactor.fact(data)
        event = Event(VERSION, self.run_id, None, iso(now_ms()), kind, data, self.step)
        for watcher in self.whole._watchers:
            watcher(event)

    async def append(self, *facts: msgspec.Struct, durable: bool = False) -> None:
        """Store all of `facts`, or none."""
        for fact in facts:
            self.whole.before_append(self.step, fact)
        redacted = [self.redactor.fact(fact) for fact in facts]
        await uncancellable(self.whole._append(redacted, self.step, durable))

    async def warn(self, text: str) -> None:
        """Record a warning for the user, unless the run has had the same one."""
        if text not in self._warned:
            await self.append(Warned(text))

    async def effect(
        self,
        key: str,
        action: Action,
        act: Callable[[], Awaitable[tuple[R, Facts]]],
        *,
        repeatable: bool,
        begins_itself: bool = False,
    ) -> R:
        """Do `act` once for `key`, however often the run is resumed.

        The facts that it returns are committed together with its result. Raises `OutcomeUnknown`
        when an earlier attempt may have acted and cannot be repeated.

        With `begins_itself`, `act` calls `begin_effect` just before it acts. Until then it may
        wait, fail or be killed, and leave no doubt.
        """
        if recorded := self._recorded(key, action):
            return cast(R, recorded)

        async def begin() -> str:
            if key not in self._prepared or _has_new_model(self._prepared[key].action, action):
                await self._check_marks(action, repeatable)
                if self.whole.before_write and not repeatable:
                    await self.whole.before_write()
                prepared = Prepared(key, action, repeatable, clock=self._clock())
                await self.append(prepared, durable=not repeatable)
            return key

        if not begins_itself:
            await begin()
        token = _begin.set(begin)
        try:
            result, facts = await act()
        except NotStarted:  # it leaves no doubt to warn of
            if key in self._prepared:
                self._prepared[key] = Prepared(key, action, repeatable=True)
            raise
        finally:
            _begin.reset(token)
        return await self.settle(key, result, [*self._unprepared(key, action), *facts])

    async def skip(self, key: str, action: Action, result: R) -> R:
        """Record a result for `key` without acting. It is one append, so a resume never acts."""
        if recorded := self._recorded(key, action):
            return cast(R, recorded)
        return await self.settle(key, result, self._unprepared(key, action))

    async def settle(self, key: str, result: R, facts: Facts = ()) -> R:
        """Record an effect's result, together with `facts`."""
        if held := self._held_text:
            self._held_text = ""
            self._tell(TextDelta(held))
        await self.append(*facts, Settled(key, result, clock=self._clock()))
        return cast(R, self._restored(self._settled[key]))

    def has_begun(self, key: str) -> bool:
        return key in self._prepared

    def doubts(self) -> list[str]:
        """Return a warning for each effect that may or may not have happened."""
        steps = (step for step in self._prepared.values() if step.key not in self._settled)
        return [OutcomeUnknown(s.key, s.action).warning for s in steps if not s.repeatable]

    def _clock(self) -> float:
        return round(time.monotonic() - self._opened, 3)

    def _restored(self, stored: T) -> T:
        """Put secrets' values back. A changed secret fails only the call that uses it."""
        with suppress(SkillyardError):
            return self.redactor.restored(stored)
        return stored

    async def _check_marks(self, action: Action, repeatable: bool) -> None:
        """Refuse a call that could not be restored, and warn of one that writes redacted text."""
        call = self.redactor.restored(action)
        if isinstance(call, ToolCall) and not repeatable and (mark := MARK.search(call.arguments)):
            await self.warn(
                f"A call of {call.name} held the text {mark[0]}, and not the secret's value."
                " Check what it wrote."
            )

    def _unprepared(self, key: str, action: Action) -> Facts:
        """Return the `Prepared` that an effect lacks if it is settled without having acted."""
        return [] if key in self._prepared else [Prepared(key, action, repeatable=True)]

    def _recorded(self, key: str, action: Action) -> Result | None:
        """Return the effect's result if it has settled. Raises if it may not be done again."""
        earlier = self._prepared.get(key)
        redact = self.redactor.fact
        expected = earlier.action if earlier and earlier.is_compared else None
        if expected and redact(_any_model(expected)) != redact(_any_model(action)):
            raise StorageFault(
                "replay_mismatch",
                f"Step {key} of {self.run_id} differs from what the ledger recorded.",
                "Cancel the run, and start a new one.",
            )
        if earlier and key not in self._settled and not earlier.repeatable:
            raise OutcomeUnknown(key, action)
        return self._restored(self._settled.get(key))

    async def _append(self, facts: Facts, step: str | None, durable: bool) -> None:
        if self._fault:  # the append that failed may have been committed, unknown to `events`
            raise self._fault
        at = now_ms()
        try:
            first = await self.lease.insert(self.run_id, facts, at, step, durable=durable)
        except StorageFault as fault:
            self._fault = fault
            raise
        for seq, fact in enumerate(facts, first):
            kind = TYPE_NAMES[type(fact)]
            self._take(Event(VERSION, self.run_id, seq, iso(at), kind, fact, step))

    def _take(self, event: Event) -> None:
        readers = [self, self.at(event.step)] if event.step else [self]
        if parent := (delegated_by(event.step) or "").rpartition("/")[0]:
            readers.append(self.at(parent))
        if isinstance(event.data, RunResumed):
            readers += self._steps.values()
        for reader in readers:
            reader.events.append(event)
        match event.data:
            case Prepared(key=key):
                self._prepared[key] = event.data
            case Settled(key=key, result=result):
                self._settled[key] = result
            case Wait(request_id=request_id):
                self.answers[request_id] = None
            case Answered(request_id=request_id):
                self.answers[request_id] = event.data
            case Warned(text=text):
                self._warned.add(text)
            case ScheduleFired():
                self.fired = event.data
            case RunChanged():
                self._started = None
        for watcher in (watcher for reader in readers for watcher in reader._watchers):
            watcher(event)


def _any_model(action: Action) -> Action:
    """Leave out a model's name: a run may be resumed with another one."""
    return ModelCall("", action.asked) if isinstance(action, ModelCall) else action


def _has_new_model(earlier: Action, action: Action) -> bool:
    return isinstance(action, ModelCall) and action != earlier


class _StepJournal(Journal):
    """One step's view: its events, its subagents' and the run's resumes, and all effects."""

    def __init__(self, whole: Journal, step: str) -> None:
        super().__init__(whole.lease, whole.run_id, redactor=whole.redactor)
        self.step, self.whole, self._steps, self._opened = step, whole, whole._steps, whole._opened
        self.answers, self._warned = whole.answers, whole._warned
        self._prepared, self._settled = whole._prepared, whole._settled
