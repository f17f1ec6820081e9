import json

import msgspec
import pytest

from skillyard.core.redaction import Redactor
from skillyard.tools.reports import MOST_BYTES, Invocation, reports
from tests.support.rig import bash, load


def read(*lines):
    data = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    return list(
        reports(data.encode(), Invocation("inv", "tool", "sha256:a"), Redactor({"S": "hush"}))
    )


def test_a_scripts_event_is_tied_to_its_invocation_and_marked_as_its_word(rig, each_backend):
    rig.skill("tool")
    line = '{\\"type\\": \\"progress\\", \\"invocation_id\\": \\"$SKILL_INVOCATION_ID\\"}'
    result = rig.run(load("tool"), bash(f'echo "{line}" >> "$SKILL_EVENT_FILE"'))
    [reported], [ended] = rig.facts("script.reported"), rig.facts("command.ended")
    assert (reported.source, reported.event, reported.skill) == ("sandbox", "progress", "tool")
    assert (reported.invocation_id, reported.digest) == (
        ended.invocation_id,
        result.skills[0].digest,
    )


@pytest.mark.embedded
def test_the_host_records_each_step_from_selection_to_consumption(rig):
    rig.skill("tool")
    rig.run(load("tool"), bash("touch made"))
    plumbing = ("effect", "run", "input", "message", "text", "warning")
    assert [event.type for event in rig.events if not event.type.startswith(plumbing)] == [
        *("skill.verified", "skill.pinned", "skill.selected", "skill.loaded", "result.consumed"),
        *("skill.extracted", "sandbox.applied", "command.ended", "result.consumed"),
        "artifact.stored",
    ]
    assert [fact.cache_hit for fact in rig.facts("skill.verified")] == [False]
    rig.run(skills=["tool"])
    assert [fact.cache_hit for fact in rig.facts("skill.verified")] == [True]
    assert [fact.by for fact in rig.facts("skill.selected")] == ["user"]


def test_a_result_is_not_consumed_until_a_model_call_that_held_it_settles(rig):
    assert rig.run(bash("true"), 401).status == "interrupted"
    assert rig.facts("result.consumed") == []


def test_a_script_cannot_load_a_skill_by_saying_so(rig):
    rig.skill("tool")
    claim = json.dumps({"type": "skill.loaded", "attributes": {"name": "tool"}})
    rig.run(bash(f"echo '{claim}' >> $SKILL_EVENT_FILE"), bash("true", skill_id="tool"))
    assert "not loaded" in rig.texts[1]
    assert [fact.reason for fact in rig.facts("script.rejected")] == ["host_fact"]


def test_an_event_file_that_is_a_link_is_not_followed(rig):
    (rig.folder / "canary").write_text('{"type": "stolen"}')
    rig.run(bash(f"ln -s {rig.folder}/canary $SKILL_EVENT_FILE"))
    assert [fact.reason for fact in rig.facts("script.rejected")] == ["unreadable"]


def test_attributes_are_allowlisted_and_redacted():
    [event] = read(
        {"type": "x", "attributes": {"message": "a hush", "count": 2, "x": 1, "path": []}}
    )
    assert (event.attributes, event.attributes_dropped) == (
        {"message": "a [redacted S]", "count": 2},
        2,
    )


def test_repeats_are_kept_once():
    lines = [{"type": "a"}, {"type": "a"}, {"type": "b", "id": 1}, {"type": "c", "id": 1}]
    assert [event.event for event in read(*lines)] == ["a", "b"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("private {", "malformed"),
        ('["private"]', "malformed"),
        ('{"type": "x", "attributes": {"private": ' + "[" * 100_000, "malformed"),
        ({"type": "Private Words"}, "malformed"),
        ({"type": "result.consumed", "id": "private"}, "host_fact"),
        ({"type": "x", "invocation_id": "private"}, "other_invocation"),
        ({"type": "x", "digest": "private"}, "other_invocation"),
    ],
)
def test_a_bad_line_is_rejected_without_its_content_and_costs_no_other(line, reason):
    rejected, after = read(line, {"type": "fine"})
    assert (rejected.line, rejected.reason, after.event) == (1, reason, "fine")
    assert b"rivate" not in msgspec.json.encode(rejected)


def test_past_the_budget_comes_one_rejection():
    *kept, last = read(*({"type": "x", "id": number} for number in range(600)))
    assert (len(kept), last.line, last.reason) == (512, 513, "over_budget")
    first, last = read({"type": "x"}, "y" * MOST_BYTES)
    assert (first.event, last.reason) == ("x", "over_budget")


def ksadk(**changes):
    line = {"schema_version": 1, "event_id": "e1", "event_type": "skill.execution.completed"}
    line |= {"status": "completed", "started_at": 10, "ended_at": None, "error_code": ""}
    skill = {"skill_id": "tool", "version_id": "sha256:a", "tags": []}
    return line | {"skill_invocation_id": "inv", "skill_ref": skill, "run_id": "r"} | changes


def test_a_skill_written_for_ksadk_reports_with_its_variables_and_loads_nothing(rig):
    script = """
import json, os
env = os.environ
line = {"schema_version": 1, "event_type": "skill.load.completed", "status": "ok", "started_at": 1}
line["skill_invocation_id"] = env["KSADK_SKILL_INVOCATION_ID"]
line["skill_ref"] = json.loads(env["KSADK_SKILL_REF_JSON"])
print(json.dumps(line), file=open(env["KSADK_SKILL_EVENT_FILE"], "a"))
print(env["KSADK_SKILL_REF_JSON"])
"""
    rig.skill("tool", files={"report.py": script})
    result = rig.run(bash("env | grep -c KSADK"), load("tool"), bash("python report.py"))
    [reported], digest = rig.facts("script.reported"), result.skills[0].digest
    assert (reported.event, reported.digest) == ("skill.load.completed", digest)
    named = {"skill_id": "tool", "name": "tool", "version_id": digest, "content_hash": digest}
    assert json.loads(rig.texts[2].splitlines()[0]) == named
    assert (rig.texts[0][0], len(rig.facts("skill.loaded"))) == ("0", 1)


def test_ksadks_fields_become_attributes():
    given = {"artifact_name": "hush.md", "cache_hit": True, "count": 1, "status": "x", "key": "k"}
    line = ksadk(ended_at=10.5, error_category="timeout", attributes=given)
    full, bare = read(line, ksadk(), ksadk(event_id="e2"))
    assert bare.attributes == {"status": "completed", "started_at": 10}
    assert full.attributes_dropped == 1
    assert full.attributes == bare.attributes | {
        "artifact_name": "[redacted S].md",
        "cache_hit": True,
        "count": 1,
        "ended_at": 10.5,
        "error_category": "timeout",
    }


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        *(({"event_type": f"skill.{x}.y"}, None) for x in ("package", "manifest", "artifact")),
        ({"event_type": "skill.result.consumed"}, "host_fact"),
        ({"event_type": "skill.loaded"}, "host_fact"),
        ({"event_type": "progress"}, "host_fact"),
        ({"skill_invocation_id": "other"}, "other_invocation"),
        ({"skill_ref": None}, "other_invocation"),
        ({"skill_ref": {"skill_id": "tool", "version_id": "sha256:b"}}, "other_invocation"),
        ({"skill_ref": {"skill_id": "other", "version_id": "sha256:a"}}, "other_invocation"),
        ({"ended_at": 9}, "malformed"),
        ({"started_at": "noon"}, "malformed"),
        ({"status": None}, "malformed"),
        ({"schema_version": 2}, "malformed"),
    ],
)
def test_a_line_of_ksadk_is_held_to_its_rules(changes, reason):
    [event] = read(ksadk(**changes))
    assert getattr(event, "reason", None) == reason
