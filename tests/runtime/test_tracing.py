"""The spans of a run."""

import json
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from skillyard.runtime.tracing import traced
from tests.support.collector import exported_by_a_run
from tests.support.model_server import call, error, say
from tests.workflows.building import flow, output, put

WRITE = call("write_file", path="a.txt", text="private")


@pytest.fixture
def start_tracing(monkeypatch):
    """Gives what lists the ended spans. The global provider can be set only once a process."""

    def start():
        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
        return exporter.get_finished_spans

    return start


def replay(events):
    seen = []
    with traced(seen.append, "ses_1") as watch:
        for event in events:
            watch(event)
    assert seen == events


def errors(spans):
    return [(span.name, span.attributes.get("error.type")) for span in spans]


def test_model_and_tool_calls_nest_in_the_run_and_that_in_the_caller(rig, start_tracing):
    result = rig.run(WRITE, prompt="private")
    spans = start_tracing()
    with trace.get_tracer("host").start_as_current_span("request"):
        replay(rig.events)
    chat, tool, _, run, request = spans()
    assert (tool.name, run.name) == ("execute_tool write_file", "invoke_agent skillyard")
    assert (chat.parent, tool.parent, run.parent) == (run.context, run.context, request.context)
    assert (chat.name, chat.kind) == ("chat test", trace.SpanKind.CLIENT)
    assert dict(chat.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "test",
        "gen_ai.conversation.id": "ses_1",
        "gen_ai.response.finish_reasons": ("tool_call",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "skillyard.run.id": result.run_id,
    }
    assert run.attributes["gen_ai.usage.input_tokens"] == 20
    assert not [span for span in spans() if "private" in span.to_json()]


def test_content_is_there_when_asked_for(rig, start_tracing, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    rig.run(WRITE)
    spans = start_tracing()
    replay(rig.events)
    _, tool, chat, run = (span.attributes for span in spans())
    assert json.loads(tool["gen_ai.tool.call.arguments"])["text"] == "private"
    assert json.loads(run["gen_ai.input.messages"])[0]["parts"][0]["content"] == "Do it."
    assert json.loads(chat["gen_ai.output.messages"])[0]["parts"][0]["content"] == "Done."


def test_failures_are_marked_with_their_type(rig, start_tracing):
    code = rig.run(call("read_file", path="nope"), error(400), error(400)).error.code
    spans = start_tracing()
    replay(rig.events)
    assert errors(spans()) == [
        ("chat test", None),
        ("execute_tool read_file", "tool_error"),
        ("chat test", code),
        ("invoke_agent skillyard", code),
    ]


def test_an_interruption_ends_the_open_spans_and_a_resume_has_its_own(rig, start_tracing):
    rig.run()
    cut = [event.type for event in rig.events].index("effect.prepared") + 1
    spans = start_tracing()
    replay(rig.events[:cut])
    replay(rig.events[cut:])
    assert errors(spans()) == [
        ("chat test", "interrupted"),
        ("invoke_agent skillyard", "interrupted"),
        ("chat", None),
        ("invoke_agent skillyard", None),
    ]


def test_a_toolbox_call_is_traced_as_no_agent(rig, start_tracing):
    spans = start_tracing()
    with rig.yard() as yard:
        (toolbox := yard.toolbox()).call("list_files")
    assert errors(spans()) == [("execute_tool list_files", None), ("skillyard call", None)]
    assert spans()[0].attributes["gen_ai.conversation.id"] == toolbox.session_id


def test_with_no_provider_the_callback_is_untouched_and_nothing_is_imported():
    with traced(print) as watch:
        assert watch is print
    program = (
        "import sys, skillyard.cli.main, skillyard.runtime.tracing as tracing\n"
        "with tracing.traced(None): print({'opentelemetry', 'prompt_toolkit'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_the_command_line_exports_to_a_collector(rig, monkeypatch):
    batches = exported_by_a_run(rig, monkeypatch)
    names = [span.name for batch in batches for span in batch.scope_spans[0].spans]
    assert names == ["chat test", "invoke_agent skillyard"]
    resource = {each.key: each.value.string_value for each in batches[0].resource.attributes}
    assert resource["service.name"] == "skillyard"


def test_a_workflows_call_has_a_span(start_tracing):
    spans = start_tracing()
    output(flow(put("word", "a")))
    assert errors(spans()) == [("execute_tool echo", None), ("skillyard workflow", None)]


def test_a_subagents_spans_nest_in_its_call_also_after_a_wait(rig, start_tracing):
    replies = call("delegate", task="Write."), WRITE, say("Written.")
    run_id = rig.run(*replies, settings={"ask": ["write_file"]}).run_id
    after = []
    with rig.yard() as yard:
        yard.runs.approve(run_id, on_event=after.append)
    spans = start_tracing()
    replay(rig.events)
    replay(after)
    calls = [span.context for span in spans() if span.name == "execute_tool delegate"]
    inner = [span.name for span in spans() if span.parent in calls]
    assert inner == ["chat test", "execute_tool write_file", "chat test"]
