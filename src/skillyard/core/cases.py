"""An eval's cases and their checks, whichever format they were read from."""

from typing import TypeAlias

import msgspec


class _Check(msgspec.Struct, frozen=True, tag_field="type"):
    text: str
    """What must hold, as a report shows it."""


class Judged(_Check, frozen=True, tag="judged"):
    """A judge decides whether `text` holds."""


class Phrase(_Check, frozen=True, tag="contains_phrase"):
    """The answer has the phrase, in upper or lower case."""

    phrase: str
    absent: bool = False
    """Pass only if it is not found."""


class Pattern(_Check, frozen=True, tag="contains_pattern"):
    """A search of the answer finds the regular expression, which is known to compile."""

    pattern: str
    absent: bool = False


class FileExists(_Check, frozen=True, tag="file_exists"):
    """The attempt made a file at `path`, which is relative and may be a glob."""

    path: str
    absent: bool = False


class Command(_Check, frozen=True, tag="command"):
    """The command exits 0, in the sandbox, on the attempt's files."""

    command: str


class RanScript(_Check, frozen=True, tag="ran_script"):
    """A command of the attempt's ran a script of this name, in any folder."""

    script: str


Check: TypeAlias = Judged | Phrase | Pattern | FileExists | Command | RanScript


class Case(msgspec.Struct, frozen=True):
    """One prompt, with checks, or `should_trigger`, or both."""

    id: str
    prompt: str
    checks: tuple[Check, ...] = ()
    """Empty if the case is only about triggering."""
    expected_output: str = ""
    """Context for the judge. A case that had no other check has a `Judged` one made of it."""
    files: dict[str, str] = {}
    """The absolute path of each input file, by its relative path among the attempt's inputs."""
    should_trigger: bool | None = None
    """Whether the prompt should load the skill. None if the case does not say."""
    acceptable_skills: tuple[str, ...] = ()
    """Other skills that it is as right to load."""
    model_written: bool = False


class CaseSet(msgspec.Struct, frozen=True):
    cases: tuple[Case, ...]
    warnings: tuple[str, ...] = ()
    """What the files ask for that is not done as written, each with its file and line."""
