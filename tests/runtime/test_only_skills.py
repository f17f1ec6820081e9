"""`only_skills`: for the run, no other skill exists."""

import json

import pytest

from skillyard import SkillyardError
from tests.support.model_server import call, say
from tests.support.rig import bash, load
from tests.workflows.building import agent, flow


@pytest.fixture(autouse=True)
def skills(rig):
    rig.skill("apple", "See ../banana/notes.txt", {"a.txt": "a"})
    rig.skill("banana", files={"notes.txt": "peel first"}, description="A yellow fruit.")
    rig.skill("cherry")


def only(*references):
    return {"only_skills": references}


def offered(rig, **more):
    rig.run(call("skill_catalog"), **more)
    return [line.partition(":")[0] for line in rig.texts[0].splitlines()]


def test_no_other_skill_is_in_the_prompt_a_search_a_hint_or_the_sandbox(rig):
    rig.run(
        call("skill_catalog", query="yellow fruit"),
        load("banan"),
        load("apple"),
        bash("ls $SKILL_DIR/..; cat $SKILL_DIR/../banana/notes.txt"),
        settings=only("apple"),
    )
    assert "apple" in json.dumps(rig.server.requests[0])
    assert "banana" not in json.dumps(rig.server.requests[0]) + rig.texts[0] + rig.texts[1]
    assert "apple" in rig.texts[3]
    assert "peel first" not in rig.texts[3]


def test_it_loads_none(rig):
    assert not rig.run(settings=only("apple")).skills


def test_an_empty_list_means_no_skill(rig):
    assert offered(rig, settings=only()) == ["No skills."]
    rig.run(settings=only(""))
    assert rig.facts("run.started")[0].settings.only_skills == ()


@pytest.mark.parametrize(
    ("references", "chosen", "code"),
    [
        (["durian"], [], "skill_not_found"),
        (["apple"], ["banana"], "skill_not_found"),
        ([], ["apple"], "skill_not_found"),
        (["apple@" + "0" * 12], [], "digest_mismatch"),
        (["apple@12"], [], "digest_invalid"),
    ],
)
def test_a_wrong_name_or_digest_is_refused_before_any_model_call(rig, references, chosen, code):
    with pytest.raises(SkillyardError) as raised:
        rig.run(settings=only(*references), skills=chosen)
    assert (raised.value.code, rig.server.requests) == (code, [])


def test_a_second_digest_does_not_replace_the_first(rig):
    with rig.yard() as yard:
        right = f"apple@{yard.skills.show('apple').digest}"
    assert offered(rig, settings=only(right)) == ["apple"]
    with pytest.raises(SkillyardError, match="not 0000"):
        rig.run(settings=only("apple@" + "0" * 12, right), skills=[right])


def test_it_only_narrows_a_bots_list(rig):
    rig.bot(skills=["apple", "banana"])
    assert offered(rig, settings=only("Banana", "cherry"), bot="ada") == ["banana"]


def test_a_session_loses_a_skill_that_it_had_loaded_and_stays_narrowed(rig):
    session = rig.run(load("banana"), bash("true")).session_id
    look = bash("cat notes.txt $SKILL_DIR/../banana/notes.txt")
    rig.run(load("apple"), look, settings=only("apple"), session=session)
    assert "peel first" not in rig.texts[1]
    assert offered(rig, session=session) == ["apple"]


def test_a_projects_file_can_only_narrow_it(rig):
    with rig.yard() as yard:
        yard.config.set("only_skills", ["apple", "banana"])
    (rig.folder / "skillyard.toml").write_text('only_skills = ["banana", "cherry"]')
    assert offered(rig) == ["banana"]
    assert offered(rig, settings=only("cherry")) == ["cherry"]


def test_a_toolbox_offers_only_those(rig):
    with rig.yard(**only("cherry")) as yard:
        box = yard.toolbox()
        assert "cherry" in box.catalog()
        assert "apple" not in box.catalog() + box.call("skill_catalog")


def test_a_subagent_has_only_those(rig):
    task = call("delegate", task="Look.")
    rig.run(task, call("skill_catalog"), say("Seen."), settings=only("cherry"))
    assert rig.texts[0].startswith("cherry: ")
    assert "apple" not in json.dumps(rig.server.requests)


@pytest.mark.slow
def test_a_request_can_only_narrow_a_servers_list(rig, served):
    served.start("--only-skill", "apple", "--only-skill", "cherry")
    rig.server.script(say("Done."))
    assert served.run(only_skills=["cherry"])["status"] == "completed"
    assert "cherry" in json.dumps(rig.server.requests)
    assert "apple" not in json.dumps(rig.server.requests)
    refused = served.api.post("/v1/runs", json={"prompt": "Go.", "only_skills": ["banana"]})
    assert refused.json()["error"]["code"] == "skill_not_found"
    assert "banana" not in served.api.get("/v1/skills").text


def test_exec_and_a_workflow_have_only_those(rig):
    flags = ["--skills-dir", rig.skills, "--only-skill", "apple"]
    look = rig.json("exec", "apple", *flags, "--shell", "ls $SKILL_DIR/..")
    assert look["stdout"].split() == ["apple"]
    with rig.yard(**only("apple")) as yard:
        with pytest.raises(SkillyardError) as raised:
            yard.exec("banana", "true")
        assert raised.value.code == "skill_not_found"
        [problem] = yard.workflows.check(flow(agent(skills=["banana"])))
        assert "banana" in problem.message
        assert yard.workflows.check(flow(agent(skills=["apple"]))) == []
