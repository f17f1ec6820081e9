"""Checks what a request asks of a run. A request can take rights away, and can never add one."""

import re
from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec.structs import replace

from skillyard.api.yard import Skillyard
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Dollars, Limits
from skillyard.core.settings import Restrictions, name_in
from skillyard.core.text import shorten, well_formed

_NAME_BYTES = 200

Name: TypeAlias = Annotated[str, msgspec.Meta(max_length=1_000)]
Names: TypeAlias = Annotated[list[Name], msgspec.Meta(max_length=1_000)]
GivenMetadata: TypeAlias = Annotated[
    Any, msgspec.Meta(description="A JSON object of your own, up to 16 KiB. No model sees it.")
]
"""Any type is accepted here, so that a wrong one is `metadata_invalid` as it is elsewhere."""


class Limiting(msgspec.Struct, frozen=True, kw_only=True):
    """Limits of one run, none above the server's. `max_cost` is in US dollars."""

    limits: dict[str, int | float] = {}
    max_cost: Dollars | None = None


class Restricting(Limiting, frozen=True, kw_only=True):
    """The restrictions that any request for a run can add."""

    read_only: bool = False
    ask: Names = []
    disable_tools: Names = []
    only_skills: Names | None = None


class Asking(Restricting, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A request for a run that can continue a session."""

    session_id: Name | None = None
    metadata: GivenMetadata = None


async def narrowed(yard: Skillyard, asked: Restricting, questions: bool | None) -> Skillyard:
    """Return a view of `yard` with the request's restrictions and lower limits.

    The request says whether its run may ask `questions`, unless the host has turned them off.
    """
    if isinstance(asked, Asking) and asked.session_id is not None:
        await check_session(yard, asked.session_id)
    only = checked_skills(yard, asked.only_skills)
    more = Restrictions(asked.read_only, tuple(asked.ask), tuple(asked.disable_tools), only)
    lower = checked_limits(yard, asked)
    if questions is not None and yard.settings.questions is not False:
        yard = yard.with_questions(questions)
    return yard.restricted(more, replace(yard.settings.limits, **lower))


def checked_skills(yard: Skillyard, asked: list[str] | None) -> tuple[str, ...] | None:
    """Refuse a skill that is outside the server's own list."""
    if asked is None:
        return None
    if (own := yard.settings.only_skills) is not None:
        for name in sorted({*map(name_in, asked)} - {*map(name_in, own)}):
            message = f"There is no skill '{shorten(name, 80)}'."
            raise bad_input("skill_not_found", message, "GET /v1/skills lists them.")
    return tuple(asked)


async def check_session(yard: Skillyard, session_id: str) -> None:
    """Refuse a session that works in one of the host's folders."""
    if await yard.sessions.auses_host_folder(session_id):
        raise forbidden("That session works in a folder of the host's.", "Start a new one.")


def checked_limits(yard: Skillyard, asked: Limiting) -> dict[str, Any]:
    """Return the limits that a request sets. Refuse one that is above the server's own."""
    limits = yard.settings.limits
    try:
        wanted = msgspec.convert(asked.limits, Limits)
    except msgspec.ValidationError as error:
        raise bad_input(
            "request_invalid", f"limits: {error}.", "docs/reference/limits.md has them."
        ) from None
    lower = {name: getattr(wanted, name) for name in asked.limits}
    if asked.max_cost:
        lower["cost_usd"] = min(asked.max_cost, wanted.most("cost_usd"))
    for name, value in lower.items():
        if value > limits.most(name):
            message = f"limits.{name} is {limits.describe(name)} on this server."
            raise forbidden(message, "A request can only lower it.")
    return lower


def check_model(yard: Skillyard, model: str | None) -> None:
    """Allow only models of the server's own provider.

    Another provider would get data that the host never chose to send it, and `local:` names a file.
    """
    own = yard.settings.model
    provider = own.partition(":")[0]
    if model not in (None, own) and (
        provider == "local" or not f"{model}".startswith(f"{provider}:")
    ):
        others = "" if provider == "local" else f", or name another model of {provider}:"
        raise forbidden(f"This server runs {provider} models only.", f"Leave out `model`{others}.")


def check_prompt(yard: Skillyard, prompt: str) -> None:
    if len(prompt.encode()) > yard.settings.limits.prompt_bytes:
        raise yard.settings.limits.exceeded("prompt_bytes", "The prompt")


def check_files(yard: Skillyard, count: int) -> None:
    if count > yard.settings.limits.request_files:
        raise yard.settings.limits.exceeded("request_files", "The number of files")


def file_name(given: str) -> str:
    """Reduce what a client calls a file to a safe name, with no folders."""
    name = re.sub(r"[\x00-\x1f\x7f]", "_", re.split(r"[/\\]", well_formed(given))[-1]).strip()
    return name.encode()[-_NAME_BYTES:].decode(errors="ignore") if name.strip(".") else "file"


def forbidden(message: str, fix: str) -> SkillyardError:
    return bad_input("forbidden", message, fix)
