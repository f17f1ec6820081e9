import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError
from skillyard.core.results import Artifact
from skillyard.evals.reports.junit import junit
from skillyard.evals.reports.page import page
from skillyard.evals.reports.viewer import write_viewer
from skillyard.evals.results import Attempt, CaseResult, CheckResult
from tests.evals.graded import attempt, case, result_of

MARKUP = "</pre></style>\"'><script>alert(1)</script><img src=x>]]>&amp;"


def result_with(text):
    fields = {"run_id": "run_1", "answer": text, "artifacts": [Artifact(text, 1, "")]}
    made = Attempt(arm="with_skill", checks=[CheckResult(text, False, text)], **fields)
    return result_of(CaseResult(id=text, prompt=text, attempts=[made]), model=text, warnings=[text])


def parsed(html):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: tags.append((name, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(html)
    return tags, texts


def test_text_in_the_page_stays_text():
    tags, texts = parsed(page(result_with(MARKUP)))
    assert tags == parsed(page(result_with("plain")))[0]
    assert MARKUP in texts
    assert not [name for name, found in tags if name == "script" or {"src", "href"} & set(found)]


def test_the_chart_draws_the_lift_and_its_interval_to_scale():
    result = result_of(*[case("p", "f")] * 5, *[case("p", "p")] * 5)
    tags, texts = parsed(page(result))
    bar = [found for _, found in tags if found.get("class") == "range"][-1]
    drawn = [float(bar[end].rstrip("%")) / 50 - 1 for end in ("x1", "x2")]
    assert drawn == pytest.approx(result.lift.interval, abs=0.002)
    assert [found["cx"] for name, found in tags if name == "circle"] == ["100.0%", "50.0%", "75.0%"]
    assert "5 checks passed in both arms every time" in texts


def test_junit_is_valid_with_any_character():
    document = junit(result_with(MARKUP + "\x00\x1b[31m\ufffe\ud800é"), [])
    failure = ElementTree.fromstring(document.encode()).find(".//failure")
    assert MARKUP + r"\x00\x1b[31m\ufffe\ud800é" in failure.text


def test_junit_tells_a_failure_from_an_error_and_ignores_the_other_arm():
    loaded = [attempt("with_skill", "", triggered=True)]
    unwanted = CaseResult(id="t", prompt="", should_trigger=False, attempts=loaded)
    cases = [case("p !", "f"), case("p f", "p"), case("!", "p"), case("", ""), unwanted]
    suite = ElementTree.fromstring(junit(result_of(*cases), ["Too low."]))[0]
    outcomes = [test[0].tag if len(test) else None for test in suite]
    assert outcomes == [None, "failure", "error", "skipped", "failure", "failure"]
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == list("6311")


def test_the_viewer_gets_each_graded_attempt_with_its_files(tmp_path):
    files = [Artifact("a/answer.md", 1, ""), Artifact("b/answer.md", 1, "")]
    made = attempt("with_skill", "pf", answer="Hello.", artifacts=files)
    first = CaseResult(id="../up", prompt="Greet.", attempts=[made])
    result = result_of(first, case("p !", "f"))
    write_viewer(result, tmp_path, lambda _, path: [path.encode()])

    run = tmp_path / "eval-1/with_skill/run-1"
    outputs = {path.name: path.read_text() for path in (run / "outputs").iterdir()}
    assert outputs == {
        "answer.md": "Hello.",
        "answer-2.md": "a/answer.md",
        "answer-3.md": "b/answer.md",
    }
    grading = json.loads((run / "grading.json").read_text())
    assert grading["expectations"][1] == {"text": "check 2", "passed": False, "evidence": "seen"}
    benchmark = json.loads((tmp_path / "benchmark.json").read_text())
    assert [each["result"]["pass_rate"] for each in benchmark["runs"]] == [0.5, 1, 0]
    assert list(benchmark["run_summary"]) == ["with_skill", "without_skill", "delta"]


def test_a_viewer_folder_takes_the_same_eval_again_but_no_other(tmp_path):
    result = result_of(case("p", "f"))
    write_viewer(result, tmp_path, None)
    write_viewer(result, tmp_path, None)
    with pytest.raises(SkillyardError, match="not empty"):
        write_viewer(replace(result, eval_id="eval_2"), tmp_path, None)


def test_the_viewer_is_given_no_script_tag_as_text_and_files_stay_whole(tmp_path):
    result = result_with("<SCRIPT>a</script>b.html")
    write_viewer(result, tmp_path, lambda *_: [MARKUP.encode()])
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    risky = [path for path in files if re.search("(?i)</?script", path.read_text())]
    assert [(path.suffix, path.read_text()) for path in risky] == [(".download", MARKUP)]
