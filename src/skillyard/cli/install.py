"""The commands that install skills and pin them."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, Literal

import click
import msgspec

from skillyard.cli import options, questions, terminal
from skillyard.cli.changes import colour_diff
from skillyard.cli.progress import Bar
from skillyard.cli.review import Write, show_review
from skillyard.core.errors import bad_input
from skillyard.core.text import counted, shorten, some_of
from skillyard.skills.authoring.invisible import made_visible
from skillyard.skills.install.report import Change, CheckReport, InstallReport
from skillyard.skills.lock import LOCK_NAME, Git, Source

_ASKING = options.group(
    click.option("-y", "--yes", is_flag=True, help="Do not ask first. Nothing is trusted."),
    click.option("--dry-run", is_flag=True, help="Only show what would change."),
)
_COMMON = options.group(
    click.option(
        "-g", "--global", "globally", is_flag=True, help="Use the home folder, not the project."
    ),
    click.option(
        "--force", is_flag=True, help="Allow the loss of local edits, or of an unpinned folder."
    ),
    options.JSON,
)


@click.command()
@options.argument("source", completes="path")
@options.many("--skill", "skills", metavar="NAME", help="Install only this skill. [default: all]")
@options.many(
    "--agent-plugin", "agent_plugins", metavar="NAME", help="Install only this marketplace plugin."
)
@_ASKING
@_COMMON
def add(source: str, **given: Any) -> None:
    """Install skills, and pin them in skillyard.lock.

    SOURCE is a folder, a zip or tar.gz (a path or a URL), a git URL,
    owner/repo[/path][@skill][#ref], or a site that publishes skills. It may be a Claude Code or
    Codex plugin, or a marketplace of them. Nothing in it is run.
    """
    _install(partial(options.open_yard().installer.add, source), "Install", **given)


@click.command()
@options.argument("name", completes="skill")
@_COMMON
def remove(name: str, as_json: bool, **given: Any) -> None:
    """Remove an installed skill."""
    _show(options.open_yard().installer.remove(name, **given), as_json)


@click.command()
@options.argument("name", required=False, completes="skill")
@click.option("--accept", is_flag=True, help="Fetch nothing, and pin the skill as edited here.")
@_ASKING
@_COMMON
def update(name: str | None, **given: Any) -> None:
    """Show what has changed in installed skills, and update them."""
    _install(partial(options.open_yard().installer.update, name), "Update", **given)


@click.command()
@click.option("--check", is_flag=True, help="Only compare, and exit 1 if a skill differs.")
@_COMMON
def sync(check: bool, as_json: bool, globally: bool, force: bool) -> int:
    """Restore exactly the skills in skillyard.lock."""
    installer = options.open_yard().installer
    if not check:
        _show(installer.sync(globally=globally, force=force), as_json)
        return 0
    if force:
        raise bad_input("usage", "--check does not go with --force.", "Give one of them.")
    report = installer.check(globally=globally)
    _show_check(report, as_json)
    return 0 if report.ok else 1


def _install(
    method: Callable[..., InstallReport], verb: str, *, yes: bool, as_json: bool, **given: Any
) -> None:
    ask = terminal.is_interactive() and not (yes or given["dry_run"])
    # What a dry run shows is its result.
    write = terminal.out if given["dry_run"] and not as_json else terminal.note
    confirm = partial(_confirm, verb=verb, write=write, ask=ask)
    with closing(Bar()) as bar:
        report = method(confirm=confirm, on_progress=bar.show, **given)
    _show(report, as_json)


def _confirm(
    changes: list[Change], *, verb: str, write: Write, ask: bool
) -> bool | Literal["trust"]:
    """Show the changes, and ask one question about making them and trusting the skills."""
    shown = [change for change in changes if verb == "Install" or change.action != "unchanged"]
    for change in shown:
        _preview(change, write)
        if len(shown) > 1:
            write()
    if not (ask and shown):
        return True
    if flagged := [change.name for change in shown if change.findings]:
        write(f"See the findings above, in {some_of(flagged)}.", fg="red")
    question = f"{verb} {counted(len(shown), 'skill')}"
    if not (wanting := [change for change in shown if change.asks_trust]):
        return questions.confirm(f"{question}?", default=not flagged)
    write("Trust gives:", bold=True)
    for change in wanting:
        write(f"  {change.name}: {', '.join(change.asks_trust)}", fg="yellow")
    write(f"To {verb.lower()} without trusting, answer no and give -y.", dim=True)
    return questions.confirm(f"{question}, and give this trust?") and "trust"


def _preview(skill: Change, write: Write) -> None:
    from skillyard.admin.review import SkillReview  # `--help` does without it

    write(skill.name, bold=True)
    write(f"  {shorten(made_visible(skill.description), 300)}")
    scripts = f"scripts: {some_of(skill.scripts, 5)}" if skill.scripts else "no scripts"
    write(f"  {counted(skill.file_count, 'file')}, {scripts}", dim=True)
    if skill.diff:
        colour_diff(skill.diff, write, "  ")
    review = SkillReview(skill.name, skill.digest, skill.needs, skill.findings, skill.unreadable)
    show_review(review, write)
    for need in skill.needs_added:
        write(f"  now asks for {need}", fg="yellow")
    for need in skill.needs_removed:
        write(f"  no longer asks for {need}")
    if skill.replaces and skill.replaces != skill.source:
        write(f"  replaces the one from {_origin(skill.replaces)}", fg="yellow")
    if skill.loses_trust:
        write("  loses the trust that you gave it", fg="yellow")


def _show_check(report: CheckReport, as_json: bool) -> None:
    if as_json:
        return terminal.out_json(report)
    for each in report.differences:
        terminal.out(f"{each.name}: {each.message}")
    for fix in dict.fromkeys(each.fix for each in report.differences):
        terminal.note(fix)
    if report.ok:
        terminal.out(f"The skills match {LOCK_NAME}.")
    return None


def _show(report: InstallReport, as_json: bool) -> None:
    if as_json:
        return terminal.out_json(report)
    for change in report.skills:
        changed = change.action != "unchanged"
        action = f"would be {change.action}:" if report.dry_run and changed else change.action
        terminal.out(f"{action} {change.name} ", end="", bold=changed)
        terminal.out(f"({terminal.nearby(change.path)}, from {_origin(change.source)})", dim=True)
        if change.action in ("updated", "accepted"):
            files = msgspec.structs.asdict(change.difference)
            for kind, mark in (("changed", "~"), ("added", "+"), ("missing", "-")):
                for path in files[kind]:
                    terminal.out(f"  {mark} {path}")
        if change.trusted_with:
            terminal.out(f"  trusted with {', '.join(change.trusted_with)}")
    if not report.skills:
        terminal.note("Nothing changed.")
    _show_offered(report)
    terminal.warn(*report.warnings)
    if report.trust_command and not report.dry_run:
        terminal.out(f"Not trusted yet. To grant what is asked for: {report.trust_command}")
    return None


def _show_offered(report: InstallReport) -> None:
    """List a marketplace's plugins: in full after a dry run, and else in one line."""
    if not (offered := report.agent_plugins):
        return
    terminal.note(f"The marketplace lists {counted(len(offered), 'plugin')}:", bold=True)
    if report.dry_run:
        for each in offered:
            terminal.out(f"  {made_visible(each.name)}  ", end="", bold=True)
            terminal.out(shorten(made_visible(each.description), 100), dim=True)
    else:
        terminal.note(f"  {made_visible(some_of([each.name for each in offered]))}")
    terminal.note(
        "--agent-plugin NAME takes just one, even from another repository."
        + ("" if report.dry_run else " --dry-run describes them all."),
        dim=True,
    )


def _origin(source: Source) -> str:
    commit = f" at {source.commit[:12]}" if isinstance(source, Git) else ""
    return shorten(source.location + commit, 200)
