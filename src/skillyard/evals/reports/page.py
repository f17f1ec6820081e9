"""An eval as one HTML page, with no script and nothing to fetch.

The server's own page shows the same `report`, with `STYLE`.
"""

from collections.abc import Callable
from importlib.resources import files
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

from skillyard.core.text import counted, some_of
from skillyard.evals.reports import wording
from skillyard.evals.reports.chart import chart
from skillyard.evals.reports.markup import tag
from skillyard.evals.results import Arm, Attempt, CaseResult, CheckResult, EvalResult

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
STYLE = files(__package__).joinpath("report.css").read_text("utf-8")
_LONGEST_ANSWER = 10_000
_HEADLINES = {"helps": "{} helps", "hurts": "{} hurts", "unclear": "Unclear whether {} helps"}
_MARKS = {
    True: ("good", "✓", "Passed"),
    False: ("bad", "✗", "Failed"),
    None: ("warn", "!", "Error"),
}

RunLink: TypeAlias = Callable[[str], str] | None
"""Gives the address of a run's page from its id, where runs have pages."""


def page(result: EvalResult) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("title", f"Eval of {result.skill.name}"),
        tag("style", files(__package__).joinpath("page.css").read_text("utf-8"), STYLE),
    )
    body = tag("main", tag(f"h1.{result.verdict}", headline(result)), report(result))
    root = tag("html", head, tag("body", body), lang="en")
    return f"<!doctype html>\n{tostring(root, 'unicode', method='html')}\n"


def headline(result: EvalResult) -> str:
    return _HEADLINES[result.verdict].format(result.skill.name)


def report(result: EvalResult, link: RunLink = None) -> Element:
    """Return all that comes under the headline."""
    cases = [_case(result, case, link) for case in result.cases]
    return tag("div.report", _header(result), *_figures(result), tag("h2", "Cases"), *cases)


def _header(result: EvalResult) -> Element:
    facts = {
        "Model": result.model,
        "Judge": result.judge,
        "Size": wording.scope(result),
        "Status": result.status,
        "Skill's digest": result.skill.digest.rpartition(":")[2][:12],
        "Eval": result.eval_id,
    }
    listed = [tag("div", tag("dt", name), tag("dd", fact)) for name, fact in facts.items() if fact]
    return tag(
        "header",
        tag("p.muted", result.reason),
        tag("dl", *listed),
        *(tag("p.caveat", text) for text in wording.caveats(result)),
    )


def _figures(result: EvalResult) -> list[Element]:
    cards = []
    if any(arm.attempts for arm in result.arms.values()):
        passes = chart(wording.pass_rates(result))
        paired = f"What the skill adds to the pass rate, on {counted(result.lift.cases, 'case')}."
        cards += [
            _card("Pass rate", "The share of checks that passed.", passes),
            _card("Lift", paired, chart([wording.lift(result)])),
            _card("An attempt's cost", "The mean, without the judge.", _costs(result)),
        ]
    if rates := wording.trigger_rates(result):
        cards.append(_card("Triggering", "How often the skill was loaded.", chart(rates)))
    legend = "A dot is the mean of the cases, and a bar its 95% interval."
    parts = [tag("div.panels", *cards), tag("p.muted", legend)] if cards else []
    if result.weak_checks:
        items = [tag("li", tag("b", f"{c.case_id}: "), c.text) for c in result.weak_checks]
        title = f"{counted(len(items), 'check')} passed in both arms every time"
        advice = tag("p.muted", "Such a check proves nothing about the skill. Make it harder.")
        parts.append(tag("details.card.weak", tag("summary", title), advice, tag("ul", *items)))
    return parts


def _card(title: str, note: str, content: Element) -> Element:
    return tag("section.card", tag("h2", title), tag("p.muted", note), content)


def _costs(result: EvalResult) -> Element:
    rows = [tag("tr", tag("td"), *(tag("th", name, scope="col") for name in wording.COSTS))]
    for arm in result.arms:
        cells = [tag("td", cell) for cell in wording.costs(result, arm)]
        rows.append(tag("tr", tag("th", wording.ARMS[arm], scope="row"), *cells))
    return tag("table", *rows)


def _case(result: EvalResult, case: CaseResult, link: RunLink) -> Element:
    arms = [arm for arm in result.arms if case.attempts_in(arm)]
    scores = [(wording.ARMS[arm], case.score(arm)) for arm in arms]
    figures = [f"{label} {wording.percent(score)}" for label, score in scores if score is not None]
    if case.should_trigger is not None:
        wanted = "should" if case.should_trigger else "should not"
        figures.append(f"Loaded {wording.percent(case.trigger_rate)} ({wanted})")
    if errors := sum(attempt.is_error for attempt in case.attempts):
        figures.append(counted(errors, "error"))
    summary = tag(
        "summary",
        tag("span.title", tag("b", f"{case.id} "), case.prompt[:200]),
        tag("span.scores", *(tag("span", text) for text in figures or ["Not graded"])),
    )
    origin = tag("p.muted", "A model wrote this case.") if case.model_written else None
    sides = tag("div.arms", *(_arm(case, arm, link) for arm in arms))
    return tag("details.card.case", summary, tag("pre", case.prompt, tabindex=0), origin, sides)


def _arm(case: CaseResult, arm: Arm, link: RunLink) -> Element:
    attempts = [_attempt(attempt, link) for attempt in case.attempts_in(arm)]
    return tag("section", tag("h3", wording.ARMS[arm]), *attempts)


def _attempt(attempt: Attempt, link: RunLink) -> Element:
    about = [f"Attempt {attempt.number}", f"{attempt.seconds:,.1f} s"]
    if attempt.triggered is not None:
        about.append("skill loaded" if attempt.triggered else "skill not loaded")
    answer = attempt.answer[:_LONGEST_ANSWER]
    if answer != attempt.answer:
        answer += "…" if link else f"…\n\nFor the rest: skillyard runs show {attempt.run_id}"
    run = tag("a", attempt.run_id, href=link(attempt.run_id)) if link else attempt.run_id
    made = some_of([artifact.path for artifact in attempt.artifacts])
    return tag(
        "article",
        tag("p.muted", " · ".join(about)),
        tag("p.caveat", f"Not counted. {attempt.error.message}") if attempt.error else None,
        *map(_check, attempt.checks),
        tag("pre", answer, tabindex=0) if answer else None,
        tag("p.muted", f"Files: {made}") if made else None,
        tag("code.muted", run),
    )


def _check(check: CheckResult) -> Element:
    tone, mark, label = _MARKS[check.passed]
    words = tag("div", tag("p", check.text), tag("p.muted", check.evidence))
    return tag("div.check", tag(f"b.{tone}", mark, role="img", aria_label=label), words)
