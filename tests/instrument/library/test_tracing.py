import pytest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased

import tierwatch
from tierwatch.library.capture import capture


def application(**options):
    provider, exporter = TracerProvider(shutdown_on_exit=False, **options), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, provider.get_tracer("app"), exporter.get_finished_spans


def request(tracer, command="git status"):
    with tracer.start_as_current_span("request") as outer:
        with tierwatch.call("bash", {"command": command}):
            tracer.start_span("inner").end()
        return outer.get_span_context()


def test_joins_the_trace_of_a_provider_that_it_does_not_know(spans):
    _, tracer, theirs = application()
    outer = request(tracer)
    (ours,) = spans
    assert [span.name for span in theirs()] == ["inner", "request"]
    assert (ours.parent, theirs()[0].parent) == (outer, ours.context)
    assert ours.attributes["agent_run_id"] == f"{outer.trace_id:032x}"


@pytest.mark.parametrize("shared", [False, True])
def test_is_not_sampled_out_and_does_not_sample_others_in(spool, shared):
    provider, tracer, theirs = application(sampler=ParentBased(ALWAYS_OFF))
    with capture(tracer_provider=provider if shared else None) as spans:
        outer = request(tracer)
    assert [span.context.trace_id for span in spans] == [outer.trace_id]
    assert theirs() == ()


def test_a_given_provider_sees_the_same_span_under_its_own_limits(spool):
    provider, tracer, theirs = application(span_limits=SpanLimits(max_span_attribute_length=12))
    with capture(tracer_provider=provider) as spans:
        request(tracer, "npm publish")
    inner, copy, _ = theirs()
    ours = spans[-1]
    assert copy.context[:2] == inner.parent[:2] == ours.context[:2]
    assert (copy.attributes["risk_tier"], copy.attributes["tierwatch.outcome"]) == ("T4", "ok")
    assert copy.attributes["gen_ai.tool.call.arguments"] == '{"command":"'
    assert ours.attributes["gen_ai.tool.call.arguments"] == '{"command":"npm publish"}'
