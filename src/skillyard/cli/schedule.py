"""`skillyard schedule`: the commands about tasks for later."""

from typing import Any

import click
import msgspec

from skillyard.api.schedules import Schedule
from skillyard.bots.notices import NO_WORKER
from skillyard.bots.webhook import WEBHOOK_SECRET
from skillyard.cli import options, terminal
from skillyard.cli.turn import TURN, introduce_model, open_turn, with_piped_input
from skillyard.core.errors import bad_input

_BOT = options.bot("The bot whose schedule it is. [default: the default bot]")
_ONE = options.group(click.argument("schedule_id", metavar="ID"), _BOT, options.JSON)
_WHEN = options.group(
    click.option("--at", metavar="TIME", help="Once: '2027-03-01 09:00', or 'in 10m'."),
    click.option("--every", metavar="SPAN", help="At an interval: 30m, 6h, 1d."),
    click.option("--cron", metavar="EXPR", help="By a cron expression: '0 9 * * 1-5'."),
)
_NO_WORKER = " ".join(NO_WORKER)
_TIMINGS = ("at", "every", "cron")


@click.group()
def schedule() -> None:
    """Run tasks later, once or repeatedly."""


@schedule.command()
@click.argument("prompt")
@_WHEN
@click.option("--tz", metavar="ZONE", help="A time zone, such as Europe/Paris. [default: local]")
@click.option("--id", "schedule_id", metavar="ID", help="A name for the schedule.")
@click.option("--replace", is_flag=True, help="Replace the schedule that has this --id.")
@click.option("--webhook", metavar="URL", help="Post each result and notice here, signed.")
@click.option(
    "--webhook-secret",
    metavar="NAME",
    default=WEBHOOK_SECRET,
    help=f"The variable that holds the signing secret. [default: {WEBHOOK_SECRET}]",
)
@TURN
@options.JSON
def add(prompt: str, yes: bool, as_json: bool, **given: Any) -> None:
    """Schedule a task. It runs with the options that are given here.

    \b
      skillyard schedule add "What changed?" -f sales.csv --cron "0 9 * * 1-5"
    """
    own = options.take(given, *_TIMINGS, "tz", "schedule_id", "replace")
    own |= options.take(given, "webhook", "webhook_secret")
    if sum(own[name] is not None for name in _TIMINGS) != 1:
        fix = "Give exactly one of --at, --every and --cron."
        raise bad_input("timing_invalid", "A schedule needs one way to say when.", fix)
    yard, task = open_turn(given | {"daily_cost_usd": None})
    if cap := given["daily_cost_usd"]:  # as a setting, it would not be stored with the schedule
        task["limits"] = {"daily_cost_usd": cap}
    prompt, too_much = with_piped_input(prompt, yard.settings)
    if too_much:
        message = "The piped input is too long for a prompt, or is not text."
        raise bad_input("prompt_invalid", message, "Save it, and give the file with -f.")
    task["bot"] = task["bot"] or (None if task["session"] else yard.bots.show().name)
    introduce_model(yard.settings_for(**task), yes)
    added = yard.schedules.add(prompt, **own, **task)
    for warning in added.warnings:
        if warning not in yard.warnings:  # those were shown when it was opened
            terminal.warn(warning)
    following = "It stays paused." if added.paused else f"Next run: {added.next_run_at}"
    text = (
        f"{'Saved' if own['replace'] else 'Added'} {added.schedule_id}: {added.when}. {following}"
    )
    terminal.report(as_json, added, text)
    if not yard.schedules.has_worker():
        terminal.warn(_NO_WORKER)


@schedule.command()
@_ONE
@click.option("--prompt", metavar="TEXT", help="The new task.")
@_WHEN
@click.option("--tz", metavar="ZONE", help="The new time zone, such as Europe/Paris.")
@click.option("--model", metavar="MODEL", help="The new model. '' means the bot's, or else yours.")
def edit(schedule_id: str, as_json: bool, **given: Any) -> None:
    """Change a schedule's task, time or model, and keep everything else."""
    changed = options.open_yard().schedules.edit(schedule_id, **given)
    terminal.out_json(changed) if as_json else _show(changed)


@schedule.command("list")
@_BOT
@click.option("--all", "everyone", is_flag=True, help="List the schedules of every bot.")
@options.JSON
def list_schedules(bot: str | None, everyone: bool, as_json: bool) -> None:
    """List schedules, with their next times, outcomes and notices."""
    schedules = options.open_yard().schedules
    found, has_worker = schedules.list(bot=bot, all=everyone), schedules.has_worker()
    pending = any(each.next_run_at and not each.paused for each in found)
    warnings = [_NO_WORKER] if pending and not has_worker else []
    if not (bot or everyone):  # also warn of problems in other bots' schedules
        shown = {each.bot for each in found}
        warnings += [str(each) for each in schedules.notices() if each.bot not in shown]
    if as_json:
        terminal.out_json({"schedules": found, "worker": has_worker, "warnings": warnings})
        return
    for each in found:
        _show(each, everyone)
    if not found:
        others = "" if everyone else " --all lists those of every bot."
        terminal.note(f"No schedules.{others}", dim=True)
    terminal.warn(*warnings)


@schedule.command("next")
@_ONE
@click.option("--after", metavar="TIME", help="Start from this time. [default: now]")
@options.number("--count", "How many times to show. [default: 5]", default=5)
def next_times(
    schedule_id: str, bot: str | None, after: str | None, count: int, as_json: bool
) -> None:
    """Show when a schedule will fire."""
    times = options.open_yard().schedules.next(schedule_id, bot=bot, after=after, count=count)
    if as_json:
        terminal.out_json({"times": times})
    elif times:
        terminal.out("\n".join(times))
    else:
        terminal.note("It has no time left.", dim=True)


@schedule.command()
@_ONE
def remove(schedule_id: str, bot: str | None, as_json: bool) -> None:
    """Delete a schedule. Its runs stay."""
    options.open_yard().schedules.remove(schedule_id, bot=bot)
    terminal.report(as_json, {"removed": schedule_id}, f"Removed {schedule_id}.")


@schedule.command()
@_ONE
def pause(schedule_id: str, bot: str | None, as_json: bool) -> None:
    """Stop a schedule from firing, and keep it."""
    changed = options.open_yard().schedules.pause(schedule_id, bot=bot)
    terminal.out_json(changed) if as_json else _show(changed)


@schedule.command()
@_ONE
def resume(schedule_id: str, bot: str | None, as_json: bool) -> None:
    """Let a paused schedule fire again, and forget its failures."""
    changed = options.open_yard().schedules.resume(schedule_id, bot=bot)
    terminal.out_json(changed) if as_json else _show(changed)


def _show(each: Schedule, with_bot: bool = False) -> None:
    whose = f" ({each.bot})" if with_bot else ""
    terminal.out(f"{each.schedule_id}{whose}  {each.when}", bold=True)
    paused = each.paused and f"paused ({each.paused.replace('_', ' ')})"
    rows = [("  task", each.prompt), ("  next", paused or each.next_run_at or "none")]
    rows += [("  model", each.model)] if each.model else []
    if last := each.last_run:
        is_noticed = any(notice.code and notice.run_id == last.run_id for notice in each.notices)
        why = f": {last.error.message}" if last.error and not is_noticed else ""
        rows.append(("  last", f"{last.run_id} {last.status}{why}"))
        rows += [("  webhook", last.webhook)] if last.webhook else []
    rows += [("  skipped", f"{each.skipped:,}")] if each.skipped else []
    rows += [("  metadata", msgspec.json.encode(each.metadata).decode())] if each.metadata else []
    for notice in each.notices:
        rows += [("  notice", notice.message), *([("  fix", notice.fix)] if notice.fix else [])]
    terminal.table(rows)
