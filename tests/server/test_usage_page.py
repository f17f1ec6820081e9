"""The page of usage: its chart, its table and the daily cap."""

from datetime import date

import pytest

from skillyard import Scope
from skillyard.core.usage import report
from skillyard.server.pages.usage import chart_of
from tests.runtime.test_cost import A_DOLLAR_A_CALL
from tests.server.reading import read
from tests.support.model_server import say
from tests.support.rig import load

DAYS = [date(2026, 1, day) for day in (1, 2, 3)]


def chart(by, cap=None, unpriced=0, **dollars):
    keys = {"first": "2026-01-01", "third": "2026-01-03"}
    groups = [([keys.get(k, k)], (1, 90, 10, 0, 0, usd, unpriced)) for k, usd in dollars.items()]
    return chart_of(report(None, by, groups), DAYS, cap)


def test_a_chart_has_every_day_and_the_cap_if_it_is_within_the_axis():
    drawn = chart("day", cap=2, first=1, third=3.2)
    bars = [(bar.figure, bar.share) for bar in drawn.bars]
    assert bars == [("$1.00", 0.25), ("$0", 0), ("$3.20", 0.8)]
    assert (drawn.measure, drawn.top, drawn.cap) == ("Cost", "$4.00", 0.5)
    assert chart("day", cap=5, first=1).cap is None and chart("model", cap=1, a=2).cap is None


def test_a_chart_shows_tokens_where_the_cost_is_nothing_or_partly_unknown():
    for drawn in (chart("day", cap=1, first=0), chart("day", cap=1, unpriced=1, first=2)):
        assert (drawn.measure, drawn.bars[0].figure, drawn.cap) == ("Tokens", "100", None)


@pytest.mark.slow
def test_the_page_shows_the_tokens_own_scope_by_day_model_and_skill(rig, served):
    rig.skill("count")
    rig.settings["prices"] = A_DOLLAR_A_CALL
    rig.run(load("count"))
    rig.server.script(say("Done."))
    with rig.yard() as yard:
        yard.with_scope(Scope(user="ada")).run("Go.")
    assert rig.cli("config", "set", "limits.daily_cost_usd", "2").returncode == 0
    api = served.start().api

    page = read(api, "/usage")
    assert "Today$2.00 of a daily cap of $2.00" in page.text and "cap is reached" in page.text
    assert page.values("height", "rect").count("100.00%") == 1
    assert "openai-chat:test $2.00 22010" in read(api, "/usage?by=model").text
    assert "No skill $1.00 1105 count $1.00 1105" in read(api, "/usage?by=skill").text
    hers = read(served.client(served.token_for(user="ada")), "/usage?by=skill").text
    assert "Total $1.00 1105" in hers and "count $" not in hers and "is reached" not in hers
    for address in ("/usage?by=scope", "/usage?days=0", "/usage?days=367"):
        read(api, address, 400)
