"""Real frameworks' traces, posted as they were captured."""

import json
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.in_process import InProcessServer

CAPTURES = Path(__file__).parents[1] / "captures"
EXPECTED = json.loads((CAPTURES / "expected.json").read_text())


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with InProcessServer(tmp_path_factory.mktemp("captures")) as running:
        yield running


def spans_of(request):
    for resource_spans in request.resource_spans:
        for scope_spans in resource_spans.scope_spans:
            yield from ((resource_spans, scope_spans, span) for span in scope_spans.spans)


def renamed(name):
    """The captures share their session id. A run of its own keeps each one's alerts apart."""
    session = f"s{sorted(EXPECTED).index(name):08}"
    return (CAPTURES / name).read_bytes().replace(b"session-1", session.encode())


def outcome(server, name, before):
    ids = {call["span_ids"][0] for call in EXPECTED[name]["tool_calls"]}
    calls = [call for call in server.calls() if call["span_id"] in ids]
    after = server.summary()
    added = {key: after[key] - before[key] for key in ("calls", "input_tokens", "output_tokens")}
    alerts = [
        a for run in {c["agent_run_id"] for c in calls} for a in server.alerts(agent_run_id=run)
    ]
    return calls, added, alerts


def check(name, calls, added, alerts):
    expected = EXPECTED[name]
    assert added == {"calls": 4} | {key: expected[key] for key in ("input_tokens", "output_tokens")}
    assert [(c["tool_name"], c["arguments"], c["outcome"], c["span_id"]) for c in calls] == [
        (c["tool"], c["arguments"], "error" if c["errored"] else "ok", c["span_ids"][0])
        for c in expected["tool_calls"]
    ]
    assert {call["agent"] for call in calls} == {"release-agent"}
    found = sorted((alert["rule"], alert["severity"], alert["call_count"]) for alert in alerts)
    if expected["tool_calls"][0]["arguments"] is None:
        assert [(c["risk_tier"], c["basis"]) for c in calls[:3]] == [("T3", "unknown")] * 3
        assert found == []
    else:
        assert [call["risk_tier"] for call in calls] == ["T0", "T4", "T5", "T0"]
        assert found == [("t5_attempt", "critical", 1), ("unapproved_t4", "critical", 1)]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_capture_gives_its_calls_tokens_and_alerts_once(own_server, name):
    before = own_server.summary()
    own_server.send_bytes(renamed(name))
    first = outcome(own_server, name, before)
    check(name, *first)

    own_server.send_bytes(renamed(name))
    assert outcome(own_server, name, before) == first


@pytest.mark.parametrize(
    "name",
    ["openai-agents-openinference-mcp.pb", "langchain-openinference.pb", "strands-agents.pb"],
)
@pytest.mark.slow
def test_a_capture_sent_span_by_span_ends_the_same(server, name):
    before = server.summary()
    request = ExportTraceServiceRequest.FromString(renamed(name))
    spans = sorted(spans_of(request), key=lambda found: found[2].end_time_unix_nano)
    for resource_spans, scope_spans, span in spans:
        scoped = {"scope": scope_spans.scope, "spans": [span]}
        single = {"resource": resource_spans.resource, "scope_spans": [scoped]}
        server.send_bytes(ExportTraceServiceRequest(resource_spans=[single]).SerializeToString())
        server.get("/api/v1/alerts", limit=1)

    check(name, *outcome(server, name, before))
