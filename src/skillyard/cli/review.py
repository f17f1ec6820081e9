"""`skillyard review`, and how a skill's needs and findings are shown wherever they are."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, get_args

import click

from skillyard.cli import options, terminal
from skillyard.core.mcp import Server
from skillyard.core.needs import Kind, ReviewedNeed, State
from skillyard.core.text import counted, shorten
from skillyard.skills.authoring.invisible import made_visible

if TYPE_CHECKING:
    from skillyard.admin.review import SkillReview

Write = Callable[..., None]
"""`terminal.out` or `terminal.note`."""

_COLOURS: dict[State, str] = {
    "missing": "red",
    "needs_approval": "yellow",
    "automatic": "green",
    "present": "green",
}
_WIDEST_COLUMN = 40
_MOST_ROWS = 20  # of findings, and of unread files, so that they cannot push the needs out of sight


@click.command()
@options.argument("source", metavar="SOURCE|NAME", completes="skill or path")
@options.many("--skill", "skills", metavar="NAME", help="Review only this skill of the source.")
@options.SKILLS
@options.JSON
def review(source: str, skills: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Show what a skill needs, and any risks found in it.

    Give a skill's name, or any SOURCE that `add` takes. Nothing is run or installed.
    """
    report = options.open_yard(**given).skills.review(source, skills=skills)
    if as_json:
        terminal.out_json({"skills": report.skills})
    else:
        for number, skill in enumerate(report.skills):
            terminal.out("\n" * bool(number) + skill.name, end="  ", bold=True)
            terminal.out(f"{skill.digest[:19]}, {_summary(skill)}", dim=True)
            show_review(skill, terminal.out)
            if command := report.trust_commands.get(skill.name):
                terminal.out("\n  To grant what it asks for: ", end="")
                terminal.out(_one_line(command), bold=True)
    terminal.warn(*report.warnings)


def show_review(skill: "SkillReview", write: Write = terminal.note) -> None:
    """Write a skill's needs, its findings, and what could not be read."""
    show_needs(skill.needs, write)
    if skill.needs and (skill.findings or skill.unreadable):
        write()
    for finding in skill.findings[:_MOST_ROWS]:
        write("  finding  ", end="", fg="red", bold=True)
        write(_one_line(f"{finding.file}:{finding.line}: {finding.message}"))
    for each in skill.unreadable[:_MOST_ROWS]:
        write("  unread   ", end="", fg="yellow", bold=True)
        write(_one_line(f"{each.file}: {shorten(each.reason, 200)}"))
    if more := len(skill.findings[_MOST_ROWS:]) + len(skill.unreadable[_MOST_ROWS:]):
        write(f"  and {more:,} more, which `skillyard review --json` lists", bold=True)


def show_needs(needs: Sequence[ReviewedNeed], write: Write = terminal.note) -> None:
    """Write a row for each need, grouped by kind. In a group, those that are not met come first."""
    from skillyard.admin.need_state import remedy_for

    width = min(max((len(need.value) for need in needs), default=0), _WIDEST_COLUMN)
    for kind in get_args(Kind):
        group = [need for need in needs if need.kind == kind]
        group.sort(key=lambda need: list(_COLOURS).index(need.state))
        for row, need in enumerate(group):
            write(f"  {'' if row else kind:9}", end="", bold=True)
            write(f"{_one_line(need.value):{width}}  ", end="")
            write(f"{need.state.replace('_', ' '):16}", end="", fg=_COLOURS[need.state])
            place = f"{need.file}:{need.line}" if need.file else "refused in a run"
            write(_one_line(place), dim=True)
            for line in reach_of(need.server) if need.server else ():
                write(f"{'':13}{line}")
            if remedy := remedy_for(need):
                write(f"{'':13}{_one_line(remedy)}", dim=True)


def reach_of(server: Server) -> Iterator[str]:
    """Say what a skill's MCP server would reach or run, and which variables it would be sent."""
    yield _one_line(f"{'reaches' if server.url else 'runs'} {server.target}")
    if server.variables:
        yield f"is sent {', '.join(server.variables)}"


def _summary(skill: "SkillReview") -> str:
    return f"{counted(len(skill.needs), 'need')}, {counted(len(skill.findings), 'finding')}"


def _one_line(text: str) -> str:
    """Keep a skill's text from starting a row of its own, or hiding a part of itself."""
    return " ".join(made_visible(text).split())
