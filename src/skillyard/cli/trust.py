"""`skillyard trust`, and the question that a run asks on a terminal."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from skillyard.api.yard import Skillyard
from skillyard.cli import options, questions, terminal
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.needs import Need
from skillyard.core.settings import GRANT_FLAGS
from skillyard.core.text import counted
from skillyard.core.trust import Trust
from skillyard.tools.trust import AskTrust
from skillyard.tools.trust_request import TrustRequest, trust_command


@click.command()
@options.argument("names", nargs=-1, metavar="[NAME]...", completes="skill")
@click.option("--all", "every", is_flag=True, help="Trust every skill that asks for something.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option("--revoke", is_flag=True, help="Take the trust away.")
@options.many("--allow-host", "allow_hosts", metavar="HOST", help="Let it reach this host too.")
@options.many("--secret", "secrets", metavar="NAME", help="Give it this secret too.")
@options.many("--env", metavar="NAME[=VALUE]", help="Give it this variable.")
@options.many("--with", "packages", metavar="PACKAGE", help="Give its commands this package.")
@click.option("--editing", is_flag=True, help="Keep the trust while you edit the skill's files.")
@options.SKILLS
@options.JSON
def trust(
    names: Sequence[str], every: bool, yes: bool, revoke: bool, as_json: bool, **given: Any
) -> None:
    """Give a skill the hosts, secrets and more that it asks for.

    Trust holds for the skill's files as they are now, and ends when they change. With no NAME,
    this lists what is trusted.

    \b
      skillyard trust triage --secret GITHUB_TOKEN --allow-host api.github.com
    """
    yard = options.open_yard(skill_dirs=given.pop("skill_dirs"))
    if names and every:
        raise click.UsageError("Give either NAME or --all.")
    if revoke and any(given.values()):
        raise click.UsageError("--revoke takes all of a skill's trust away. Give only its NAME.")
    if not (names or every):
        if revoke or any(given.values()):
            raise click.UsageError("Give a skill's NAME, or --all.")
        _show(yard.trust.list(), as_json, "trusted", "No skill is trusted.")
    elif revoke:
        if every:  # a schedule may hold trust in a skill that the list does not have
            names = [each.name for each in yard.trust.list()]
            names += [each.name for each in yard.skills.list().skills]
        _show(yard.trust.revoke(*names), as_json, "revoked", "There was no trust to take away.")
    else:
        requests = [yard.trust.request(name) for name in names]
        if every:
            requests = [each for each in _all(yard) if each.needs or any(given.values())]
        granted = _grant(yard, requests, given, yes)
        _show(granted, as_json, "trusted", "Nothing was granted.")


def asker(*is_scripted: bool) -> AskTrust | None:
    """Return the function with which a run asks for trust, or None if no person is there.

    `is_scripted` are the flags that mark a script, such as --json.
    """
    return (
        _ask if terminal.is_interactive() and sys.stdout.isatty() and not any(is_scripted) else None
    )


def _ask(request: TrustRequest) -> bool:
    _show_request(request)
    if request.reason:
        return questions.confirm("Install it?")
    return questions.confirm(f"Trust {request.name} with that?")


def _all(yard: Skillyard) -> Iterator[TrustRequest]:
    for skill in yard.skills.list().skills:
        try:
            yield yard.trust.request(skill.name)
        except SkillyardError as error:
            terminal.warn(f"Skipped '{skill.name}'. {error}")


def _grant(
    yard: Skillyard, requests: Sequence[TrustRequest], given: dict[str, Any], yes: bool
) -> list[Trust]:
    for request in requests:
        _show_request(request, given["allow_hosts"] + given["secrets"])
    if requests and not yes:
        if not terminal.is_interactive():
            message = "Nothing was granted, since there is no terminal to ask on."
            raise bad_input("confirmation_needed", message, "Add -y to grant it.")
        who = requests[0].name if len(requests) == 1 else counted(len(requests), "skill")
        if not questions.confirm(f"Trust {who}?"):
            for request in requests:
                yard.trust.decline(request)
            return []
    granted = [yard.trust.grant(request, **given) for request in requests]
    unset = {name for each in granted for name in each.secrets if name not in os.environ}
    terminal.warn(*(f"{name} is not set here. Commands run without it." for name in sorted(unset)))
    return granted


def _show_request(request: TrustRequest, named: Sequence[str] = ()) -> None:
    """Show what a skill asks for, and the command that grants what must be named explicitly."""
    from skillyard.cli.review import reach_of

    withheld = [need for need in request.withheld if need.value not in named]
    asks = "asks for:" if request.needs or request.withheld else "asks for nothing."
    terminal.note(f"{request.name} ({terminal.nearby(request.folder)}) {asks}", bold=True)
    for need in (*request.needs, *request.withheld):
        terminal.note(f"  {need.kind:<8}{repr(need.value)[1:-1]}  ", end="")
        terminal.note(_where(need) + ("; not granted" if need in withheld else ""), dim=True)
        for line in reach_of(need.server) if need.server else ():
            terminal.note(f"{'':12}{line}")
    if withheld:
        command = trust_command(request.name, request.folder, withheld)
        terminal.note(f"  To grant those too, name them: {command}")


def _where(need: Need) -> str:
    return f"{need.file}:{need.line}" if need.file else "refused in an earlier run"


def _show(trusted: Sequence[Trust], as_json: bool, verb: str, if_empty: str) -> None:
    if as_json:
        return terminal.out_json({"skills": trusted})
    for each in trusted:
        bound = "while you edit it" if each.editing else f"at {str(each.digest)[:19]}"
        terminal.out(f"{verb} {each.name} ", end="", bold=True)
        terminal.out(f"({terminal.nearby(each.folder)}, {bound})", dim=True)
        for field, flag in GRANT_FLAGS.items():
            for value in getattr(each, field):
                terminal.out(f"  {flag} {value}")
        for server in each.servers:
            terminal.out(f"  may use its MCP server {server}")
        if each.approved:
            terminal.out(f"  may install {', '.join(each.approved)}")
    if not trusted:
        terminal.note(if_empty)
    return None
