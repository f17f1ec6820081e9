"""The commands that look at skills."""

from typing import Any

import click

from skillyard.cli import options, terminal
from skillyard.core.text import counted, some_of


@click.command("list")
@options.SKILLS
@options.JSON
def list_skills(as_json: bool, **given: Any) -> None:
    """List the skills that a run can use."""
    listing = options.open_yard(given).skills.list()
    if as_json:
        return terminal.out_json(listing)
    marks = {each.path: "[modified] " for each in listing.problems if each.code == "skill_modified"}
    terminal.table([(s.name, marks.get(s.path, "") + s.description) for s in listing.skills])
    if not listing.skills:
        terminal.note("No skills. A skill is a folder with a SKILL.md.")
    for problem in listing.problems:
        terminal.warn(f"skipped {terminal.nearby(problem.path)}: {problem.message}")
    if warned := [skill.name for skill in listing.skills if skill.warnings]:
        terminal.note(
            f"{counted(len(warned), 'skill')} loaded with warnings ({some_of(warned, 3)})."
            " `skillyard show NAME` has them.",
            dim=True,
        )
    return None


@click.command()
@click.argument("query", nargs=-1, required=True)
@options.limit(10)
@options.SKILLS
@options.JSON
def search(query: tuple[str, ...], limit: int, as_json: bool, **given: Any) -> None:
    """Find the skills that fit a task, best first."""
    results = options.open_yard(given).skills.search(" ".join(query), limit=limit)
    if as_json:
        terminal.out_json({"results": results})
    elif results:
        terminal.table([(result.name, result.description) for result in results])
    else:
        terminal.note("No skill matches. Try other words; `skillyard list` shows them all.")


@click.command()
@click.argument("name", shell_complete=options.completing("skill"))
@options.SKILLS
@options.JSON
def show(name: str, as_json: bool, **given: Any) -> None:
    """Show a skill: its digest, files and instructions."""
    skill = options.open_yard(given).skills.show(name)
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
    for warning in skill.warnings:
        terminal.warn(warning)
    return None
