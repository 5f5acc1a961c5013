import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import tierwatch
from examples.frameworks.tagged_spans import main
from tests.adapters.stage import DEPLOY
from tierwatch.adapters.otel import TaggingProcessor
from tierwatch.library.capture import capture

ARGUMENTS = json.dumps({"command": DEPLOY})
GEN_AI = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "bash"}


def exported(attributes, event=None):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(TaggingProcessor(SimpleSpanProcessor(exporter)))
    tracer = provider.get_tracer("stock")
    with capture(workspace="/srv/site"), tracer.start_as_current_span("span") as span:
        span.set_attributes(attributes)
        if event:
            span.add_event(*event)
    assert provider.force_flush()
    (span,) = exporter.get_finished_spans()
    return dict(span.attributes)


def test_the_example_tags_a_real_instrumenters_tool_spans():
    exporter = InMemorySpanExporter()
    with capture():
        main(exporter)
    tags = [s.attributes for s in exporter.get_finished_spans() if "risk_tier" in s.attributes]
    assert [(t["tool_name"], t["risk_tier"], t["agent_run_id"]) for t in tags] == [
        ("bash", "T4", "run-42")
    ]


@pytest.mark.parametrize(
    ("attributes", "event"),
    [
        (GEN_AI | {"gen_ai.tool.call.arguments": ARGUMENTS}, None),
        (GEN_AI, ("gen_ai.tool.message", {"content": ARGUMENTS})),
        ({"openinference.span.kind": "TOOL", "tool.name": "bash", "input.value": DEPLOY}, None),
        ({"ai.toolCall.name": "bash", "ai.toolCall.args": ARGUMENTS}, None),
    ],
)
def test_each_convention_is_tagged_and_keeps_what_it_had(attributes, event):
    with tierwatch.approval("apr_1"):
        found = exported(attributes | {"session.id": "s"}, event)
    tags = {
        "risk_tier": "T4",
        "target": "worker:/srv/site",
        "agent_run_id": "s",
        "approval_id": "apr_1",
    }
    assert found.items() >= (attributes | tags).items()


def test_a_shell_call_without_arguments_is_not_taken_for_safe():
    found = exported(GEN_AI)
    assert (found["risk_tier"], found["tierwatch.basis"]) == ("T3", "unknown")


def test_a_command_that_was_cut_short_is_not_taken_for_safe():
    cut = json.dumps({"command": "ls; " * 300 + DEPLOY})[:1024]
    found = exported(GEN_AI | {"gen_ai.tool.call.arguments": cut})
    assert (found["risk_tier"], found["tierwatch.basis"]) == ("T3", "unknown")


def test_other_spans_pass_unchanged():
    assert exported({"gen_ai.operation.name": "chat"}) == {"gen_ai.operation.name": "chat"}
