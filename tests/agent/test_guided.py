"""Guided mode, with a scripted server in the local model's place. All else is real."""

import json

import pytest

from skillyard import Skillyard
from skillyard.agent.guided import claims
from skillyard.core.events import TextDelta
from tests.support.model_server import ModelServer, Turn, call, say

TASK = "Count the stock for 2031"
PRINTED = "Stock: 1419.50 kg, down -3 since 2025-01-06."
FILES = {
    "skills/count/SKILL.md": "---\nname: count\n"
    "description: Count the stock on warehouse shelves.\n---\n"
    "Run `python scripts/count.py FILE`.",
    "skills/count/scripts/count.py": "import sys\nprint(len([*open(sys.argv[1])]), 'items')",
    "skills/rules/SKILL.md": "---\nname: rules\ndescription: Rules for travel.\n---\n"
    "Read a file in `docs/`.",
    "skills/rules/docs/hotels.md": "Up to 165 euros a night.",
    "skills/rules/docs/meals.md": "Up to 47 euros a day.",
    "stock list.txt": "nuts\nbolts\nwashers\n",
    "big.log": "a line of 9 things\n" * 500,
    "t.csv": "name;n\na;40\nb;2\n",
    "big.txt": "a line of 9 things\n" * 500,
}


def step(**kind):
    return say(json.dumps(kind))


COUNT = step(run="python scripts/count.py stock list.txt")
CHOOSE = step(skill="count")
NONE = step(skill="read-prose")
THREE = step(answer="You have 3 items.")


def offered(request):
    choices = request["response_format"]["json_schema"]["schema"]["anyOf"]
    return {kind: schema for each in choices for kind, schema in each["properties"].items()}


def asked(request):
    return "\n".join(message["content"] for message in request["messages"])


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def streamed():
    return []


@pytest.fixture
def run(server, streamed, tmp_path, monkeypatch):
    monkeypatch.setattr("skillyard.runtime.context.is_starter", lambda _: True)
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def watch(event):
        if isinstance(event.data, TextDelta):
            streamed.append(event.data.text)

    def run(*replies, task=TASK, files=("stock list.txt",), settings=(), **options):
        server.script(*replies, say("out of replies"))
        settings = {"base_url": server.url, "skill_dirs": ["skills"], **dict(settings)}
        with Skillyard("openai-chat:small", **settings) as yard:
            return yard.run(task, files=files, on_event=watch, **options)

    return run


def test_a_skills_script_is_run_before_an_answer_is_offered(run, server, streamed):
    result = run(CHOOSE, COUNT, THREE)

    assert (result.output, streamed) == ("You have 3 items.", ["You have 3 items."])
    assert ([skill.name for skill in result.skills], result.usage.output_tokens) == (["count"], 15)
    _, first, second = server.requests
    assert list(offered(first)) == ["run"]
    assert "answer" in offered(second)
    assert second["messages"][:3] == first["messages"][:3]  # so that the prompt cache holds
    assert not any(request.get("tools") for request in server.requests)


def test_a_reference_is_read_before_the_answer_and_only_once(run, server):
    replies = step(skill="rules"), step(read="docs/hotels.md"), step(answer="€165.")
    result = run(*replies, task="Hotel rules for travel?", files=())

    assert result.output == "€165."
    assert offered(server.requests[1]) == {"read": {"enum": ["docs/hotels.md", "docs/meals.md"]}}
    assert offered(server.requests[2])["read"] == {"enum": ["docs/meals.md"]}


def test_the_model_chooses_when_no_skill_is_a_clear_match(run, server):
    result = run(step(skill="small-talk"), step(answer="Shares."), task="A stock?", files=())

    assert offered(server.requests[0]) == {"skill": {"enum": ["count", "small-talk"]}}
    assert (result.output, result.skills) == ("Shares.", [])


def test_a_clear_match_is_loaded_unasked(run, tmp_path):
    for name in "abcdefghij":
        (tmp_path / "skills" / name).mkdir()
        (tmp_path / "skills" / name / "SKILL.md").write_text(
            f"---\nname: {name}\ndescription: Other.\n---\nOther."
        )

    assert run(COUNT, THREE, task="Count the warehouse shelves").output == "You have 3 items."


def test_a_short_file_is_read_whole_without_asking(run, server):
    assert run(NONE, step(answer="Washers."), task="What is last?").output == "Washers."
    assert "washers" in asked(server.requests[1])


def test_a_long_file_must_be_computed_over(run, server):
    replies = step(expression="9"), step(search="How"), step(expression="print(len(lines))")
    result = run(*replies, step(answer="500."), task="How long?", files=["big.txt"])

    assert result.output == "500."
    assert ["answer" in offered(each) for each in server.requests] == [False] * 3 + [True]


@pytest.mark.parametrize("command", ["head -2 big.log", "cat big.log", "echo No big.log; :"])
def test_a_glance_a_flood_or_an_echo_is_not_computing(run, server, command):
    run(step(run=command), task="How long?", files=["big.log"])

    assert "answer" not in offered(server.requests[1])


def test_a_table_is_loaded_for_an_expression(run):
    total = step(expression="sum(row['n'] for row in rows)")

    assert run(total, step(answer="42."), task="Total?", files=["t.csv"]).output == "42."


def test_with_no_way_to_see_a_file_it_says_that_it_cannot(run, server):
    result = run(task="How long?", files=["big.txt"], settings={"read_only": True})

    assert (result.error.code, server.requests) == ("model_failed", [])
    assert "could not read or compute over big.txt" in result.error.message


def test_a_file_that_was_asked_for_is_written_first_and_its_figures_are_checked(run, server):
    wrong, right = (step(write={"path": "a.md", "text": text}) for text in ("40 nuts", "nuts"))
    result = run(
        NONE,
        wrong,
        step(expression="len(lines)"),
        right,
        step(answer="See a.md."),
        task="Put them in a.md",
        out="out",
    )

    assert (result.output, open("out/a.md").read()) == ("See a.md.", "nuts")  # noqa: SIM115
    assert "answer" not in offered(server.requests[1])
    assert offered(server.requests[1])["write"]["properties"]["path"] == {"enum": ["a.md"]}
    assert list(offered(server.requests[-1])) == ["answer"]


def test_a_figure_from_the_models_head_makes_it_compute(run, server, streamed):
    replies = step(answer="It is 390."), step(python="print(17 * 23)"), step(answer="It is 391.")
    run(*replies, task="17 times 23?", files=())

    assert streamed == ["It is 391."]
    assert "answer" not in offered(server.requests[1])


def test_printing_a_figure_does_not_make_it_true(run):
    guess, echo = step(answer="412."), step(python="print(412)")
    result = run(guess, echo, guess, echo, task="Today's price?", files=())

    assert (result.error.code, result.output) == ("model_failed", None)


def test_a_figure_typed_into_a_command_is_no_evidence(run):
    code = "print('Weight:', 45.84, 'kg')\nprint('Or 7 kg')\nprint('Sum:', 60 + 3)"
    guess = step(answer="45.84 kg, or 7 kg.")
    result = run(step(python=code), *[guess] * 3, task="The weight?", files=())

    assert result.output == "Weight: [?] kg\nOr [?] kg\nSum: 63"


@pytest.mark.parametrize("pretence", [step(run="COMMAND"), step(python="print('It is 390.')")])
def test_a_step_that_only_pretends_is_not_taken(run, pretence):
    result = run(pretence, step(answer="I cannot tell."), task="17 times 23?", files=())

    assert (result.output, result.sandbox) == ("I cannot tell.", None)


def test_the_size_of_a_written_file_is_no_finding(run):
    write = step(write={"path": "note.md", "text": "A note of twenty-seven byte"})
    result = run(write, *[step(answer="It costs 27.")] * 3, task="Write note.md", files=())

    assert result.output == "Wrote note.md."


@pytest.mark.parametrize("answer", ["I wrote stock.pdf.", "They are from Acme.", " "])
def test_an_answer_that_rests_on_nothing_is_never_shown(run, streamed, answer):
    result = run(CHOOSE, COUNT, *[step(answer=answer)] * 3)

    assert (result.output, streamed) == ("3 items", ["3 items"])
    assert any("did not hold" in warning for warning in result.warnings)


def test_a_failed_command_is_not_repeated_and_ends_in_no_answer(run, server):
    failures = [step(run=f"echo no stock; exit {code}") for code in (1, 1, 2, 3, 4)]
    failures[2:3] = [step(expression="lines[9]")]
    result = run(CHOOSE, *failures)

    assert (result.error.code, result.output) == ("command_failed", None)
    assert "no stock" in result.error.message
    assert "run" not in offered(server.requests[3])
    assert not any("answer" in offered(request) for request in server.requests)


def test_each_note_of_a_command_is_in_the_answer_once(run):
    printing = step(run="printf 'Note: Skipped a line.\\nNote: Read as Latin.'")
    result = run(CHOOSE, COUNT, printing, step(answer="3 items. Read as Latin."))

    assert result.output == "3 items. Read as Latin.\n\nNote: Skipped a line."


def test_a_follow_up_sees_the_turn_before(run, server):
    first = run(CHOOSE, COUNT, THREE, step(answer="Still 3."))
    result = run(task="Sure?", files=(), session=first.session_id)

    assert (result.output, result.error) == ("Still 3.", None)
    assert "Output:\n3 items" in asked(server.requests[-1])


def test_a_schema_is_filled_from_the_checked_answer(run):
    result = run(COUNT, THREE, step(value=3), skills=["count"], schema={"type": "integer"})

    assert result.output == 3


def test_a_hosts_tool_is_a_step(run):
    def price(part: str) -> int:
        """Look up a part's price."""
        return {"nut": 12}[part]

    replies = step(price={"part": "nut"}), step(answer="12.")
    result = run(*replies, task="A nut costs?", files=(), settings={"tools": [price]})

    assert result.output == "12."


@pytest.mark.parametrize("reply", [say("count"), say("{}"), Turn('{"skill": "co', cut=True)])
def test_a_reply_outside_the_schema_fails_the_run(run, reply):
    assert run(reply).error.code == "model_failed"


def test_without_the_guide_the_model_gets_the_tools(run, server):
    result = run(call("bash", command="echo hi"), say("It said hi."), settings={"guided": False})

    assert result.output == "It said hi."
    assert "bash" in [tool["function"]["name"] for tool in server.requests[0]["tools"]]


def test_the_guide_follows_a_skill_that_forks_by_itself(run, tmp_path):
    path = tmp_path / "skills/count/SKILL.md"
    path.write_text(path.read_text().replace("---\n", "---\ncontext: fork\n", 1))

    assert run(CHOOSE, COUNT, THREE).output == "You have 3 items."


@pytest.mark.parametrize("text", ["1491.50", "About 1420", "419.50", "$1419.50", "-3%", "Up 3"])
def test_a_changed_figure_is_new(text):
    assert claims.new_figures(text, PRINTED)


@pytest.mark.parametrize("text", ["1,419.5 kg", "January 6, 2025", "1. 1419.50 kg\n2. Down -3"])
def test_a_figure_may_be_respelled(text):
    assert not claims.new_figures(text, PRINTED)


@pytest.mark.parametrize(
    ("task", "files"),
    [
        ("Write a summary of a.txt to b.md.", ["b.md"]),
        ("Convert a.csv into out/b.json", ["out/b.json"]),
        ("What is in a.txt?", []),
        ("Write about version 2.4 at example.com", []),
    ],
)
def test_the_files_that_a_task_asks_for(task, files):
    assert claims.files_to_make(task) == files
