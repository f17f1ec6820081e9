"""The checks that need no model: a phrase, a pattern, a file, a script's use, and a command."""

import re
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import msgspec
from msgspec.structs import replace

from skillyard.core.bounded import abounded
from skillyard.core.cases import Command, FileExists, Pattern, Phrase, RanScript
from skillyard.core.code import started_by
from skillyard.core.errors import SkillyardError
from skillyard.core.events import CommandEnded, Input, facts_of
from skillyard.core.jobs import OneCall
from skillyard.core.limits import Limits
from skillyard.core.messages import ToolCall
from skillyard.core.settings import Settings
from skillyard.core.text import first_match, shorten, some_of
from skillyard.evals.results import CheckResult
from skillyard.evals.work import Run, Ungraded, Work
from skillyard.runtime.services import Services

_AROUND, _EVIDENCE_CHARS = 60, 2_000
_COMMAND_TRIES = 3


def folded(text: str) -> str:
    """Remove the differences of case, white space and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def check_phrase(check: Phrase, work: Work) -> CheckResult:
    is_found = folded(check.phrase) in folded(work.answer)
    evidence = f'The answer {"has" if is_found else "does not have"} "{check.phrase}".'
    return CheckResult(check.text, is_found != check.absent, evidence)


async def check_pattern(check: Pattern, work: Work, limits: Limits) -> CheckResult:
    """Search in a child process, since a pattern can take for ever."""
    what = f"Searching for {shorten(check.pattern, 80)}"
    try:
        span = await abounded(limits, what, first_match, check.pattern, work.answer)
    except SkillyardError as error:
        raise Ungraded("check_failed", error.message, "Simplify the pattern.") from None
    if span is None:
        return CheckResult(check.text, check.absent, "Nothing in the answer matches.")
    quote = shorten(work.answer[max(0, span[0] - _AROUND) : span[1] + _AROUND], 300)
    return CheckResult(check.text, not check.absent, f'The answer matches at "{quote}".')


def check_file(check: FileExists, work: Work) -> CheckResult:
    paths, glob = [each.path for each in work.made], PurePosixPath(check.path).parts
    if found := [p for p in paths if p == check.path or _fits(p.split("/"), glob)]:
        return CheckResult(check.text, not check.absent, f"It made {some_of(found)}.")
    evidence = f"It made only {some_of(paths)}." if paths else "It made no file."
    return CheckResult(check.text, check.absent, evidence)


def _fits(names: Sequence[str], glob: Sequence[str]) -> bool:
    """Match a path name by name. `**` stands for any number of them."""
    if not glob:
        return not names
    if glob[0] == "**":
        return any(_fits(names[skipped:], glob[1:]) for skipped in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], glob[0]) and _fits(names[1:], glob[1:])


def check_script(check: RanScript, work: Work) -> CheckResult:
    """Check that a command ran the script, with or without its extension, as in `python -m`."""
    script = PurePosixPath(check.script)
    for command in work.commands:
        for path in (PurePosixPath(path) for path, _ in started_by(command)):
            if script.name in (path.name, path.stem) or script.stem == path.name:
                return CheckResult(check.text, True, f"It ran: {shorten(command, 300)}")
    return CheckResult(check.text, False, f"No command ran {check.script}.")


async def check_command(
    check: Command, work: Work, case_folder: Sequence[Input], host: Services, run: Run, part: str
) -> CheckResult:
    """Run a check's command on a copy of the attempt's files. Raise if it gives no exit code."""
    arguments = msgspec.json.encode({"command": check.command}).decode()
    job, files = OneCall(ToolCall("check", "bash", arguments)), _files(check, work, case_folder)
    services = replace(host, settings=without_grants(host.settings))
    for number in range(1, _COMMAND_TRIES + 1):  # a kill cuts one short, and spoils its copy
        result = await run(f"{part}.{number}", services, job, {"files": files, "out": False})
        if error := result.error:
            raise Ungraded(error.code, error.message, error.fix)
        for ended in facts_of(await host.ledger.events(result.run_id), CommandEnded):
            passed = ended.exit_code == 0 and not ended.limit
            return CheckResult(check.text, passed, result.output[-_EVIDENCE_CHARS:])
    raise Ungraded("check_failed", f"The check's command did not run. {result.output}")


def _files(check: Command, work: Work, case_folder: Sequence[Input]) -> list[Input]:
    """Choose the files for a check's command: the attempt's, and any folder of cases it names.

    An unnamed folder of cases is left out, or `grep -r` would find the answers in it. A named one
    replaces the attempt's folder of that name, so no attempt can supply its own checker.
    """

    def top(file: Input) -> str:
        return file.path.partition("/")[0]

    folders = {top(each) for each in case_folder}
    named = {name for name in folders if re.search(rf"\b{re.escape(name)}\b", check.command)}
    own = [each for each in (*work.made, *work.given) if top(each) not in named]
    return own + [each for each in case_folder if top(each) in named]


def without_grants(settings: Settings) -> Settings:
    """Take away the network, secrets, folders, skills and `system`. Restrictions stay."""
    nothing = dict.fromkeys(("allow_hosts", "secrets", "env", "mounts", "skill_dirs"), ())
    return replace(settings, mcp_servers={}, only_skills=None, system="", **nothing)
