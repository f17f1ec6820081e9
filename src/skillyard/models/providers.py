"""Turns `provider:model` into an endpoint, with each vendor's usual URL and variables."""

import os
import re
from collections.abc import Iterable
from urllib.parse import parse_qs, urlsplit

import msgspec

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.models.wire import anthropic, chat, ollama, responses
from skillyard.models.wire.codec import Codec, bearer
from skillyard.models.wire.reply import Json


class Provider(msgspec.Struct, frozen=True):
    codec: Codec
    base_url: str
    url_variable: str
    key_variables: tuple[str, ...]
    needs_key: bool = True


PROVIDERS = {
    "openai": Provider(
        responses, "https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)
    ),
    "openai-chat": Provider(
        chat, "https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)
    ),
    "anthropic": Provider(
        anthropic,
        "https://api.anthropic.com/v1",
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    "gemini": Provider(
        chat,
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
    "deepseek": Provider(
        chat, "https://api.deepseek.com/v1", "DEEPSEEK_BASE_URL", ("DEEPSEEK_API_KEY",)
    ),
    "openrouter": Provider(
        chat, "https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL", ("OPENROUTER_API_KEY",)
    ),
    "ollama": Provider(
        ollama, "http://127.0.0.1:11434/v1", "OLLAMA_HOST", ("OLLAMA_API_KEY",), needs_key=False
    ),
}
PREFIXES = (*PROVIDERS, "local")
"""The prefixes of model names that need no plugin."""


class Endpoint(msgspec.Struct, frozen=True):
    """Where one model is reached. `name` is the user's name for it, and `model` the server's."""

    name: str
    model: str
    codec: Codec
    base_url: str
    key: str = ""
    key_variable: str = ""
    """Where its key is read from. Empty if no variable is meant for this server."""
    embedded: bool = False
    own_headers: dict[str, str] = {}
    """The user's, by lower-case name. Their values are secret."""
    stream: bool = True

    def __repr__(self) -> str:
        return f"<Endpoint {self.name} at {self.address}>"

    @property
    def url(self) -> str:
        base = urlsplit(self.base_url)
        root = base.path.rstrip("/").removesuffix("/v1" if self.codec is ollama else "")
        return base._replace(path=root + self.codec.PATH).geturl()

    @property
    def defaults(self) -> Json:
        """The fields of a request that a model option may replace."""
        if self.name.startswith("openrouter:") and "anthropic/" in self.model:
            return self.codec.DEFAULTS | {"cache_control": anthropic.DEFAULTS["cache_control"]}
        return self.codec.DEFAULTS

    @property
    def address(self) -> str:
        """The base URL for messages: without its query, where some gateways take a key."""
        return self.base_url.partition("?")[0]

    @property
    def origin(self) -> str:
        """The model and its host. Signed reasoning is sent back only to the same origin."""
        return f"{self.name}@{urlsplit(self.base_url).hostname}"

    @property
    def headers(self) -> dict[str, str]:
        if self.embedded:  # llama.cpp closes connections that it has offered to keep.
            return self.codec.headers(self.key) | {"connection": "close"}
        if self.key_variable == "ANTHROPIC_AUTH_TOKEN":
            return self.codec.headers("") | bearer(self.key) | self.own_headers
        return self.codec.headers(self.key) | self.own_headers


def check_name(name: str, more_prefixes: Iterable[str] = ()) -> None:
    prefix, _, model = name.partition(":")
    if prefix not in (known := [*PROVIDERS, *more_prefixes]):
        raise bad_input(
            "model_not_found",
            f"The model '{name}' does not start with a known provider.",
            did_you_mean(prefix.lower(), [*known, "local"])
            + f"Use local, or PROVIDER:NAME with one of {', '.join(known)}.",
        )
    if not model.strip():
        raise bad_input("model_not_found", f"'{name}' names no model.", f"Write {prefix}:NAME.")


def resolve(name: str, base_url: str | None, api_key_env: str | None = None) -> Endpoint:
    """Find a model's endpoint. A provider's key goes only to its own or its URL variable's host."""
    prefix, _, model = name.partition(":")
    check_name(name)
    provider = PROVIDERS[prefix]
    if base_url:
        check_url(base_url, "The base URL")
        _refuse_key_in(base_url, provider)
    given_url = base_url or _url_in_environment(prefix)
    url = given_url or provider.base_url
    if api_key_env:
        variable, key = api_key_env, _named_key(api_key_env)
    elif _server(url) == _server(provider.base_url) or _is_in_environment(prefix, url):
        variable, key = find_key(provider)
    else:
        variable, key = "", ""
    if provider.needs_key and not (key or given_url):
        fix = f"Set {variable}, or name a server that needs none with --base-url."
        raise bad_input("key_missing", f"{name} needs an API key.", fix)
    if not (key.isascii() and key.isprintable()):
        problem = f"{variable} holds characters that no key has."
        raise bad_input("key_invalid", problem, "Copy the key again.")
    return Endpoint(name, model, provider.codec, url, key, variable)


def find_key(provider: Provider) -> tuple[str, str]:
    """Return the variable that holds the key, or that should, and its value."""
    for variable in provider.key_variables:
        if key := os.environ.get(variable, "").strip():
            return variable, key
    return provider.key_variables[0], ""


def _named_key(variable: str) -> str:
    if key := os.environ.get(variable, "").strip():
        return key
    # Anything but a usual name may be the key itself, given by mistake.
    which = variable if re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) else "a variable"
    fix = "Put the key in a variable, and give the name of that."
    raise bad_input("key_missing", f"--api-key-env names {which}, which is not set.", fix)


def _refuse_key_in(base_url: str, provider: Provider) -> None:
    """Refuse a key in a base URL's query: a run records that URL, but not a URL variable."""
    names = parse_qs(urlsplit(base_url).query)
    if any(re.search(r"(key|token|secret|password|signature)$", each, re.I) for each in names):
        fix = f"A run records its base URL. Give this one in {provider.url_variable} instead."
        raise bad_input("base_url_invalid", "The base URL holds a key in its query.", fix)


def _server(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _is_in_environment(prefix: str, url: str) -> bool:
    """Whether the provider's URL variable names the same server."""
    try:
        return _server(url) == _server(_url_in_environment(prefix))
    except SkillyardError:  # --base-url overrides the variable, even a wrong one
        return False


def _url_in_environment(prefix: str) -> str:
    """Read a provider's URL variable. Anthropic's lacks `/v1`, and Ollama's may be a bare host."""
    if not (value := os.environ.get(PROVIDERS[prefix].url_variable, "").strip()):
        return ""
    bare_host = prefix == "ollama" and "://" not in value
    url = f"http://{value}" if bare_host else value
    check_url(url, PROVIDERS[prefix].url_variable)
    parts = urlsplit(url)
    if bare_host and parts.port is None:
        parts = parts._replace(netloc=f"{parts.netloc}:11434")
    if prefix in ("anthropic", "ollama"):
        parts = parts._replace(path=parts.path.rstrip("/").removesuffix("/v1") + "/v1")
    return parts.geturl()


def check_headers(headers: dict[str, str]) -> None:
    """Refuse a header that cannot be sent, without quoting its value."""
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            fix = "Use letters, digits and hyphens, as in X-Team=7."
            raise bad_input("header_invalid", "A header's name is not valid.", fix)
        if name.lower() in ("content-length", "content-type", "transfer-encoding"):
            problem = f"The header {name} would replace what Skillyard itself sends."
            raise bad_input("header_invalid", problem, "Leave it out.")
        if not value.strip():
            raise bad_input(
                "header_missing",
                f"The header {name} has no value. A run or schedule records only its name.",
                f"Give this process SKILLYARD_HEADERS='{name}=VALUE', or the setting headers,"
                " with the run's model and base URL.",
            )
        if not (value.isascii() and value.isprintable()):
            problem = f"The header {name} holds characters that cannot be sent."
            raise bad_input("header_invalid", problem, "Use printable ASCII.")


def check_url(url: str, source: str) -> None:
    """Refuse an unusable URL, without quoting it: it may be a key in the wrong place."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        fix = "Write it in full, like http://localhost:8000/v1."
        raise bad_input("base_url_invalid", f"{source} is not an http or https URL.", fix)
    if "@" in parts.netloc:
        fix = (
            "A run records its base URL. Put the key in a variable, and name it with --api-key-env."
        )
        raise bad_input("base_url_invalid", f"{source} holds a user name or password.", fix)
