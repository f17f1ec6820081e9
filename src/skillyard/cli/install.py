"""The commands that install skills and pin them."""

from functools import partial
from typing import Any

import click
import msgspec

from skillyard.cli import options, questions, terminal
from skillyard.core.text import counted, shorten, some_of
from skillyard.skills.install.report import InstallReport, Preview
from skillyard.skills.lock import Git, Source

_COMMON = options.group(
    click.option(
        "-g", "--global", "globally", is_flag=True, help="In the home folder, not the project."
    ),
    click.option(
        "--force", is_flag=True, help="Even if it loses edits, or a folder that is not locked."
    ),
    options.JSON,
)


@click.command()
@options.argument("source", completes="path")
@options.many("--skill", "skills", metavar="NAME", help="Only this skill. [default: all]")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@_COMMON
def add(source: str, yes: bool, as_json: bool, **given: Any) -> None:
    """Install skills, and pin them in skillyard.lock.

    SOURCE is a folder, a zip or tar.gz (a path or a URL), a git URL,
    owner/repo[/path][@skill][#ref], or a site that publishes skills. Nothing in it is run.
    """
    confirm = partial(_confirm, ask=terminal.is_interactive() and not yes)
    _show(options.open_yard().installer.add(source, confirm=confirm, **given), as_json)


@click.command()
@options.argument("name", completes="skill")
@_COMMON
def remove(name: str, as_json: bool, **given: Any) -> None:
    """Remove an installed skill."""
    _show(options.open_yard().installer.remove(name, **given), as_json)


@click.command()
@options.argument("name", required=False, completes="skill")
@click.option("--accept", is_flag=True, help="Fetch nothing: pin the skill as you edited it.")
@_COMMON
def update(name: str | None, as_json: bool, **given: Any) -> None:
    """Update installed skills, and show what changed."""
    _show(options.open_yard().installer.update(name, **given), as_json)


@click.command()
@_COMMON
def sync(as_json: bool, **given: Any) -> None:
    """Restore exactly the skills in skillyard.lock."""
    _show(options.open_yard().installer.sync(**given), as_json)


def _confirm(previews: list[Preview], *, ask: bool) -> bool:
    for skill in previews:
        terminal.note(skill.name, bold=True)
        terminal.note(f"  {shorten(skill.description, 300)}")
        scripts = f"scripts: {some_of(skill.scripts)}" if skill.scripts else "no scripts"
        terminal.note(f"  {counted(skill.file_count, 'file')}, {scripts}", dim=True)
        if skill.replaces:
            terminal.note(f"  replaces the one from {_origin(skill.replaces)}", fg="yellow")
    question = f"Install {counted(len(previews), 'skill')}?"
    return not ask or questions.confirm(question, default=True)


def _show(report: InstallReport, as_json: bool) -> None:
    if as_json:
        return terminal.out_json(report)
    for change in report.skills:
        terminal.out(f"{change.action} {change.name} ", end="", bold=change.action != "unchanged")
        terminal.out(f"({terminal.nearby(change.path)}, from {_origin(change.source)})", dim=True)
        if change.action in ("updated", "accepted"):
            files = msgspec.structs.asdict(change.difference)
            for kind, mark in (("changed", "~"), ("added", "+"), ("missing", "-")):
                for path in files[kind]:
                    terminal.out(f"  {mark} {path}")
    if not report.skills:
        terminal.note("Nothing changed.")
    terminal.warn(*report.warnings)
    return None


def _origin(source: Source) -> str:
    commit = f" at {source.commit[:12]}" if isinstance(source, Git) else ""
    return shorten(source.location + commit, 200)
