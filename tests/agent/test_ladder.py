import json

import pytest
from msgspec.structs import replace

from skillyard import SkillyardError
from skillyard.core.messages import AssistantMessage, Opaque, ToolCall, Usage
from tests.support.model_server import call, error, say
from tests.support.rig import write_files

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(40))
LINES = "".join(f"line {number} of the list\n" for number in range(400))


class Picky:
    """It reads the `paths` with signed reasoning, and raises what `refusal` gives for a request."""

    name = "picky"

    def __init__(self, refusal, *paths):
        self.refusal, self.paths, self.accepted, self.asked = refusal, list(paths), [], 0

    async def respond(self, request, on_text):
        self.asked += 1
        if words := self.refusal(request.messages):
            raise SkillyardError("request_rejected", words)
        self.accepted.append(request.messages)
        if not self.paths:
            return AssistantMessage("Done.")
        read = ToolCall(f"c{self.asked}", "read_file", json.dumps({"path": self.paths.pop(0)}))
        return AssistantMessage(calls=(read,), opaque=Opaque("picky", len(request.messages)))


def images(messages):
    return [image.data[-1] for each in messages for image in getattr(each, "images", ())]


def signed(messages):
    return {at: each.opaque.parts for at, each in enumerate(messages) if getattr(each, "opaque", 0)}


def chars(messages):
    return sum(len(each.text) for each in messages)


def run(rig, model):
    files = {f"{number}.png": PNG + bytes([number]) for number in range(6)} | {"big.txt": LINES}
    work = write_files(rig.folder / "work", files)
    result = rig.run(settings={"model": model}, workspace=work)
    return result, [event.type[8:] for event in rig.events if event.type.startswith("context.")]


def test_only_the_step_that_helped_is_kept(rig):
    model = Picky(lambda sent: chars(sent) > 32_000 and "No.", "0.png", *["big.txt"] * 4)
    result, kept = run(rig, model)
    assert (result.output, kept, len(result.warnings)) == ("Done.", ["compacted"], 1)
    assert signed(model.accepted[-1])


def test_refused_reasoning_is_dropped_and_the_images_stay(rig):
    model = Picky(lambda sent: 1 in signed(sent) and "No.", "0.png", "1.png")
    result, kept = run(rig, model)
    assert (result.output, kept, model.asked) == ("Done.", ["opaque_dropped"], 4)
    assert (images(model.accepted[-1]), signed(model.accepted[-1])) == ([0, 1], {3: 3})


@pytest.mark.parametrize("words", ["It is bound to a different conversation.", "Too much."])
def test_reasoning_that_a_compaction_makes_invalid_goes_with_it(rig, words):
    def refusal(sent):
        is_moved = "Earlier messages were removed" in sent[0].text and 7 in signed(sent).values()
        return "Too much." if chars(sent) > 32_000 else is_moved and words

    result, kept = run(rig, Picky(refusal, *["big.txt"] * 4))
    assert (result.output, sorted(kept)) == ("Done.", ["compacted", "opaque_dropped"])


def test_the_oldest_images_go_first_with_one_warning(rig):
    model = Picky(lambda sent: len(images(sent)) > 3 and "No.", *(f"{n}.png" for n in range(6)))
    result, kept = run(rig, model)
    assert (kept, len(result.warnings)) == (["images_dropped"] * 2, 1)
    assert [images(sent) for sent in model.accepted[-3:]] == [[2, 3], [2, 3, 4], [4, 5]]


def test_a_refusal_that_nothing_mends_leaves_no_trace_and_is_bounded(rig):
    def refusal(sent):
        return not model.paths and "No" + "o" * model.asked

    model = Picky(refusal, "0.png", "1.png", *["big.txt"] * 3)
    result, kept = run(rig, model)
    assert (result.error.message, kept, result.warnings, model.asked) == ("Nooooooo", [], [], 21)


@pytest.mark.parametrize("status", [401, 429, 503])
def test_nothing_is_left_out_for_a_key_a_rate_limit_or_an_outage(rig, status):
    write_files(rig.folder, {"a.png": PNG})
    result = rig.run(*[error(status, "No image", {"retry-after": "0"})] * 20, files=["a.png"])
    assert result.error and all("image_url" in str(each) for each in rig.server.requests)


@pytest.mark.parametrize("how", ["reply", "model_refused", "request_rejected"])
@pytest.mark.parametrize("prompt", ["POISON", "Read it."])
def test_the_turn_after_a_filtered_message_works(rig, how, prompt):
    class Filtered(Picky):
        async def respond(self, request, on_text):
            if not any("POISON" in each.text for each in request.messages):
                return await super().respond(request, on_text)
            if how == "reply":
                return AssistantMessage(stop="refusal")
            raise SkillyardError(how, "No.")

    rig.skill("herds", description="Counts okapis.")
    write_files(rig.folder, {"a.txt": "POISON"})
    model = Filtered(lambda sent: None, *([] if prompt == "POISON" else ["a.txt"]))
    with rig.yard(model=model) as yard:
        first = yard.run(prompt, files=["a.txt"])
        later = [yard.run("Hello.", session=first.session_id) for _ in range(2)]
    assert [each.status for each in (first, *later)] == ["failed", "completed", "completed"]
    assert str(model.accepted[-1]).count("Counts okapis.") == 1 and not later[1].warnings


def test_the_catalog_and_the_date_outlast_a_compaction_in_a_later_turn(rig):
    rig.skill("herds", description="Counts okapis.")
    write_files(rig.folder, {"big.txt": LINES})
    first = rig.run(files=["big.txt"])
    full = error(400, "maximum context length exceeded")
    rig.run(*[call("read_file", path="big.txt")] * 3, full, say("Read."), session=first.session_id)
    sent = str(rig.server.requests[-1])
    assert rig.facts("context.compacted")
    assert (sent.count("Counts okapis."), sent.count("Today is")) == (1, 1)


@pytest.mark.parametrize(("window", "warnings"), [(4_096, 1), (100_000, 0)])
def test_a_server_that_cuts_the_prompt_is_noticed(rig, window, warnings):
    class Cutting(Picky):
        async def respond(self, request, on_text):
            tokens = min(window, 1_500 + chars(request.messages) // 4)
            return replace(await super().respond(request, on_text), usage=Usage(tokens, 5))

    result, _ = run(rig, Cutting(lambda sent: None, "big.txt", "big.txt"))
    assert ["cut the prompt" in each for each in result.warnings] == [True] * warnings
