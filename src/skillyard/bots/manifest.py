"""Reads a bot's manifest, and applies it to a run: it may choose a model, but widens nothing."""

import hashlib
import re
from typing import Any

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.events import BotRef, RunStarted
from skillyard.core.limits import Limits
from skillyard.core.settings import Restrictions, Settings, with_model
from skillyard.core.text import decode, shorten
from skillyard.skills.names import split_digests
from skillyard.tools.built_in import check_names
from skillyard.tools.submit import SUBMIT

VERSION = 1
DEFAULT = "default"
"""The bot that needs no manifest."""
_USER = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,127}|_[0-9a-f]{32}")


class BotManifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a manifest may say. Without `skills` or `tools`, a bot gets all that the host has."""

    version: int
    name: str
    description: str = ""
    model: str | None = None
    prompt: str = ""
    skills: tuple[str, ...] | None = None
    tools: tuple[str, ...] | None = None
    ask: tuple[str, ...] = ()
    read_only: bool = False
    limits: dict[str, Any] = {}


class Bot(BotManifest, frozen=True):
    digest: str | None = None
    """The hash of the manifest. The default bot has none until it is given a manifest."""
    managed: bool = False
    """Whether the environment names it."""


def read_manifest(data: bytes, source: str, sha256: str | None = None) -> Bot:
    """Parse and check a manifest. If `sha256` is given, the bytes must match it first."""
    from skillyard.core.yaml_text import load_yaml

    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
    if sha256 is not None and digest[7:] != sha256.strip().lower().removeprefix("sha256:"):
        message = f"{source} is {digest}, not {shorten(sha256, 80)!r}."
        raise bad_input("digest_mismatch", message, "Restore it, or review it and give its digest.")
    try:
        values = load_yaml(decode(data) or "", Limits())
    except SkillyardError as error:
        raise _invalid(source, error.message, error.fix) from None
    if not isinstance(values, dict):
        raise _invalid(source, "It is not a YAML mapping.", "Start with `version: 1` and `name:`.")
    if values.get("version") != str(VERSION):
        found = f"is {values['version']!r}" if "version" in values else "is missing"
        raise _invalid(source, f"version {found}.", f"This Skillyard reads `version: {VERSION}`.")
    _check_keys(values, source)
    try:
        bot = msgspec.convert(values, Bot, strict=False)
        limits = msgspec.convert(bot.limits, Limits, strict=False)
    except msgspec.ValidationError as error:
        raise _invalid(source, f"{str(error).replace('`$.', '`')}.", "Correct it.") from None
    check_id("name", bot.name)
    typed = {name: getattr(limits, name) for name in bot.limits}
    return replace(bot, limits=typed, digest=digest)


def check_id(field: str, value: str) -> None:
    """Check that a bot's or a schedule's id needs no quoting in a URL or a command."""
    if not (isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", value)):
        fix = "Use 1 to 64 letters, digits, dots, hyphens or underscores, with no mark first."
        raise bad_input("id_invalid", f"{field}: {shorten(str(value), 80)!r} is not usable.", fix)


def copy_for(bot: str, user: str) -> str:
    """Name a user's copy of a bot, which has the bot's manifest and none of its data.

    A user that would need quoting, or that looks like a hash, is named by its hash.
    """
    if user.startswith("_") or not _USER.fullmatch(user):
        user = f"_{hashlib.sha256(user.encode()).hexdigest()[:32]}"
    return f"{bot}@{user}"


def original_of(name: str) -> str:
    """Check the name of a bot or of a user's copy, and return that of the bot."""
    bot, _, user = name.partition("@") if isinstance(name, str) else (name, "", "")
    check_id("bot", original := bot if _USER.fullmatch(user) else name)
    return original


def _check_keys(values: dict[str, Any], source: str) -> None:
    keys, limits = BotManifest.__struct_fields__, values.get("limits")
    for key in values:
        if key not in keys and key in Settings.__struct_fields__:
            fix = "Only the host can: use a flag or a setting."
            raise _invalid(source, f"A manifest cannot set '{key}'.", fix)
        if key not in keys:
            fix = f"{did_you_mean(key, keys)}The keys are: {', '.join(keys)}."
            raise _invalid(source, f"There is no key '{key}'.", fix)
    for key in limits if isinstance(limits, dict) else ():
        if key not in Limits.__struct_fields__:
            fix = (
                f"{did_you_mean(key, Limits.__struct_fields__)}docs/reference/limits.md lists them."
            )
            raise _invalid(source, f"There is no key 'limits.{key}'.", fix)


def _invalid(source: str, problem: str, fix: str) -> SkillyardError:
    return bad_input("manifest_invalid", f"In {source}: {problem}", fix)


def as_bot(started: RunStarted, bot: Bot, keeps_model: bool, warnings: list[str]) -> RunStarted:
    """Make a run a bot's. If it was one's already, it keeps only what both manifests allow."""
    names, digests = split_digests(bot.skills or ())
    skills = None if bot.skills is None else tuple(names)
    if started.bot and (before := started.bot.skills) is not None:
        skills = before if skills is None else tuple(name for name in skills if name in before)
    if bot.managed:  # any other was checked when it was added
        check_names(bot.ask, started.tools)
    settings = _narrowed(started, bot, warnings)
    if bot.model and not (keeps_model or started.own_model):
        settings = with_model(settings, bot.model)
    return replace(
        started,
        settings=settings,
        offered=tuple(name for name in started.offered if name not in settings.disable_tools),
        digests=started.digests | digests,
        bot=BotRef(bot.name, bot.digest, bot.prompt, skills),
    )


def _narrowed(started: RunStarted, bot: Bot, warnings: list[str]) -> Settings:
    settings, tools = started.settings, (*started.offered, *started.settings.disable_tools)
    unlisted = [name for name in tools if name not in (*(bot.tools or ()), SUBMIT)]
    warnings += [
        f"The bot '{bot.name}' lists the tool '{name}', which is not here."
        for name in bot.tools or ()
        if name not in tools
    ]
    lower = {}
    for name, value in bot.limits.items():
        if value <= settings.limits.most(name):
            lower[name] = value
        else:
            held = settings.limits.describe(name)
            warnings.append(f"The bot '{bot.name}' cannot raise limits.{name}: it stays {held}.")
    more = Restrictions(bot.read_only, tuple(bot.ask), () if bot.tools is None else tuple(unlisted))
    return replace(settings.restricted(more), limits=replace(settings.limits, **lower))
