"""Turns an error into an HTTP status and body."""

import logging
import math
import traceback
from http import HTTPStatus
from typing import Any

import msgspec
from litestar.exceptions import HTTPException

from skillyard.core.clock import next_midnight, now_ms
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.fs.faults import StorageFault
from skillyard.core.limits import DAILY_CAP

log = logging.getLogger("skillyard.server")

_BY_CODE = {
    "unauthorized": 401,
    **dict.fromkeys(("forbidden", "host_refused", "origin_refused", "bot_managed"), 403),
    **dict.fromkeys(("model_not_found", "tool_not_found"), 400),
    **dict.fromkeys(("session_busy", "not_waiting", "schedule_exists", "bot_mismatch"), 409),
    **dict.fromkeys(("idempotency_conflict", "tool_unavailable", "model_unavailable"), 409),
    "skill_changed": 409,
    "run_failed": 502,
}
_BY_LIMIT = {
    **dict.fromkeys(("request_bytes", "request_files", "prompt_bytes"), 413),
    **dict.fromkeys(("upload_bytes", "scope_upload_bytes"), 413),
    "request_seconds": 408,
    "header_bytes": 431,
    "requests_a_minute": 429,
    "queued_runs": 429,
}


class Problem(msgspec.Struct, frozen=True):
    """The body of every answer that is not a success."""

    error: Failure


def explain(error: Exception) -> tuple[int, Failure]:
    """Return the status for an error, and the failure that the client may see."""
    match error:
        case StorageFault(code=code) | SkillyardError(code="blob_damaged" as code):
            log.error("%s", error)  # its message says where the host keeps its data
            return 503, Failure(code, "The server's storage failed.", "Its log says why.")
        case SkillyardError() if DAILY_CAP in (error.code, error.details.get("reason")):
            return 429, Failure(DAILY_CAP, error.message, error.fix, reason="daily_cost_usd")
        case SkillyardError(code="limit"):
            return _BY_LIMIT.get(error.details.get("reason", ""), 400), error.failure
        case SkillyardError(code=code):
            usual = 404 if code.endswith("_not_found") else 400 if error.bad_input else 503
            return _BY_CODE.get(code, usual), error.failure
        case HTTPException(status_code=status) if status < 500:
            code = HTTPStatus(status).name.lower() if status != 400 else "request_invalid"
            return status, Failure(
                code, _fields(error.extra) or error.detail, "See /v1/openapi.json."
            )
        case UnicodeError() | LookupError() if _is_from_a_form(error):
            return 400, Failure("request_invalid", "A field of the form is not text.", "Use UTF-8.")
    log.error("Skillyard has a bug", exc_info=error)
    return 500, Failure("internal", "Skillyard has a bug.", "The server's log has the traceback.")


def headers_for(status: int, code: str = "") -> dict[str, str]:
    """Return an error's headers.

    `x-should-retry` stops OpenAI's clients from retrying a 409 or a 5xx, which would repeat a run.
    """
    if code == DAILY_CAP:
        seconds = math.ceil((next_midnight(now := now_ms()) - now) / 1000)
        return {"retry-after": str(seconds), "x-should-retry": "false"}
    if status == 429:
        return {"retry-after": "1"}
    return {"www-authenticate": "Bearer"} if status == 401 else {"x-should-retry": "false"}


def as_event(failure: Failure) -> bytes:
    """Format a failure for a stream that has begun, whose status can no longer change."""
    return b"event: error\ndata: " + msgspec.json.encode(Problem(failure)) + b"\n\n"


def _is_from_a_form(error: Exception) -> bool:
    """Whether it arose in Litestar's form parser, which lets a bad charset's error escape."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code.co_name == "parse_multipart_form" for frame, _ in frames)


def _fields(problems: Any) -> str:
    if not isinstance(problems, list):
        return ""
    return " ".join(_field(each.get("key", "data"), each["message"]) for each in problems)


def _field(key: str, message: str) -> str:
    """Describe one invalid field. Litestar calls the body `data`."""
    if key != "data":
        return f"{key}: {message}."
    return "The request has no body." if message == "'data'" else f"The body: {message}."
