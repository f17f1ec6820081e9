"""Changes one part of a schedule's plan, and keeps the rest."""

from msgspec.structs import replace

from skillyard.bots import schedules
from skillyard.bots.manifest import Bot, as_bot
from skillyard.bots.times import parse_timing
from skillyard.core.events import Plan
from skillyard.core.text import well_formed
from skillyard.runtime.changes import changed
from skillyard.runtime.preflight import check_and_select_sandbox, redactor_for, with_trusted_secrets
from skillyard.runtime.services import Services


async def with_prompt(services: Services, plan: Plan, prompt: str) -> Plan:
    prompt = redactor_for(await with_trusted_secrets(services)).text(well_formed(prompt))
    schedules.check_prompt(prompt, services.settings.limits)
    return replace(plan, run=replace(plan.run, job=replace(plan.run.job, prompt=prompt)))


async def with_model(services: Services, plan: Plan, bot: Bot, model: str) -> Plan:
    """Name the model of its runs. With "", that is the bot's, or else the host's."""
    if model == (plan.run.settings.model if plan.keeps_model else ""):
        return plan
    host = services.settings.recorded()
    settings = changed(plan.run.settings, host, {"model": model or host.model})
    run = replace(plan.run, settings=settings, own_model=services.model is not None and not model)
    await check_and_select_sandbox(services, as_bot(run, bot, bool(model), []))
    return replace(plan, run=run, keeps_model=bool(model))


def with_timing(plan: Plan, given: dict[str, str], now: int) -> Plan:
    """Apply any of `at`, `every`, `cron` and `tz`. An interval that stays is not counted anew."""
    old = schedules.as_options(plan.timing)
    new = ({"tz": old["tz"]} if given.keys() - {"tz"} else old) | given
    if new == old:
        return plan
    at, every, cron, tz = map(new.get, ("at", "every", "cron", "tz"))
    timing = parse_timing(at=at, every=every, cron=cron, tz=tz, now=now)
    return replace(plan, timing=timing, made_at=now)
