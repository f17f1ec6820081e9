"""Makes a run a bot's. Apart from choosing the model, a manifest only takes away. No I/O."""

from msgspec.structs import replace

from skillyard.assistant.manifest import Bot
from skillyard.core.events import BotRef, RunStarted
from skillyard.core.settings import Restrictions, Settings, with_model
from skillyard.skills.names import split_digests
from skillyard.tools.built_in import check_names
from skillyard.tools.submit import SUBMIT


def as_bot(started: RunStarted, bot: Bot, keeps_model: bool, warnings: list[str]) -> RunStarted:
    """Applied to a run that was a bot's already, it leaves what both manifests allow."""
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
        if value <= getattr(settings.limits, name):
            lower[name] = value
        else:
            held = settings.limits.describe(name)
            warnings.append(f"The bot '{bot.name}' cannot raise limits.{name}: it stays {held}.")
    more = Restrictions(bot.read_only, tuple(bot.ask), () if bot.tools is None else tuple(unlisted))
    return replace(settings.restricted(more), limits=replace(settings.limits, **lower))
