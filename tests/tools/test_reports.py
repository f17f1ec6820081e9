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
