"""Has a model decide one check: an ordinary turn with a schema, and with no tool but `submit`."""

import asyncio
import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from skillyard.core.cases import Case, Judged
from skillyard.core.jobs import Turn
from skillyard.core.settings import with_model
from skillyard.core.text import shorten
from skillyard.evals.checks import folded, without_grants
from skillyard.evals.judge_prompt import Shown, show
from skillyard.evals.results import CheckResult
from skillyard.evals.work import Run, Ungraded, Work
from skillyard.models.connect import is_local, model_choice
from skillyard.runtime.services import Services
from skillyard.tools.built_in import tool_names
from skillyard.tools.submit import SUBMIT

VERDICT = {
    "type": "object",
    "properties": {"evidence": {"type": "string"}, "passed": {"type": "boolean"}},
    "required": ["evidence", "passed"],
    "additionalProperties": False,
}
_ROOM, _LOCAL_ROOM = 60_000, 6_000
"""How many characters of an attempt a judge is shown."""
_MOST_IMAGES, _MOST_ROUNDS, _EVIDENCE_CHARS = 4, 4, 2_000
_QUOTE = re.compile(r'"([^"]+)"|“([^“”]+)”')


class Judge(msgspec.Struct, frozen=True, omit_defaults=True):
    """The judge's model and server. A field that is None is as for the eval's own model."""

    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None


def judge_services(host: Services, judge: Judge) -> Services:
    """Return what a judge's runs are made with. The eval's key and headers stay with its server."""
    settings = without_grants(host.settings)
    if judge.model:
        settings = with_model(settings, judge.model)
    if judge.base_url and judge.base_url.rstrip("/") == (host.settings.base_url or "").rstrip("/"):
        own = host.settings
        settings = replace(
            settings, base_url=own.base_url, api_key_env=own.api_key_env, headers=own.headers
        )
    elif judge.base_url:
        unset = dict.fromkeys(("api_key_env", "context_tokens"))
        settings = replace(settings, base_url=judge.base_url, headers={}, model_options={}, **unset)
    settings = replace(
        settings,
        api_key_env=judge.api_key_env or settings.api_key_env,
        disable_tools=tuple(name for name in tool_names() if name != SUBMIT),
        ask=(),
        guided=False,
        limits=replace(settings.limits, rounds=_MOST_ROUNDS),
    )
    model = None if judge.model or judge.base_url else host.model
    return replace(host, settings=settings, model=model, tools=(), authorize=None)


async def show_to(services: Services, case: Case, work: Work) -> Shown:
    """Write out the attempt, at a size that the judge's context can hold."""
    settings = services.settings
    room, images = (_LOCAL_ROOM, 0) if is_local(model_choice(settings)) else (_ROOM, _MOST_IMAGES)
    room = min(room, settings.context_tokens or room)
    blobs = services.ledger.blobs
    return await asyncio.to_thread(show, case, work, blobs, settings.limits, room, images)


async def check_judged(
    check: Judged, shown: Shown, services: Services, run: Run, part: str
) -> CheckResult:
    """Have the judge decide a check. Raise if it fails, or passes the check on a made-up quote."""
    job = Turn(shown.prompt(check.text), VERDICT)
    result = await run(part, services, job, {"files": shown.images, "out": False})
    if result.status != "completed":
        why = result.error.message if result.error else f"Its run is {result.status}."
        fix = f"`skillyard runs show {result.run_id}` shows its run."
        raise Ungraded("judge_failed", f"The judge failed. {why}", fix)
    passed, evidence = result.output["passed"], result.output["evidence"][:_EVIDENCE_CHARS]
    quotes = [straight or curly for straight, curly in _QUOTE.findall(evidence)]
    if not passed or _any_in(shown.work(check.text), quotes):
        return CheckResult(check.text, passed, evidence)
    if quotes and not (shown.images or _any_in(job.prompt, quotes)):
        message = f"The judge passed a check on a made-up quote: {shorten(evidence, 300)}"
        raise Ungraded("judge_failed", message, "Name a stronger judge.")
    # That something is absent, or is in an image, cannot be quoted.
    return CheckResult(check.text, True, f"{evidence} [Unverified: no quote from the attempt.]")


def _any_in(text: str, quotes: Sequence[str]) -> bool:
    """Whether any quote is in the text. Only words count, and `...` may stand for others."""
    words = _words(text)

    def is_there(quote: str) -> bool:
        pieces = [_words(piece) for piece in re.split(r"\.\.\.|…", quote)]
        found = (re.search(rf"(?<!\d){piece}(?!\d)", words) for piece in pieces if piece)
        return all(found) if any(pieces) else quote in text

    return any(map(is_there, quotes))


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", folded(text)))
