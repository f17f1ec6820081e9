"""The commands that find and read skills, and those that help to write one."""

import shlex
from typing import TYPE_CHECKING, Any

import click

from skillyard.cli import options, terminal
from skillyard.core.limits import format_size
from skillyard.core.text import counted, some_of

if TYPE_CHECKING:
    from skillyard.skills.authoring.check import Finding


@click.command("list")
@options.bot("List the skills that this bot can use.")
@options.SKILLS
@options.JSON
def list_skills(bot: str | None, as_json: bool, **given: Any) -> None:
    """List the skills that a run can use."""
    listing = options.open_yard(**given).skills.list(bot=bot)
    if as_json:
        return terminal.out_json(listing)
    marks = {each.path: "[modified] " for each in listing.problems if each.code == "skill_modified"}
    marks |= {each.path: "[own] " for each in listing.skills if each.own}
    terminal.table([(s.name, marks.get(s.path, "") + s.description) for s in listing.skills])
    if not listing.skills:
        terminal.note("No skills. A skill is a folder with a SKILL.md.")
    for problem in listing.problems:
        terminal.warn(f"skipped {terminal.nearby(problem.path)}: {problem.message}")
    if warned := [skill.name for skill in listing.skills if skill.warnings]:
        command = f"skillyard show NAME --bot {bot}" if bot else "skillyard show NAME"
        terminal.note(
            f"{counted(len(warned), 'skill')} loaded with warnings ({some_of(warned, 3)})."
            f" `{command}` has them.",
            dim=True,
        )
    return None


@click.command()
@click.argument("query", nargs=-1, required=True)
@options.limit(10)
@options.bot("Search the skills that this bot can use.")
@options.SKILLS
@options.JSON
def search(
    query: tuple[str, ...], limit: int, bot: str | None, as_json: bool, **given: Any
) -> None:
    """Find the skills that fit a task, best first."""
    results = options.open_yard(**given).skills.search(" ".join(query), limit=limit, bot=bot)
    if as_json:
        terminal.out_json({"results": results})
    elif results:
        terminal.table([(result.name, result.description) for result in results])
    else:
        terminal.note("No skill matches. Try other words; `skillyard list` shows them all.")


@click.command()
@options.argument("name", completes="skill")
@options.bot("Look among the skills that this bot can use.")
@options.SKILLS
@options.JSON
def show(name: str, bot: str | None, as_json: bool, **given: Any) -> None:
    """Show a skill: its digest, files and instructions."""
    skill = options.open_yard(**given).skills.show(name, bot=bot)
    if as_json:
        return terminal.out_json(skill)
    terminal.out(skill.name, bold=True)
    terminal.out(skill.description + "\n")
    facts = {
        "path": terminal.nearby(skill.path),
        "digest": skill.digest,
        "files": some_of(skill.files, 30),
        "needs": skill.compatibility,
        "wants": ", ".join(skill.allowed_tools),
        "loaded": "" if skill.offered else "only by --skill",
    }
    for label, text in facts.items():
        if text:
            terminal.out(f"{label:8}", end="", dim=True)
            terminal.out(text)
    terminal.out("\n" + skill.instructions)
    terminal.warn(*skill.warnings)
    return None


@click.command()
@options.argument(
    "paths",
    metavar="PATH...",
    nargs=-1,
    required=True,
    type=click.Path(),
    completes="skill or path",
)
@click.option("--strict", is_flag=True, help="Make it an error to break the specification.")
@options.SKILLS
@options.JSON
def check(paths: tuple[str, ...], strict: bool, as_json: bool, **given: Any) -> int:
    """Find mistakes in skills, and say how to fix them.

    A PATH is a skill's folder, its SKILL.md, a folder of skills, or a skill's name.
    """
    report = options.open_yard(**given).skills.check(*paths, strict=strict)
    if as_json:
        terminal.out_json(report)
    else:
        for finding in report.findings:
            _print_finding(finding)
        totals = f"{counted(report.errors, 'error')}, {counted(report.warnings, 'warning')}"
        terminal.out(f"Checked {counted(len(report.skills), 'skill')}: {totals}.")
    return 1 if report.errors else 0


def _print_finding(finding: "Finding") -> None:
    colour = "red" if finding.severity == "error" else "yellow"
    terminal.out(f"{terminal.nearby(finding.file)}:{finding.line}: ", end="", bold=True)
    terminal.out(f"{finding.severity}: ", end="", fg=colour)
    terminal.out(f"{finding.message} [{finding.code}]")
    terminal.out(f"  fix: {finding.fix}", dim=True)


@click.command()
@click.argument("name")
@options.path(
    "--dir", "DIR", "Make the skill's folder in this one. [default: .agents/skills in the project]"
)
@options.JSON
def init(name: str, dir: str | None, as_json: bool) -> None:
    """Create a new skill from a template."""
    made = options.open_yard().skills.init(name, dir)
    if as_json:
        return terminal.out_json(made)
    path = terminal.nearby(made.path)
    for file in made.files:
        terminal.out(f"{path}/{file}")
    terminal.note(f"Edit SKILL.md, then run `skillyard check --strict {shlex.quote(path)}`.")
    return None


@click.command()
@options.argument("name", completes="skill or path")
@options.path("--out", "PATH", "The zip to write, or a folder to write it in. [default: NAME.zip]")
@options.SKILLS
@options.JSON
def pack(name: str, out: str | None, as_json: bool, **given: Any) -> None:
    """Zip a skill. The same files always give the same bytes.

    NAME is a skill's name, or the path of its folder.
    """
    packed = options.open_yard(**given).skills.pack(name, out)
    if as_json:
        return terminal.out_json(packed)
    terminal.warn(*packed.warnings)
    terminal.out(terminal.nearby(packed.path))
    files = counted(len(packed.files), "file")
    terminal.note(f"{packed.name}@{packed.digest}, {files}, {format_size(packed.size)}", dim=True)
    return None
