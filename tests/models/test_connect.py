"""Choosing a model: what is refused, and where keys and base URLs come from."""

import subprocess
import sys

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.models.connect import ModelChoice, check, is_local, key_hint, pending_download
from skillyard.models.providers import PROVIDERS, resolve
from tests.models.asking import ask
from tests.support.model_server import say

URL = "http://127.0.0.1:1/v1"


def refusal(*choice):
    with pytest.raises(SkillyardError) as raised:
        check(ModelChoice(*choice))
    assert raised.value.bad_input and "hunter2" not in str(raised.value)
    return raised.value


@pytest.mark.parametrize(
    ("choice", "code", "fix"),
    [
        (("antropic:m",), "model_not_found", "Did you mean 'anthropic'?"),
        (("gpt-5",), "model_not_found", "PROVIDER:NAME"),
        (("openai:",), "model_not_found", "openai:NAME"),
        (("gemini:m",), "key_missing", "GEMINI_API_KEY"),
        (("openai:m", "localhost:8000"), "base_url_invalid", "http://"),
        (("openai:m", "http://[::1"), "base_url_invalid", "http://"),
        (("openai:m", "http://host:port"), "base_url_invalid", "http://"),
        (("openai:m", "https://me:hunter2@host/v1"), "base_url_invalid", "variable"),
        (("local", URL), "base_url_invalid", "openai-chat:NAME"),
        (("local:absent.gguf",), "model_not_found", "GGUF"),
        (("local:",), "model_not_found", "GGUF"),
        ((f"local:{__file__}",), "model_file_invalid", "GGUF"),
        (("openai:m", URL, {"tools": []}), "model_option_invalid", "Leave it out"),
        (("local", None, {"messages": []}), "model_option_invalid", "Leave it out"),
        (("openai:m", URL, {"seed": object()}), "model_option_invalid", "plain values"),
    ],
)
def test_a_choice_that_cannot_work_is_refused_with_its_fix(choice, code, fix):
    assert refusal(*choice).code == code
    assert fix in refusal(*choice).fix


def test_a_mangled_key_is_refused_unseen(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2\nmore")
    assert refusal("openai:m").code == "key_invalid"


def test_local_without_its_extra_gives_the_install_line_and_other_choices(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(SkillyardError, match=r'pip install "\.\[local]".*ollama:NAME') as raised:
        check(ModelChoice("local"))
    assert (raised.value.code, raised.value.bad_input) == ("extra_missing", False)


@pytest.mark.parametrize(
    ("provider", "variable", "header", "value"),
    [
        ("openai", "OPENAI_API_KEY", "authorization", "Bearer k"),
        ("deepseek", "DEEPSEEK_API_KEY", "authorization", "Bearer k"),
        ("anthropic", "ANTHROPIC_API_KEY", "x-api-key", "k"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "authorization", "Bearer k"),
        ("ollama", "OPENAI_API_KEY", "authorization", None),
    ],
)
def test_a_provider_sends_its_own_key_only(server, monkeypatch, provider, variable, header, value):
    monkeypatch.setenv(variable, "k\n")
    monkeypatch.setenv(PROVIDERS[provider].url_variable, server.url)
    server.script(say("ok"))
    ask(server, provider)
    assert server.headers[0].get(header) == value


@pytest.mark.parametrize("prefix", PROVIDERS)
def test_a_providers_key_is_for_its_own_server_and_that_of_its_variable(monkeypatch, prefix):
    provider, name = PROVIDERS[prefix], f"{prefix}:m"
    monkeypatch.setenv(provider.key_variables[-1], "k")
    monkeypatch.setenv(provider.url_variable, "https://gate.example/v1")
    for url in (None, provider.base_url, "https://GATE.example:443/other"):
        assert resolve(name, url).key == "k"
    others = ("http://gate.example/v1", "https://gate.example:8443", "https://gate.example.test")
    for url in (*others, provider.base_url.replace("://", "://x"), URL):
        assert resolve(name, url).key == ""


def test_a_named_variable_is_the_key_in_place_of_the_providers(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "theirs")
    assert "MINE, which is not set" in refusal("openai:m", URL, {}, (), "MINE").message
    assert refusal("openai:m", URL, {}, (), "sk-hunter2").code == "key_missing"
    monkeypatch.setenv("MINE", "mine")
    assert [resolve("openai:m", url, "MINE").key for url in (URL, None)] == ["mine", "mine"]


@pytest.mark.parametrize(
    ("provider", "variable", "value", "url"),
    [
        ("openai", "OPENAI_BASE_URL", "https://h/v1/?v=2", "https://h/v1/responses?v=2"),
        ("anthropic", "ANTHROPIC_BASE_URL", "https://h/a", "https://h/a/v1/messages"),
        ("anthropic", "ANTHROPIC_BASE_URL", "https://h/v1/", "https://h/v1/messages"),
        ("ollama", "OLLAMA_HOST", "box", "http://box:11434/api/chat"),
        ("ollama", "OLLAMA_HOST", "", "http://127.0.0.1:11434/api/chat"),
    ],
)
def test_a_url_variable_is_read_as_its_vendor_means_it(monkeypatch, provider, variable, value, url):
    monkeypatch.setenv(variable, value)
    assert resolve(f"{provider}:m", None).url == url


def test_a_model_name_may_hold_colons():
    assert resolve("ollama:qwen3:8b", None).model == "qwen3:8b"


def test_only_the_starter_model_is_downloaded():
    choices = [ModelChoice(name) for name in ("local", "local:a.gguf", "ollama:local")]
    assert [is_local(choice) for choice in choices] == [True, True, False]
    assert [pending_download(choice) for choice in choices] == [6_167_445_742, 0, 0]


def test_a_key_at_hand_earns_a_hint(monkeypatch):
    assert key_hint() == ""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "hunter2")
    assert "-m anthropic:NAME" in key_hint() and "hunter2" not in key_hint()


def test_checking_a_choice_imports_nothing_heavy():
    program = """
import sys
from skillyard.models.connect import ModelChoice, check, pending_download
check(ModelChoice("local")), pending_download(ModelChoice("local"))
print(*{"httpx2", "numpy", "gguf", "xllamacpp"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == []
