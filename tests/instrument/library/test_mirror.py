"""What the application's own tracing gets, and what the collector counts when it gets that too."""

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased
from opentelemetry.util._once import Once

import tierwatch
from tierwatch.library.capture import capture
from tierwatch.library.runtime import current_runtime

ARGUMENTS = "gen_ai.tool.call.arguments"


def vendors_provider(**options):
    """Arize Phoenix's. Its tracers are proxies that choose their own ids."""
    from openinference.instrumentation import TracerProvider as OpenInferenceProvider

    return OpenInferenceProvider(**options)


either_provider = pytest.mark.parametrize("kind", [TracerProvider, vendors_provider])


@pytest.fixture
def set_global(monkeypatch):
    """Sets the global provider for this test, and returns a function that lists its spans."""
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "_TRACER_PROVIDER_SET_ONCE", Once())

    def set_provider(kind=TracerProvider, **options):
        provider, exporter = kind(shutdown_on_exit=False, **options), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        return exporter.get_finished_spans

    return set_provider


@tierwatch.tool
def bash(command):
    trace.get_current_span().set_attributes({"app.rows": 3, "target": "the application's"})
    trace.get_tracer("app").start_span("inner").end()
    return "ok"


def ids(span):
    return span.context[:2], span.parent and span.parent[:2]


@either_provider
def test_a_provider_that_is_set_later_gets_the_whole_tree(spans, set_global, kind):
    bash("git status")
    theirs = set_global(kind)
    with trace.get_tracer("app").start_as_current_span("request"), tierwatch.run("r1"):
        bash("npm publish")

    inner, call, run, request = theirs()
    assert [ids(span)[1] for span in (inner, call, run)] == [
        ids(span)[0] for span in (call, run, request)
    ]
    assert [ids(call), ids(run)] == [ids(span) for span in spans[-2:]]
    tags = {"risk_tier": "T4", "agent_run_id": "r1", "tierwatch.outcome": "ok"}
    assert dict(call.attributes) | tags == dict(call.attributes)
    assert (call.attributes["app.rows"], call.attributes["target"]) == (3, "the application's")
    assert "app.rows" not in spans[-2].attributes
    assert spans[-2].attributes["target"] != "the application's"


def test_a_provider_that_is_set_inside_a_run_gets_the_run_too(spans, set_global):
    with tierwatch.run():
        theirs = set_global()
        bash("git status")
    _, call, run = theirs()
    assert ids(call)[1] == ids(run)[0] == ids(spans[-1])[0]


@either_provider
def test_a_sampler_silences_only_the_application(spans, set_global, kind):
    theirs = set_global(kind, sampler=ParentBased(ALWAYS_OFF))
    bash("git status")
    assert (theirs(), [span.attributes["risk_tier"] for span in spans]) == ((), ["T0"])


def test_a_provider_that_does_nothing_turns_the_copies_off(spool, set_global):
    theirs = set_global()
    with capture(tracer_provider=trace.NoOpTracerProvider()) as spans:
        bash("git status")
    assert ([span.name for span in theirs()], len(spans)) == (["inner"], 1)


def test_an_sdk_that_is_switched_off_shares_no_ids(spans, set_global, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    set_global()
    with tierwatch.run():
        bash("git status")
    assert len({span.context.span_id for span in spans}) == len(spans) == 3


@either_provider
@pytest.mark.parametrize("step", ["on_start", "on_end"])
def test_a_failing_provider_harms_no_call(spans, set_global, monkeypatch, kind, step):
    set_global(kind)
    monkeypatch.setattr(SimpleSpanProcessor, step, lambda *_, **__: 1 / 0)
    with tierwatch.call("bash", {"command": "git status"}):
        pass
    assert [span.attributes["tierwatch.outcome"] for span in spans] == ["ok"]


def test_tokens_are_not_reported_to_the_application_a_second_time(spans, set_global):
    theirs = set_global()
    tierwatch.record_usage("gpt-4o", 300, 30)
    assert (theirs(), len(spans)) == ((), 1)


def leaky_call():
    arguments = {"to": "kim@example.com", "ref": "CASE-4711", "password": "hunter2", "cost": 98765}
    with (
        pytest.raises(ValueError, match="hunter2"),
        tierwatch.run("run-of-kim@example.com", user="kim@example.com"),
        tierwatch.call("send_invoice", arguments) as call,
    ):
        call.set_result("a private answer")
        raise ValueError("hunter2 is wrong for kim@example.com")


@pytest.mark.parametrize("own_policy", [None, {}])
def test_a_copy_is_redacted_as_the_server_would(policed, connect, set_global, own_policy):
    server = policed(r"redaction: {mask_personal_data: true, patterns: ['CASE-\d+']}")
    connect(server, policy=own_policy)
    current_runtime().policy_watch.await_first_answer()
    theirs = set_global()
    leaky_call()

    sent = str(encode_spans(theirs()))
    assert "98765" in theirs()[0].attributes[ARGUMENTS]
    hidden = ("kim@", "4711", "hunter2", "private answer", "digest", "amounts")
    assert [text for text in hidden if text in sent] == []


def test_a_copy_has_no_arguments_while_the_servers_policy_is_unknown(stopped_fake, set_global):
    theirs = set_global()
    leaky_call()
    sent = str(encode_spans(theirs()))
    assert "risk_tier" in sent
    assert [text for text in ("kim@", "4711", "hunter2", ARGUMENTS) if text in sent] == []


@either_provider
@pytest.mark.parametrize("copies_first", [True, False])
def test_a_call_counts_once_when_its_copy_reaches_the_collector(
    server, connect, set_global, monkeypatch, agent, run, kind, copies_first
):
    connect(server)
    processor, kept = current_runtime().tracing.processor, []
    spool = processor.on_end
    monkeypatch.setattr(processor, "on_end", lambda *span: kept.append(span))
    theirs = set_global(kind, span_limits=SpanLimits(max_span_attribute_length=20))
    with tierwatch.run(run):
        bash("git status && npm publish")

    sends = [
        lambda: server.send_bytes(encode_spans(theirs()).SerializeToString()),
        lambda: [spool(*span) for span in kept] and tierwatch.flush(),
    ]
    for send in sends if copies_first else reversed(sends):
        send()
        calls = server.calls(agent_run_id=run)
    assert [(c["agent"], c["risk_tier"], c["outcome"]) for c in calls] == [(agent, "T4", "ok")]
    assert [alert["call_count"] for alert in server.alerts(agent_run_id=run)] == [1]
