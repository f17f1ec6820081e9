"""Guided mode, with a scripted server in the local model's place. All else is real."""

import json

import pytest

from skillyard import Skillyard
from skillyard.core.events import TextDelta
from tests.support.model_server import ModelServer, Turn, call, say

TASK = "Count the stock for 2031"
PRINTED = "Stock: 1419.50 kg, down -3 since 2025-01-06."
SKILLS = {
    "count": ("Count the stock.", "Run `python scripts/count.py FILE`."),
    "haiku": ("Write a haiku.", "Use three short lines."),
}


def choose(name):
    return say(json.dumps({"skill": name}))


def command(line):
    return say(json.dumps({"command": line}))


def printing(text):
    return choose("count"), command(f"printf '%s\\n' '{text}'")


def asked(request):
    return "\n".join(message["content"] for message in request["messages"])


def choices(request):
    return request["response_format"]["json_schema"]["schema"]["properties"]["skill"]["enum"]


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def streamed():
    return []


@pytest.fixture
def run(server, streamed, tmp_path, monkeypatch):
    monkeypatch.setattr("skillyard.runtime.context.is_local", lambda _: True)
    monkeypatch.chdir(tmp_path)
    for name, (description, body) in SKILLS.items():
        (tmp_path / "skills" / name / "scripts").mkdir(parents=True)
        text = f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"
        (tmp_path / "skills" / name / "SKILL.md").write_text(text)
    (tmp_path / "skills/count/scripts/count.py").write_text(
        "import sys\nprint(len(open(sys.argv[1]).readlines()), 'items')\n"
    )
    (tmp_path / "stock list.txt").write_text("nuts\nbolts\nwashers\n")

    def watch(event):
        if isinstance(event.data, TextDelta):
            streamed.append(event.data.text)

    def run(*replies, task=TASK, files=("stock list.txt",), skills=(), **settings):
        server.script(*replies)
        settings |= {"base_url": server.url, "skill_dirs": ["skills"]}
        with Skillyard("openai-chat:small", **settings) as yard:
            return yard.run(task, files=files, skills=skills, on_event=watch)

    return run


COUNT = command("python scripts/count.py 'stock list.txt'")


def about_figures(result):
    return [warning for warning in result.warnings if "figure" in warning]


def test_it_chooses_a_skill_writes_a_command_and_answers_from_the_output(run, server, streamed):
    result = run(choose("count"), COUNT, say("You have 3 items."))

    assert (result.status, result.output) == ("completed", "You have 3 items.")
    assert [skill.name for skill in result.skills] == ["count"]
    assert streamed == ["You have 3 items."]
    assert result.usage.output_tokens == 15
    first, second, third = server.requests
    assert choices(first) == ["count"]
    assert asked(second).endswith(f"{SKILLS['count'][1]}\n\nTask: {TASK}\nFiles: 'stock list.txt'")
    assert asked(third).endswith("Output:\n3 items")
    assert not any(request.get("tools") for request in server.requests)


@pytest.mark.parametrize("name", ["stock list.txt", '"stock list.txt"', r"stock\ list.txt"])
def test_a_file_name_with_a_space_reaches_the_script_whole(run, name):
    result = run(choose("count"), command(f"python scripts/count.py {name}"), say("3 items."))

    assert (result.output, about_figures(result)) == ("3 items.", [])


def test_a_failed_command_gets_one_correction(run, server):
    result = run(choose("count"), command("python scripts/count.py FILE"), COUNT, say("3 items."))

    assert result.output == "3 items."
    assert "No such file or directory: 'FILE'" in asked(server.requests[2])


def test_a_second_failure_is_reported_and_the_model_is_not_asked_to_explain(run, server):
    result = run(choose("count"), command("false"), command("echo no stock; false"), say("Done!"))

    assert (result.status, result.error.code, result.output) == ("failed", "command_failed", None)
    assert "no stock" in result.error.message
    assert len(server.requests) == 3


def test_the_model_may_choose_no_skill_when_there_is_no_file(run, server):
    result = run(choose("none"), say("Shares."), task="What is a stock?", files=())

    assert choices(server.requests[0]) == ["count", "none"]
    assert (result.output, result.skills, result.usage.output_tokens) == ("Shares.", [], 10)


def test_a_task_that_matches_no_skill_is_put_straight_to_the_model(run):
    assert run(say("Paris."), task="Capital of France?", files=()).output == "Paris."


def test_a_preloaded_skill_is_not_chosen_again(run):
    assert run(COUNT, say("3 items."), skills=["count"]).output == "3 items."


def test_a_skill_with_no_command_is_followed_with_the_file_in_view(run, server):
    result = run(choose("haiku"), say("Nuts and bolts at rest"), task="A haiku on this")

    assert (result.output, result.sandbox) == ("Nuts and bolts at rest", None)
    assert "Use three short lines." in asked(server.requests[1])
    assert "washers" in asked(server.requests[1])


def test_figures_that_no_command_worked_out_come_with_a_warning(run):
    result = run(choose("count"), say("You have 40 items."), read_only=True)

    assert about_figures(result) == ["The answer has figures that are not in the file. Check them."]


@pytest.mark.parametrize("reply", [say("count"), say("{}"), Turn('{"skill": "co', cut=True)])
def test_a_reply_outside_the_schema_fails_the_run(run, reply):
    assert run(reply).error.code == "model_failed"


@pytest.mark.parametrize(
    "answer", ["1491.50 kg.", "About 1420 kg.", "419.50 kg.", "$1419.50.", "-3%.", "Up 3."]
)
def test_an_invented_figure_is_never_shown(run, streamed, answer):
    result = run(*printing(PRINTED), say(answer))

    assert (result.output, streamed) == (PRINTED, [PRINTED])
    assert len(about_figures(result)) == 1


@pytest.mark.parametrize(
    "answer",
    ["1,419.5 kg.", "Since January 6, 2025.", "For 2031: -3.", "1. 1419.50 kg\n2. Down -3"],
)
def test_a_figure_may_be_respelled_or_come_from_the_task(run, answer):
    result = run(*printing(PRINTED), say(answer))

    assert (result.output, about_figures(result)) == (answer, [])


@pytest.mark.parametrize("reply", [say(" "), Turn("The stock is", cut=True)])
def test_an_unfinished_answer_gives_way_to_the_output(run, reply):
    assert run(*printing(PRINTED), reply).output == PRINTED


def test_each_note_of_the_command_is_in_the_answer_once(run):
    output = "3 items\nNote: Skipped a line.\nNote: Read as Latin."
    result = run(*printing(output), say("3 items. Read as Latin."))

    assert result.output == "3 items. Read as Latin.\n\nNote: Skipped a line."


def test_a_silent_command_leaves_the_model_nothing_to_make_up(run):
    result = run(choose("count"), command("true"), say("I counted them all."))

    assert result.output == "The command succeeded, and printed nothing."


def test_a_long_output_is_cut_with_a_warning_and_keeps_its_note(run):
    result = run(*printing("nut " * 1500 + "\nNote: No bolts."), say("Nuts."))

    assert result.output == "Nuts.\n\nNote: No bolts."
    assert any("first 5,000 characters" in warning for warning in result.warnings)


def test_without_the_guide_a_local_model_gets_the_tools(run, server):
    result = run(call("bash", command="echo hi"), say("It said hi."), guided=False)

    assert result.output == "It said hi."
    assert "bash" in [tool["function"]["name"] for tool in server.requests[0]["tools"]]


def test_the_guide_follows_a_skill_that_forks_by_itself(run, tmp_path):
    path = tmp_path / "skills/count/SKILL.md"
    path.write_text(path.read_text().replace("---\n", "---\ncontext: fork\n", 1))

    assert run(choose("count"), COUNT, say("3 items.")).output == "3 items."
