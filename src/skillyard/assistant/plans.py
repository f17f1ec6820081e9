"""What people and bots share in making a schedule, and how one is shown."""

import msgspec

from skillyard.assistant.manifest import check_id
from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.events import RunStarted
from skillyard.core.limits import Limits
from skillyard.storage.schedules import ScheduleRows, Stored

EACH_RUN = "$RUN"
"""At the end of a plan's `out_dir`, it stands for each run's id."""


def out_dir_for(run: RunStarted, old: str, new: str) -> RunStarted:
    """With `new` as the last part of its output folder, if `old` is that."""
    if run.out_dir and run.out_dir.endswith(f"/{old}"):
        return msgspec.structs.replace(run, out_dir=run.out_dir.removesuffix(old) + new)
    return run


def check_prompt(prompt: str, limits: Limits) -> None:
    if not prompt.strip():
        raise bad_input("prompt_missing", "prompt: it is empty.", "Say what to do.")
    if len(prompt.encode()) > limits.remembered_bytes:
        raise limits.exceeded("remembered_bytes", "The prompt")


async def check_free(rows: ScheduleRows, bot: str, schedule_id: str) -> None:
    """The id of a schedule that has no time left may be used again."""
    check_id("id", schedule_id)
    if (taken := await rows.find(bot, schedule_id)) and taken.next_at is not None:
        message = f"id: there is a schedule '{schedule_id}' already."
        raise bad_input("schedule_exists", message, "Choose another id, or remove that one first.")


async def require(rows: ScheduleRows, bot: str, schedule_id: str, where_to_look: str) -> Stored:
    if row := await rows.find(bot, schedule_id):
        return row
    fix = did_you_mean(schedule_id, [each.schedule_id for each in await rows.of(bot)])
    message = f"The bot '{bot}' has no schedule '{schedule_id}'."
    raise bad_input("schedule_not_found", message, fix + where_to_look)
