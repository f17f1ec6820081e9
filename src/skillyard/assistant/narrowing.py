"""Makes a run a bot's. Apart from choosing the model, a manifest only takes away. No I/O."""

from collections.abc import Sequence

from msgspec.structs import replace

from skillyard.assistant.manifest import Bot
from skillyard.core.events import BotRef, RunStarted
from skillyard.core.settings import Settings, with_model
from skillyard.skills.names import split_digests
from skillyard.tools.built_in import BUILT_IN, FOR_BOTS


def as_bot(started: RunStarted, bot: Bot, keeps_model: bool, warnings: list[str]) -> RunStarted:
    """Applied to a run that was a bot's already, it leaves what both manifests allow."""
    names, digests = split_digests(bot.skills or ())
    skills = None if bot.skills is None else tuple(names)
    if started.bot and (before := started.bot.skills) is not None:
        skills = before if skills is None else tuple(name for name in skills if name in before)
    settings = _narrowed(started.settings, started.tools, bot, warnings)
    if bot.model and not (keeps_model or started.own_model):
        settings = with_model(settings, bot.model)
    return replace(
        started,
        settings=settings,
        digests=started.digests | digests,
        bot=BotRef(bot.name, bot.digest, bot.prompt, skills),
    )


def _narrowed(settings: Settings, own: Sequence[str], bot: Bot, warnings: list[str]) -> Settings:
    tools = (*BUILT_IN, *FOR_BOTS, *own)
    unlisted = [] if bot.tools is None else [name for name in tools if name not in bot.tools]
    warnings += [
        f"The bot '{bot.name}' lists the tool '{name}', which is not here."
        for name in bot.tools or ()
        if name not in tools
    ]
    lower = {}
    for name, value in bot.limits.items():
        if value <= getattr(settings.limits, name):
            lower[name] = value
        else:
            held = settings.limits.describe(name)
            warnings.append(f"The bot '{bot.name}' cannot raise limits.{name}: it stays {held}.")
    return replace(
        settings,
        disable_tools=tuple(dict.fromkeys([*settings.disable_tools, *unlisted])),
        ask=tuple(dict.fromkeys([*settings.ask, *bot.ask])),
        read_only=settings.read_only or bot.read_only,
        limits=replace(settings.limits, **lower),
    )
