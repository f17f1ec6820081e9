"""A scripted server, and the waits that back-off asked for instead of sleeping."""

import pytest

from tests.support.model_server import ModelServer


@pytest.fixture(autouse=True)
def no_vendor_settings(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    monkeypatch.delenv("OLLAMA_HOST", raising=False)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr("skillyard.models.transport.sleep", sleep)
    return asked


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(params=["openai-chat", "openai", "anthropic"])
def provider(request):
    return request.param
