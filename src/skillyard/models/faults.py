"""Reads a server's failure: what to tell the user, and whether to try again."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from skillyard.core.errors import SkillyardError
from skillyard.core.http import retry_after
from skillyard.models.providers import Endpoint
from skillyard.models.wire import chat, ollama
from skillyard.models.wire.reply import well_formed

RETRIES = 4

_LATER = "Try again later."

# Servers share no error codes, so a failure is recognised by its message.
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum prompt length"
    r"|input token count.*exceeds|max(imum)?[ _]model[ _]len|request_too_large"
)
_NO_QUOTA = re.compile(
    r"insufficient[ _](quota|balance|credits|funds)|credit balance|billing_(hard_limit|error)"
    r"|(spend|spending|usage) limit"
)
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such|not a valid) model|'model: "
    r"|model.{0,100}(not found|not exist)"
)
_NO_TOOLS = re.compile(
    r"support.{0,20}\b(tools?\b|function[ _]call)"
    r"|(tools?\b|function[ _]call).{0,30}(not |un)supported"
    r"|enable-auto-tool-choice|--jinja|(unsupported|unknown|unrecognized) [a-z ]+:? \W*tools\W*$"
)
_NO_IMAGES = "image input is not supported"  # llama.cpp sends it as a 500, but it is no outage
_FILTERED = re.compile(
    r"content[ _](filter|policy|management|exists risk)|usage polic|moderation|prohibited_content"
    r"|data_inspection"
)
# What a refusal seems to be about. It only chooses what the agent loop tries first.
_REASONS = {
    "images": r"image|multimodal|\bvision",
    "opaque": "encrypted|signature|thinking|block is",
}
_INVALID = re.compile(r"invalid_(request|prompt|argument)|authentication_|permission_|not_found")


class Fault(SkillyardError):
    """A failed attempt. `said` is all that the server sent, lower-cased, if it refused."""

    retries = 0
    said = ""
    wait: float | None = None


def from_status(endpoint: Endpoint, status: int, headers: Mapping[str, str], body: str) -> Fault:
    error = _parsed(body)
    fault = _classify(endpoint, status, error, f"HTTP {status}")
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", milliseconds := headers.get("retry-after-ms", "")):
        fault.wait = float(milliseconds) / 1000
    elif (wait := retry_after(headers.get("retry-after", ""), time.time())) is not None:
        fault.wait = wait
    return fault


def from_reply(endpoint: Endpoint, error: Any) -> Fault:
    """Read an error sent under status 200. It counts as transient unless it says otherwise."""
    match error:
        case {"code": int(status)} if 400 <= status < 600:
            pass
        case dict() if _INVALID.search(f"{error.get('type')} {error.get('code')}"):
            status = 400
        case _:
            status = 200
    return _classify(endpoint, status, _parsed(json.dumps(error)))


def from_network(endpoint: Endpoint, error: Exception, *, connected: bool) -> Fault:
    cause = _one_line(endpoint, str(error) or type(error).__name__)
    if endpoint.embedded:
        fix = "It may have run out of memory. Free some, and run again."
        return Fault("model_unreachable", f"The local model stopped: {cause}.", fix)
    if connected:
        fault = Fault("model_unavailable", f"{endpoint.address} broke off: {cause}.", _LATER)
        fault.retries = RETRIES
        return fault
    fix = "Check that the server is running, and the base URL and any proxy."
    if "CERTIFICATE" in cause.upper():
        fix = "Add its authority to the system's trust store, or name a bundle in SSL_CERT_FILE."
    fault = Fault("model_unreachable", f"Cannot reach {endpoint.address}: {cause}.", fix)
    fault.retries = 2  # More often a wrong address than a bad moment, so say so soon.
    return fault


def joined(first: Fault, last: Fault) -> Fault:
    """Report the rejections of a request's first and last forms: either may have the cause."""
    if first.message == last.message:
        return first
    message = f"{first.message} In a plainer form: {last.message.partition('request: ')[2]}"
    return Fault(first.code, message, first.fix, reason=first.failure.reason or last.failure.reason)


def _classify(endpoint: Endpoint, status: int, error: Any, status_note: str = "") -> Fault:
    words = _message_of(error)
    is_page = words.lstrip().startswith("<")
    said = "" if is_page else str(error).lower()
    is_transient = status in (408, 409, 429) or status >= 500 or (status == 200 and not is_page)
    detail = "a web page, not an API's reply" if is_page else _one_line(endpoint, words)
    detail = f"{detail} ({status_note})" if detail and status_note else detail or status_note
    name, set_key = endpoint.name, _key_fix(endpoint)

    if status == 401:  # The server's message is left out: it often quotes part of the key.
        problem = "refused the key" if endpoint.key else "needs a key"
        return Fault("model_auth", f"{endpoint.address} {problem} (HTTP 401).", set_key)
    if status == 429 and re.search(r"per.?day|daily", said):
        fix = "Go on tomorrow, raise the quota with the provider, or use another model."
        return Fault("model_quota", f"The daily quota for {name} is used up: {detail}.", fix)
    if status == 402 or _NO_QUOTA.search(said):
        fix = "Add credit with the provider, or use another model."
        return Fault("model_quota", f"The quota for {name} is used up: {detail}.", fix)
    if "tool_use_failed" in said:
        fix = "Try again, or use a stronger model."
        return Fault("call_malformed", f"{name} wrote a call that cannot be read: {detail}.", fix)
    if status in (400, 403, 422) and _FILTERED.search(said):
        message = f"The filter of {name} refused the message: {detail}."
        return Fault("model_refused", message, "Put it in other words.")

    # A refusal of images may also speak of tools, or be a 404. A model's name does not count.
    is_of_images = re.search(r"(?<![\w/-])images?\b(?!-)", words.lower()) and not is_page
    if status == 413 or (status != 429 and _TOO_LONG.search(said)):
        fix = "Start a new session, or use a model with a larger context."
        if endpoint.codec is ollama:
            fix = "Raise the setting context_tokens, or start a new session."
        message = f"The conversation is too long for {name}: {detail}."
        fault = Fault("context_too_long", message, fix, reason="size" if status == 413 else None)
    elif endpoint.codec is chat and re.search(r"v1/responses|responses api", said):
        fix = f"Use -m openai:{endpoint.model}, which speaks Responses."
        return Fault("tools_unsupported", f"{name} needs another protocol: {detail}.", fix)
    elif (is_of_images and status in (400, 404, 422)) or _NO_IMAGES in said:
        fault = _rejection(name, detail, said)
    elif not is_page and _NO_TOOLS.search(words.lower()):
        fix = "Use a model that can, or turn on tool calling in its server."
        fault = Fault("tools_unsupported", f"{name} cannot call tools: {detail}.", fix)
    elif is_transient:
        code = "rate_limited" if status == 429 else "model_unavailable"
        fault = Fault(code, f"{name} failed: {detail}.", _LATER)
        fault.retries = RETRIES
        if delay := re.search(r"retrydelay\W+([0-9]{1,9}(\.[0-9]+)?)s", said):  # Google's RetryInfo
            fault.wait = float(delay[1])
    elif _NO_MODEL.search(said):
        fix = "Check its name against the server's list of models."
        fault = Fault(
            "model_not_found", f"The server has no model {endpoint.model}: {detail}.", fix
        )
    elif is_page or status in (404, 405) or status < 400:
        fix = "Check the base URL, which includes /v1. Most other servers speak openai-chat:NAME."
        fault = Fault("base_url_invalid", f"{endpoint.address} answered: {detail}.", fix)
    elif status == 403 or re.search(r"api[ _-]key", said):
        fault = Fault("model_auth", f"{endpoint.address} denied access: {detail}.", set_key)
    else:
        fault = _rejection(name, detail, said)
    if status in (400, 403, 404, 422):
        fault.said = said
    return fault


def _rejection(name: str, detail: str, said: str) -> Fault:
    fix = "Check the model's name and any --model-option."
    reason = next((each for each, about in _REASONS.items() if re.search(about, said)), None)
    return Fault("request_rejected", f"{name} rejected the request: {detail}.", fix, reason=reason)


def _key_fix(endpoint: Endpoint) -> str:
    if endpoint.key:
        return f"Set {endpoint.key_variable} to a valid key."
    usual = f", or set {endpoint.key_variable}" if endpoint.key_variable else ""
    return f"Name the variable that holds its key with --api-key-env{usual}."


def _parsed(body: str) -> Any:
    try:
        return json.loads(body, object_hook=_without_echo)
    except (ValueError, RecursionError):
        return body


def _without_echo(fields: dict[str, Any]) -> dict[str, Any]:
    """Drop the fields that quote the conversation, which must not be read as the error."""
    echoes = ("input", "failed_generation", "flagged_input")
    return {name: fields[name] for name in fields if name not in echoes}


def _message_of(error: Any) -> str:
    """Find the error's message, in any of the shapes that servers give it."""
    match error:
        case {"message": str(outer), "metadata": {"raw": raw}}:  # OpenRouter's, and its provider's
            return f"{outer}: {_message_of(_parsed(raw) if isinstance(raw, str) else raw)}"
        case {"error": dict(inner)} | {"message": inner} | {"error": inner} | {"detail": inner}:
            return _message_of(inner)
        case [first, *_]:
            return _message_of(first)
    return str(error)


def _one_line(endpoint: Endpoint, text: str) -> str:
    if len(endpoint.key) >= 8:  # A shorter one is a placeholder, and may be part of any word.
        text = text.replace(endpoint.key, "[key]")
    for name, value in endpoint.own_headers.items():
        for secret in (value, value.split()[-1]):  # also without a scheme, such as Bearer
            edge = r"\b" if len(secret) < 8 and secret.isalnum() else ""
            text = re.sub(edge + re.escape(secret) + edge, f"[{name}]", text)
    text = " ".join(well_formed(text).split()).rstrip(".")
    return text if len(text) <= 300 else text[:300] + "…"
