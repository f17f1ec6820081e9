"""The records of a bot's export, one on each line. They are public: change one only by adding."""

from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta

from skillyard.core.events import Plan
from skillyard.core.metadata import Metadata
from skillyard.core.results import UNFINISHED, Role
from skillyard.core.schedule_health import Health, Pause

FORMAT, VERSION = "skillyard.bot", 1
LAST_TIME = 250 * 10**12
"""In milliseconds, a little before the last time that `datetime` can hold."""
PATH_BYTES = 2048  # the system must still accept it with the home's path before it
NO_DATA = msgspec.Raw()

Time = Annotated[int, Meta(ge=0, le=LAST_TIME)]
Number = Annotated[int, Meta(ge=0, lt=1 << 62)]
Mode = Annotated[int, Meta(ge=0, le=0o777)]
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
# These name folders and locks. The prefix keeps each kind from taking another's lock.
SessionId = Annotated[str, Meta(pattern=r"^ses_[0-9a-z_-]{1,80}\Z")]
RunId = Annotated[str, Meta(pattern=r"^run_[0-9a-z_-]{1,80}\Z")]
MessageId = Annotated[str, Meta(pattern=r"^msg_[0-9a-z_-]{1,80}\Z")]


class Line(msgspec.Struct, frozen=True, tag_field="type", omit_defaults=True):
    pass


class Header(Line, frozen=True, tag="header"):
    format: str
    version: int
    bot: str


class BotManifest(Line, frozen=True, tag="manifest"):
    data: bytes


class Memory(Line, frozen=True, tag="memory"):
    key: str
    text: str
    saved_at: Time
    metadata: Metadata = {}


class Session(Line, frozen=True, tag="session"):
    id: SessionId
    created_at: Time
    title: str = ""
    metadata: Metadata = {}


class Message(Line, frozen=True, tag="message"):
    id: MessageId
    session: SessionId
    role: Role
    text: str
    created_at: Time
    metadata: Metadata = {}


class Run(Line, frozen=True, tag="run"):
    """`events` counts the events that follow. `webhook` is the outcome of posting its result."""

    id: RunId
    session: SessionId
    kind: str
    title: str
    project: str
    status: Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]
    events: Annotated[int, Meta(ge=1, lt=1 << 62)]
    created_at: Time
    updated_at: Time
    webhook: str | None = None
    chat_key: Annotated[str, Meta(pattern=r"^[0-9a-f]{1,64}\Z")] | None = None
    metadata: Metadata = {}

    @property
    def is_unfinished(self) -> bool:
        return self.status in UNFINISHED


class Event(Line, frozen=True, tag="event"):
    """A large one has its `data` in a `blob`."""

    seq: Number
    at: Time
    v: Annotated[int, Meta(ge=1)]
    event: str
    step: str | None = None
    data: msgspec.Raw = NO_DATA
    blob: Sha256 | None = None


class Schedule(Line, frozen=True, tag="schedule"):
    id: str
    plan: Plan
    next_at: Time | None
    paused: Pause = ""
    last_run: RunId | None = None
    skipped: Number = 0
    health: Health = Health()


class Chunk(Line, frozen=True, tag="chunk"):
    """Part of the contents of the next `Blob` or `File`."""

    data: bytes


class Blob(Line, frozen=True, tag="blob"):
    sha256: Sha256


class Folder(Line, frozen=True, tag="folder"):
    """Paths and targets are percent-encoded, since a file's name need not be text."""

    path: str
    mode: Mode


class File(Line, frozen=True, tag="file"):
    path: str
    mode: Mode
    modified_at: Time
    sha256: Sha256


class Link(Line, frozen=True, tag="link"):
    path: str
    target: str


class End(Line, frozen=True, tag="end"):
    counts: dict[str, int]
    """How many records of each type came before it."""


Row: TypeAlias = BotManifest | Memory | Session | Message | Run | Event | Schedule
"""The records that go into the database."""
Record: TypeAlias = Header | Row | Chunk | Blob | Folder | File | Link | End


def type_of(record: Record) -> str:
    return str(record.__struct_config__.tag)
