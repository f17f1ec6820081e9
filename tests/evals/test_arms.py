"""An eval from end to end: its verdicts, and what each arm is and is not given."""

import hashlib
import json
import shutil

import pytest

from skillyard import Scope, SkillyardError
from tests.evals.trial import RULE, add_skill, attempts, follows, in_turn, knows, serve
from tests.support.files import write_files
from tests.support.model_server import call, say
from tests.support.rig import bash, load, write_skill


def run(rig, settings=None, **options):
    with rig.yard(**settings or {}) as yard:
        return yard.evals.run("door", **{"attempts": 1} | options)


def results_in(rig):
    last = (request["messages"][-1] for request in rig.server.requests)
    return [message["content"] for message in last if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("model", "verdict", "lift"),
    [
        (follows, "helps", 1),
        (lambda body: say("swordfish"), "unclear", 0),
        (lambda body: say("No idea." if knows(body) else "swordfish"), "hurts", -1),
    ],
)
def test_a_skill_that_helps_does_nothing_or_hurts_gets_that_verdict(rig, model, verdict, lift):
    add_skill(rig, 6)
    serve(rig, model)
    seen = []
    result = run(rig, on_progress=seen.append)
    assert (result.status, result.errors) == ("completed", 0)
    assert (result.verdict, result.lift.value) == (verdict, lift)
    assert len(rig.server.requests) == 12
    assert [(each.label, each.done, each.total) for each in seen] == [
        (result.eval_id, done, 12) for done in range(13)
    ]


def test_the_baseline_finds_no_trace_of_the_skill_and_neither_arm_of_another(rig, each_backend):
    folder = add_skill(rig)
    rig.skill("other", description="Knows of herons.")
    look = bash(f"cat {folder}/SKILL.md; grep -rs password . .. $SKILLYARD_HOME; true")
    read = call("read_file", path=str(folder / "SKILL.md"))
    steps = (load("door"), load("other"), call("skill_catalog"), read, look, say("Done."))
    serve(rig, lambda body: in_turn(body, *steps))
    run(rig, parallel=1)
    assert len(rig.server.requests) == 12
    with_skill, without = rig.server.requests[5], rig.server.requests[11]
    assert knows(with_skill)
    assert not knows(without)
    assert "The door skill" not in json.dumps(without)
    assert "herons" not in json.dumps([with_skill, without])


def test_an_attempt_has_its_files_and_a_new_workspace_and_changes_no_folder_of_the_users(rig):
    command = {"type": "command", "command": "test $(wc -l < log) = 1 && sh evals/check.sh"}
    files = {"evals/data/in.txt": "apple\n", "evals/check.sh": "grep apple log"}
    folder = add_skill(rig, files=files, assertions=[command])
    cases = json.loads((folder / "evals/evals.json").read_text())
    cases["evals"][0]["files"] = ["evals/data/in.txt"]
    (folder / "evals/evals.json").write_text(json.dumps(cases))
    (shared := rig.folder / "shared").mkdir()
    work = bash(f"cat $(find . -name in.txt) >> log; touch {shared}/x")
    serve(rig, lambda body: in_turn(body, work, say("Done.")))
    before = set(rig.folder.rglob("*"))
    result = run(rig, {"mounts": [f"{shared}:rw"]})
    assert [each.score for each in attempts(result)] == [1, 1]
    assert set(rig.folder.rglob("*")) == before


def test_a_mount_that_shows_the_skill_is_refused(rig):
    add_skill(rig)
    with pytest.raises(SkillyardError, match="both arms could read"):
        run(rig, {"mounts": [str(rig.skills)]})


def test_no_attempt_or_judge_is_a_turn_of_the_users_bot(rig, monkeypatch):
    manifest = rig.bot(prompt="You are fond of herons.")
    monkeypatch.setenv("SKILLYARD_BOT_MANIFEST", str(manifest))
    monkeypatch.setenv("SKILLYARD_BOT_SHA256", hashlib.sha256(manifest.read_bytes()).hexdigest())
    add_skill(rig, assertions=["It is polite."])
    serve(rig)
    assert run(rig).errors == 0
    assert len(rig.server.requests) == 4
    assert "herons" not in json.dumps(rig.server.requests)


def test_an_older_version_is_named_by_its_folder_or_by_its_digest(rig):
    add_skill(rig, body="The password is trout.")
    serve(rig)
    old = run(rig).skill.digest
    shutil.copytree(rig.skills / "door", rig.folder / "door-v1")
    add_skill(rig)
    for against in (rig.folder / "door-v1", old[:19]):
        result = run(rig, against=against, parallel=1)
        assert {arm: each.pass_rate for arm, each in result.arms.items()} == {
            "with_skill": 1,
            "old_skill": 0,
        }
        assert "trout" in json.dumps(rig.server.requests[-1])
    with pytest.raises(SkillyardError, match="neither a folder, nor the digest"):
        run(rig, against="0" * 12)


def test_trust_holds_in_the_skills_arm_and_for_no_other_version(rig):
    add_skill(rig)
    old = write_skill(rig.folder / "old", "door")
    assert rig.cli("trust", "door", "--env", "PIN=4711", "--yes", *rig.flags[-2:]).returncode == 0
    serve(rig, lambda body: in_turn(body, bash("echo pin=$PIN."), say("Done.")))
    run(rig, against=old, parallel=1)
    assert ["pin=4711." in text for text in results_in(rig)] == [True, False]


def test_a_skill_that_lacks_trust_is_not_asked_about_and_the_result_says_how_to_give_it(rig):
    add_skill(rig, files={"scripts/get.sh": "curl https://api.tides.dev/today"})
    serve(rig)
    result = run(rig, {"ask_trust": pytest.fail})
    assert any(each.endswith("To allow that: skillyard trust door") for each in result.warnings)


def test_a_case_on_triggering_sees_the_other_skills_and_ends_once_it_is_known(rig):
    rig.skill("other", description="Knows of herons.")
    queries = {"Open.": True, "Wander.": True, "Birds?": False}
    cases = [{"query": query, "should_trigger": should} for query, should in queries.items()]
    rig.skill("door", RULE, {"evals/evals.json": json.dumps(cases)})

    def model(body):
        match body["messages"][1]["content"].split()[-1]:
            case "Open.":
                return in_turn(body, call("list_files"), load("door"))
            case "Birds?":
                return in_turn(body, load("other"), say("Herons."))
        return call("skill_catalog", query=str(len(body["messages"])))

    serve(rig, model)
    result = run(rig)
    assert [each.triggered for each in attempts(result)] == [True, False, False]
    assert (result.triggers.recall, result.triggers.false_rate, result.errors) == (0.5, 0, 0)
    assert len(rig.server.requests) == 2 + 6 + 2
    assert all("herons" in json.dumps(each) and not knows(each) for each in rig.server.requests)


def test_a_case_with_checks_and_a_trigger_is_told_to_use_the_skill_only_for_the_checks(rig):
    add_skill(rig, should_trigger=True)
    serve(rig)
    with rig.yard() as yard:
        assert yard.evals.dry_run("door", attempts=1).runs == 3
    first, second = attempts(run(rig))
    assert (first.score, first.triggered, second.score, second.triggered) == (1, False, 0, None)
    assert len(rig.server.requests) == 3


def test_an_approval_is_denied_and_the_result_says_so(rig):
    add_skill(rig)
    serve(rig, lambda body: in_turn(body, call("list_files"), say("swordfish")))
    result = run(rig, {"ask": ["list_files"], "questions": True})
    assert [each.score for each in attempts(result)] == [1, 1]
    assert all("Nobody is here" in text for text in results_in(rig))
    assert "A call of list_files needed approval, and an eval denies that." in result.warnings
    assert "ask_user" not in json.dumps(rig.server.requests)


def test_an_attempt_that_runs_into_its_own_limit_fails(rig):
    add_skill(rig)
    serve(rig, lambda body: follows(body) if knows(body) else call("list_files"))
    result = run(rig, {"limits": {"rounds": 2}})
    assert ([each.score for each in attempts(result)], result.errors) == ([1, 0], 0)


@pytest.mark.parametrize("step", [{}, {"python": "1 / 0"}])
def test_an_attempt_that_the_local_model_gives_up_on_fails(rig, monkeypatch, step):
    monkeypatch.setattr("skillyard.runtime.context.is_starter", lambda _: True)
    add_skill(rig)
    serve(rig, lambda body: in_turn(body, say(json.dumps(step)), say("{}")))
    result = run(rig)
    assert ([each.score for each in attempts(result)], result.errors) == ([0, 0], 0)


def test_a_dry_run_counts_and_neither_calls_a_model_nor_stores_an_eval(rig):
    add_skill(rig, 2, assertions=["It is polite."])
    with rig.yard(model="openai:gpt-5", base_url=None) as yard:
        planned = yard.evals.dry_run("door", attempts=3)
        assert (len(planned.cases), planned.runs, planned.judge_runs) == (2, 12, 12)
        assert yard.evals.list() == []


def test_its_runs_stay_out_of_the_lists_and_are_deleted_with_it(rig, home, monkeypatch):
    write_files(add_skill(rig, assertions=["It is polite."]), {"notes.md": "A rare note."})
    serve(rig)
    result = run(rig)
    run_id = attempts(result)[0].run_id
    with rig.yard() as yard:
        assert (yard.runs.list(), yard.sessions.list(), yard.sessions.list(here=True)) == ([],) * 3
        assert yard.runs.result(run_id).output == "It is swordfish."
        [info] = yard.evals.list()
        assert (info.eval_id, info.status, info.done) == (result.eval_id, "completed", 2)
        monkeypatch.setattr("skillyard.admin.gc.now_ms", lambda: 1 << 50)
        swept = yard.gc(older_than="1d")
        assert (swept.sessions, list(swept.kept)) == ([], ["eval"])
        assert yard.evals.show(result.eval_id) == result
        yard.evals.delete(result.eval_id)
        yard.gc()
        assert yard.evals.list() == []
        with pytest.raises(SkillyardError, match="There is no run"):
            yard.runs.result(run_id)
    assert not [*home.glob("**/sessions/*"), *home.glob("**/blobs/*/*")]


def test_another_scope_cannot_see_an_eval_or_compare_with_its_skill(rig):
    add_skill(rig)
    serve(rig)
    result = run(rig)
    with rig.yard(scope=Scope(user="bo")) as yard:
        assert yard.evals.list() == []
        for use in (yard.evals.show, yard.evals.resume, yard.evals.delete):
            with pytest.raises(SkillyardError, match="There is no eval"):
                use(result.eval_id)
        with pytest.raises(SkillyardError, match="nor the digest"):
            yard.evals.run("door", against=result.skill.digest)
