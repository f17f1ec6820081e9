"""What a run costs, and the limit on that. A scripted reply has 10 tokens in, and 5 out."""

import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from genai_prices.data import providers

from skillyard import Skillyard, SkillyardError, Usage
from skillyard.core.limits import format_cost
from skillyard.core.settings import Settings
from skillyard.models.price_list import read_entry
from skillyard.models.prices import FREE, cost_of, tiers_for
from skillyard.testing import ScriptedModel
from tests.support.model_server import call, judged, raw, say, sse
from tests.workflows.building import agent, flow, node

A_DOLLAR_A_CALL = {"openai-chat:test": {"input": 50_000, "output": 100_000}}
LOOK = call("list_files")
UNCOUNTED = raw({"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]})
SONNET = "anthropic:claude-sonnet-4-5"


def priced(most=None):
    return {"prices": A_DOLLAR_A_CALL, "limits": {"cost_usd": most}}


@pytest.mark.parametrize(
    "vendor, url",
    [
        ("anthropic", "https://api.anthropic.com/v1"),
        ("openai", "https://api.openai.com/v1"),
        ("google", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("deepseek", "https://api.deepseek.com/v1"),
    ],
)
def test_a_cached_entry_gives_what_the_price_list_itself_gives(vendor, url):
    dice, compared = random.Random(1), 0
    for model in next(each for each in providers if each.id == vendor).models:
        tiers = read_entry(model.id, [url]).tiers
        for sent in (900, 200_000, 200_001, 272_001, 900_000) if tiers else ():
            read, written, out = (dice.randrange(sent // 2) for _ in range(3))
            now = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(minutes=dice.randrange(1_200_000))
            theirs = genai_prices.Usage(
                input_tokens=sent,
                output_tokens=out,
                cache_read_tokens=read,
                cache_write_tokens=written,
            )
            right = genai_prices.calc_price(
                theirs, model.id, provider_id=vendor, genai_request_timestamp=now
            )
            ours = cost_of(Usage(sent, out, read, written), tiers, now)
            assert ours == pytest.approx(float(right.total_price)), (model.id, sent, now)
            compared += 1
    assert compared >= 30


@pytest.mark.parametrize(
    "model, settings, kind",
    [
        (SONNET, {}, "listed"),
        (SONNET, {"base_url": "https://api.anthropic.com/v1"}, "listed"),
        (SONNET, {"base_url": "https://gateway.example/v1"}, "unknown"),
        (SONNET, {"base_url": "http://localhost:8000/v1"}, "unknown"),
        ("anthropic:no-such-model", {}, "unknown"),
        ("openai-chat:deepseek-chat", {"base_url": "https://api.deepseek.com/v1"}, "listed"),
        ("openai:gpt-5", {}, "listed"),
        ("openai:gpt-5", {"model_options": {"service_tier": "flex"}}, "unknown"),
        ("local", {}, "free"),
        ("ollama:qwen3:8b", {"base_url": "http://127.0.0.1:1/v1"}, "free"),
        ("ollama:qwen3:8b", {"base_url": "http://192.168.1.7:1/v1"}, "free"),
        ("ollama:gpt-oss:120b-cloud", {"base_url": "http://127.0.0.1:1/v1"}, "unknown"),
        ("ollama:gpt-oss:120b", {"base_url": "https://ollama.com/v1"}, "unknown"),
    ],
)
def test_a_price_belongs_to_a_model_at_a_server(model, settings, kind, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    tiers = tiers_for(Settings(model=model, **settings))
    assert ("free" if tiers == FREE else "listed" if tiers else "unknown") == kind


def test_a_warm_run_has_its_cost_without_importing_the_list(rig, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", rig.server.url)
    cold = rig.run(settings={"model": SONNET, "base_url": None})
    assert cold.usage.cost_usd == pytest.approx((6 * 3 + 4 * 0.3 + 5 * 15) / 1e6)
    rig.server.script(say("Done."), say("Done."))
    code = f"""if True:
        import sys, skillyard
        for more in ({{}}, {{"base_url": "{rig.server.url}"}}):
            print(skillyard.Skillyard("{SONNET}", read_only=True, **more).run("Go").usage.cost_usd)
        print("genai_prices" in sys.modules)"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert said == [str(cold.usage.cost_usd), "None", "False"]


def test_a_cost_is_recorded_so_that_a_later_price_does_not_change_it(rig):
    result = rig.run(LOOK, settings=priced())
    with rig.yard(prices={"openai-chat:test": {"input": 1, "output": 1}}) as yard:
        assert result.usage.cost_usd == yard.runs.result(result.run_id).usage.cost_usd == 2


def test_a_call_without_token_counts_is_not_free(rig):
    assert rig.run(LOOK, UNCOUNTED, settings=priced()).usage == Usage(10, 5, 4, 0, None)


def test_a_limit_stops_a_run_whose_server_counts_no_tokens(rig):
    function = {"name": "list_files", "arguments": "{}"}
    message = {"tool_calls": [{"id": "a", "function": function}]}
    reply = raw({"choices": [{"message": message, "finish_reason": "tool_calls"}]})
    assert rig.run(reply, settings=priced(5)).error.code == "cost_unknown"
    assert len(rig.server.requests) == 1


def test_a_turn_and_its_subagents_start_no_call_past_the_limit(rig):
    result = rig.run(call("delegate", task="Look."), LOOK, LOOK, LOOK, settings=priced(2.5))
    assert (result.error.code, result.error.reason) == ("limit", "cost_usd")
    assert "--max-cost" in result.error.fix
    assert result.usage.cost_usd == len(rig.server.requests) == 3


def test_a_workflows_steps_and_judges_share_the_limit_and_a_map_does_not_collect_it(rig):
    items = node("map", "all", itemsPath="names", maxConcurrency=1, onItemFailure="collect")
    document = flow(
        agent(), items | {"body": node("judge", "said", state={"name": "{item}"}, out="Rating")}
    )
    rig.server.script(call("submit", value={"text": "Hi"}), *[judged(urgent=True)] * 3)
    with rig.yard(**priced(2)) as yard:
        result = yard.workflows.run(document, {"names": ["a", "b", "c"]})
    assert (result.status, result.error.reason) == ("failed", "cost_usd")
    assert result.usage.cost_usd == len(rig.server.requests) == 2


def test_a_judge_that_fails_is_still_paid_for(rig):
    rig.server.script(say("Hmm."), say("Well."))
    with rig.yard(**priced()) as yard:
        result = yard.workflows.run(flow(node("judge", "said", state={"a": "b"}, out="Rating")))
    assert (result.error.code, result.usage.cost_usd) == ("judge_failed", 2)


def test_a_resume_counts_what_was_spent_before_it(rig):
    waiting = rig.run(LOOK, LOOK, settings=priced(1) | {"ask": ["list_files"]})
    with rig.yard() as yard:
        result = yard.runs.approve(waiting.run_id)
    assert (result.error.reason, result.usage.cost_usd) == ("cost_usd", 1)


def test_a_limit_needs_a_price_before_anything_starts(rig):
    with pytest.raises(SkillyardError, match="the setting `prices`") as refusal:
        rig.run(settings={"limits": {"cost_usd": 1}})
    assert refusal.value.code == "price_unknown"
    with rig.yard() as yard:
        assert not (rig.server.requests or yard.runs.list())


def test_a_scripted_model_is_free_so_a_program_with_limits_on_cost_can_be_tested():
    with Skillyard(ScriptedModel("Done."), limits={"daily_cost_usd": 20}) as yard:
        result = yard.run("Go.", max_cost=0.5)
    assert (result.output, result.usage.cost_usd) == ("Done.", 0)


def test_a_project_and_a_bot_can_only_lower_the_limit(rig, home):
    (rig.folder / "skillyard.toml").write_text(
        "limits.cost_usd = 3\nprices.a = {input=0, output=0}"
    )
    assert (Skillyard().settings.limits.cost_usd, Skillyard().settings.prices) == (3, {})
    (home / "config.toml").write_text("limits.cost_usd = 2")
    assert Skillyard().settings.limits.cost_usd == 2
    for name, own, kept in (("low", 1, 1), ("high", 9, 2)):
        rig.bot(name, limits={"cost_usd": own})
        with rig.yard() as yard:
            assert yard.settings_for(bot=name).limits.cost_usd == kept


def test_config_sets_the_price_of_a_name_with_dots_and_hides_headers():
    config = Skillyard().config
    config.set("prices.openai-chat:m-4.1.input", 1)
    with pytest.raises(SkillyardError, match="Set `output` too"):
        config.get()
    config.set("prices.openai-chat:m-4.1.output", 2.5)
    config.set("headers.X-Key", "a-made-up-key")
    assert config.get("prices")["openai-chat:m-4.1"]["output"] == 2.5
    assert config.get()["headers"] == config.get("headers") == {"X-Key": "***"}
    assert config.get("headers.X-Key") == "***"


def test_only_nothing_is_shown_as_nothing():
    shown = list(map(format_cost, (0, 0.0000942, 0.02, 0.0449, 0.5, 1234.567)))
    assert shown == ["$0", "$0.000094", "$0.02", "$0.045", "$0.50", "$1,234.57"]


def test_a_resume_with_a_higher_limit_and_another_model_adds_each_call_at_its_own_price(rig):
    stopped = rig.run(LOOK, settings=priced(1))
    dearer = {"openai-chat:big": {"input": 500_000, "output": 1_000_000}}
    with rig.yard(prices=dearer) as yard:
        result = yard.runs.resume(stopped.run_id, model="openai-chat:big", limits={"cost_usd": 5})
    assert (stopped.error.reason, result.status, result.usage.cost_usd) == (
        "cost_usd",
        "completed",
        11,
    )


@pytest.mark.parametrize("reason", ["MALFORMED_FUNCTION_CALL", "model_context_window_exceeded"])
def test_a_reply_that_ends_in_an_error_is_paid_for_and_meets_the_limit(rig, reason):
    counts = {"usage": {"prompt_tokens": 10, "completion_tokens": 5}}
    unusable = sse({"choices": [{"delta": {}, "finish_reason": reason}]}, counts, "[DONE]")
    write = call("write_file", path="a.txt", text="long " * 2_000)
    result = rig.run(write, LOOK, *[unusable] * 3, settings=priced(3))
    assert (result.error.reason, len(rig.server.requests)) == ("cost_usd", 3)
    assert (result.usage.output_tokens, result.usage.cost_usd) == (15, 3)


def test_an_attempt_that_breaks_off_is_paid_for_as_far_as_the_server_counted(rig, monkeypatch):
    monkeypatch.setattr("skillyard.models.transport.FIRST_WAIT_SECONDS", 0)
    counted = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}
    result = rig.run(raw(sse(counted), drop=True), raw(sse(counted)), settings=priced())
    assert (result.output, result.usage.cost_usd) == ("Done.", 3)
    assert [each.usage.cost_usd for each in rig.facts("reply.discarded")] == [1, 1]
    with rig.yard() as yard:
        assert yard.usage().total.cost_usd == 3
