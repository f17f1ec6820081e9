"""What a terminal is offered when no model is set."""

import pytest

from skillyard.cli import first_run, terminal
from skillyard.models.providers import PROVIDERS
from tests.cli.screen import Screen
from tests.support.listing_server import ListingServer
from tests.support.model_server import say


@pytest.fixture
def servers(monkeypatch):
    """An Ollama, and one server for every vendor."""
    with (
        ListingServer("old:1b", "nomic-embed-text:latest", "new:8b") as ollama,
        ListingServer("older", "newer") as vendor,
    ):
        for prefix, provider in PROVIDERS.items():
            monkeypatch.setenv(
                provider.url_variable, (ollama if prefix == "ollama" else vendor).url
            )
        monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "a-made-up-key")
        yield ollama, vendor


def test_a_provider_is_contacted_once_it_is_chosen_and_the_choice_is_saved(rig, home, servers):
    _, vendor = servers
    (home / "config.toml").write_text("# mine\n[limits]\nrounds = 9  # few\n")
    vendor.script(say("Hello there."))
    with Screen(rig.command("run", "Hi")) as screen:
        screen.expect("1  ollama:new:8b")
        screen.expect("3  anthropic      with your ANTHROPIC_API_KEY")
        screen.expect("4  local")
        screen.expect("Which one? [ollama:new:8b]: ")
        assert vendor.connections == 0
        screen.press("3\n")
        screen.expect("1  newer")
        screen.expect("name: ")
        screen.press("1\n")
        screen.expect("Hello there.")
        assert screen.finish() == 0
    assert screen.text.endswith("10 tokens in (4 cached), 5 out, cost unknown\n")
    assert vendor.requests[0]["model"] == "newer"
    assert vendor.listings[0][1]["x-api-key"] == "a-made-up-key"
    saved = (home / "config.toml").read_text()
    assert all(each in saved for each in ("# mine", "# few", 'model = "anthropic:newer"'))


@pytest.mark.parametrize("why", ["pipe", "script", "flag", "variable", "saved", "bot"])
def test_nothing_is_asked_or_probed_without_need(why, home, servers, monkeypatch):
    monkeypatch.setattr(terminal, "is_interactive", lambda: why != "pipe")
    if why == "variable":
        monkeypatch.setenv("SKILLYARD_MODEL", "local")
    if why == "saved":
        (home / "config.toml").write_text('model = "local"')
    given = {"model": "local" if why == "flag" else None, "bot": why == "bot"}
    assert not first_run.offer_models(given, why == "script")
    assert [each.connections for each in servers] == [0, 0]


def test_enter_alone_never_chooses_a_paid_model_and_one_offer_is_no_choice(servers, monkeypatch):
    monkeypatch.setattr(terminal, "is_interactive", lambda: True)
    monkeypatch.setattr(first_run.questions, "_read", lambda prompt: "")
    with ListingServer() as empty:
        monkeypatch.setenv("OLLAMA_HOST", empty.url)
        with monkeypatch.context() as patch:
            patch.delenv("ANTHROPIC_API_KEY")
            assert not first_run.offer_models({})
        assert first_run.offer_models({})
    assert first_run.user_file().read_text() == 'model = "local"\n'
    assert [path for path, _ in empty.listings] == ["/v1/models"] * 2
