"""Applies the changes that a run may be resumed with: another model, or other limits."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import msgspec
from msgspec.structs import replace

from skillyard.core import events as e
from skillyard.core.errors import bad_input
from skillyard.core.results import ENDED, RunInfo
from skillyard.core.settings import Settings, fix_for, with_model
from skillyard.core.states import started_of, state_of, stopping_limit
from skillyard.models.connect import model_choice
from skillyard.runtime.services import Services

_SERVER_SETTINGS = (
    "base_url",
    "api_key_env",
    "headers",
    "model_options",
    "stream",
    "context_tokens",
)


class Changes(TypedDict, total=False):
    """Each is the setting of its name. What is left out stays as the run has it."""

    model: str
    base_url: str
    api_key_env: str
    headers: Mapping[str, str]
    model_options: Mapping[str, Any]
    stream: bool
    context_tokens: int
    limits: Mapping[str, float | None]


def changed(run: Settings, host: Settings, changes: Changes) -> Settings:
    """Apply `changes` to a run's settings. A key or a header never follows it to another server."""
    given: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
    if (model := given.get("model", run.model)) != run.model:
        is_near = model.partition(":")[0] == run.model.partition(":")[0]
        source = replace(run, context_tokens=None) if is_near else with_model(host, model)
        run = replace(run, **{name: getattr(source, name) for name in _SERVER_SETTINGS})
    if (address := given.get("base_url", run.base_url)) != run.base_url:
        source = host if address == host.base_url else Settings()
        run = replace(run, api_key_env=source.api_key_env, headers=source.headers)
    merged = msgspec.to_builtins(run)
    for name, value in given.items():
        merged[name] = {**merged[name], **value} if isinstance(value, Mapping) else value
    try:
        return msgspec.convert(merged, Settings)
    except msgspec.ValidationError as error:
        message = f"A bad setting: {str(error).replace('`$.', '`')}."
        raise bad_input("settings_invalid", message, fix_for(error, "Correct it.")) from None


def with_headers(services: Services, run: Settings, changes: Changes | None) -> Services:
    """Return services whose settings have the headers in `changes`: a run records no values.

    Those settings pair the run's server with the host's key, so never pass them to `changed`.
    """
    if not (changes and (headers := changes.get("headers"))):
        return services
    given = {name.lower(): value for name, value in headers.items()}
    known = model_choice(run, services.settings).headers
    values = {name: given.get(name.lower(), value) for name, value in known.items()}
    host = replace(services.settings, model=run.model, base_url=run.base_url, headers=values)
    return replace(services, settings=host)


async def facts_for(
    services: Services, info: RunInfo, events: Sequence[e.Event], changes: Changes | None
) -> list[e.RunChanged]:
    """Return the fact that records `changes`, if they change anything. Raises if it is too late."""
    if not changes:
        return []
    started, state = started_of(events), state_of(events)
    settings = changed(started.settings, services.settings, changes).recorded()
    fact = e.RunChanged(settings, started.own_model and not changes.get("model"))
    if state.status in ENDED:
        if not (limit := stopping_limit(started, state.error)):
            return []
        if settings.limits.most(limit) <= started.settings.limits.most(limit):
            raise started.settings.limits.exceeded(limit, info.run_id)
        await _check_still_last(services, info, events)
    return [] if fact == e.RunChanged(started.settings, started.own_model) else [fact]


async def _check_still_last(services: Services, info: RunInfo, events: Sequence[e.Event]) -> None:
    """Refuse a run whose conversation or files are no longer as it left them."""
    fix = f"Start a new run, with --session {info.session_id}."
    last = await services.ledger.last_run(info.session_id)
    if last and last.run_id != info.run_id:
        raise bad_input("not_resumable", f"{last.run_id} has followed {info.run_id}.", fix)
    if events[0].data.workspace:
        from skillyard.runtime.recorder import store_of

        record = await asyncio.to_thread(store_of(services, info.session_id, events).read)
        if record and record.is_undone:
            raise bad_input("not_resumable", f"{info.run_id} was undone.", fix)
