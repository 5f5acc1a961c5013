"""Each shape in which an instrumenter writes a call. The collector and the tagger must agree."""

import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tierwatch.adapters.otel import TaggingProcessor
from tierwatch.library.capture import capture

COMMAND, SECRET = "npm publish", "~/.aws/credentials"
NAMED = {"command": COMMAND}
TEXT = json.dumps(NAMED)
NOT_CAPTURED = "T3", None


def gen_ai(arguments=None, key="gen_ai.tool.call.arguments", tool="bash"):
    marker = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
    return marker if arguments is None else marker | {key: arguments}


def openinference(value, tool="bash", kind="TOOL"):
    return {"openinference.span.kind": kind, "tool.name": tool, "input.value": value}


def decorated(*args, tool="bash", **kwargs):
    """OpenLLMetry's `@tool`."""
    text = json.dumps({"args": args, "kwargs": kwargs})
    marker = {"traceloop.span.kind": "tool", "traceloop.entity.name": tool}
    return marker | {"traceloop.entity.input": text}


def callback(text, inputs):
    """OpenLLMetry for LangChain."""
    record = {"input_str": text, "tags": [], "metadata": {}, "inputs": inputs, "kwargs": {}}
    return json.dumps(record)


def langsmith(inputs, tool="bash"):
    return gen_ai(json.dumps(inputs), "gen_ai.prompt", tool) | {"langsmith.span.kind": "tool"}


def strands(*contents):
    return gen_ai() | {"events": contents}


ADK = "gcp.vertex.agent.tool_call_args"
# For each shape: the span, then its tier and stored arguments. None stands for no call.
SHAPES = {
    "GenAI JSON": (gen_ai(TEXT), ("T4", NAMED)),
    "GenAI map": (gen_ai(NAMED), ("T4", NAMED)),
    "GenAI list": (gen_ai(["npm", "publish"]), ("T4", ["npm", "publish"])),
    "GenAI lone text": (gen_ai(COMMAND), ("T4", COMMAND)),
    "GenAI encoded twice": (gen_ai(json.dumps(TEXT)), ("T4", NAMED)),
    "GenAI off": (gen_ai(), NOT_CAPTURED),
    "Pydantic AI version 2": (gen_ai(TEXT, "tool_arguments"), ("T4", NAMED)),
    "Vercel 6": ({"ai.toolCall.name": "bash", "ai.toolCall.args": TEXT}, ("T4", NAMED)),
    "OpenInference JSON": (openinference(TEXT), ("T4", NAMED)),
    "OpenInference lone text": (openinference(COMMAND), ("T4", COMMAND)),
    "OpenInference repr": (openinference(repr(NAMED)), ("T4", NAMED)),
    "OpenInference hidden": (openinference("__REDACTED__"), NOT_CAPTURED),
    "OpenInference tool with agent in its name": (
        openinference(SECRET, "mcp.agent_tools.read_file", kind="AGENT"),
        ("T5", SECRET),
    ),
    "OpenInference agent": ({"openinference.span.kind": "AGENT", "input.value": TEXT}, None),
    "OpenInference hand-off": (
        {"openinference.span.kind": "TOOL", "name": "handoff to deploy"},
        None,
    ),
    "OpenLLMetry keywords": (decorated(**NAMED), ("T4", NAMED)),
    "OpenLLMetry positional": (decorated(COMMAND), ("T4", COMMAND)),
    "OpenLLMetry both": (decorated(COMMAND, timeout=5), ("T4", {"input": COMMAND, "timeout": 5})),
    "OpenLLMetry path": (
        decorated(SECRET, 10, tool="read_file"),
        ("T5", {"input": SECRET, "positional": [10]}),
    ),
    "OpenLLMetry context": (
        decorated({"turn": 1}, **NAMED),
        ("T4", NAMED | {"positional": [{"turn": 1}]}),
    ),
    "OpenLLMetry two texts": (
        decorated("ls", COMMAND),
        ("T3", {"args": ["ls", COMMAND], "kwargs": {}}),
    ),
    "OpenLLMetry callback": (gen_ai(callback(repr(NAMED), NAMED)), ("T4", NAMED)),
    "OpenLLMetry callback, text": (gen_ai(callback(COMMAND, None)), ("T4", COMMAND)),
    "OpenLLMetry callback, repr": (gen_ai(callback(repr(NAMED), None)), ("T4", NAMED)),
    "OpenLLMetry callback, cut": (gen_ai(callback(repr(NAMED), NAMED)[:50]), ("T4", NAMED)),
    "LangSmith": (langsmith(NAMED), ("T4", NAMED)),
    "LangSmith lone text": (langsmith({"input": SECRET}, "read_file"), ("T5", {"input": SECRET})),
    "LangSmith hidden": (langsmith({}), NOT_CAPTURED),
    "Strands": (strands(TEXT), ("T4", NAMED)),
    "Strands, several events": (strands('{"command": "ls"}', TEXT, ""), ("T4", NAMED)),
    "Strands hidden": (strands("[REDACTED]"), NOT_CAPTURED),
    "ADK schema 1": (gen_ai(TEXT, ADK), ("T4", NAMED)),
    "ADK schema 1 hidden": (gen_ai("{}", ADK), NOT_CAPTURED),
    "ADK summary": (gen_ai("N/A", ADK, tool="(merged tools)"), None),
}


@pytest.fixture(scope="module")
def results(server):
    """For each shape, the tagger's tier and the collector's calls."""
    provider = TracerProvider(resource=Resource({"service.name": "shapes"}), shutdown_on_exit=False)
    plain, tagged = InMemorySpanExporter(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(plain))
    provider.add_span_processor(TaggingProcessor(SimpleSpanProcessor(tagged)))
    with capture():
        for shape, (given, _) in SHAPES.items():
            attributes = given | {"agent_run_id": shape}
            name, events = attributes.pop("name", "span"), attributes.pop("events", ())
            span = provider.get_tracer("stock").start_span(name, attributes=attributes)
            for content in events:
                span.add_event("gen_ai.tool.message", {"content": content})
            span.end()
    server.send_bytes(encode_spans(plain.get_finished_spans()).SerializeToString())
    calls = {call["agent_run_id"]: call for call in server.calls(agent="shapes")}
    tiers = (span.attributes.get("risk_tier") for span in tagged.get_finished_spans())
    return {shape: (tier, calls.get(shape)) for shape, tier in zip(SHAPES, tiers, strict=True)}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_is_read(results, shape):
    (tagged_tier, call), expected = results[shape], SHAPES[shape][1]
    assert (call and (call["risk_tier"], call["arguments"])) == expected
    assert tagged_tier == (expected and expected[0])
