"""The receiver: encodings, bad input, and what an acknowledgement promises."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.support.server import PROTOBUF
from tests.support.spans import bash_span, export, model_span, tool_span

JSON = "application/json"
MINT = "aws iam create-access-key"


def post(server, body, content_type=PROTOBUF, **headers):
    connection = HTTPConnection("127.0.0.1", server.port)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("POST", "/v1/traces", body, {"Content-Type": content_type} | headers)
    response = connection.getresponse()
    return response.status, response.read()


def json_export(agent, **fields):
    attributes = {"tool_name": "bash", "gen_ai.agent.name": agent}
    span = {
        "traceId": "5B8EFFF798038103D269B633813FC60C"[:-8] + agent[-8:],
        "spanId": "eee19b7ec3c1b174",
        "startTimeUnixNano": "1700000000000000000",
        "endTimeUnixNano": 1700000001000000000,
        "somethingNew": 1,
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }
    span["attributes"] += fields.pop("attributes", [])
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span | fields]}]}]}).encode()


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_the_stock_exporters_are_understood(server, agent, transport):
    exporter = {
        "http": lambda: HttpExporter(f"{server.url}/v1/traces"),
        "grpc": lambda: GrpcExporter(
            f"127.0.0.1:{server.grpc_port}", True, compression=grpc.Compression.Gzip
        ),
    }[transport]()
    provider = TracerProvider(resource=Resource({"service.name": agent}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    five = {
        "risk_tier": "T4",
        "approval_id": "a",
        "target": "t",
        "agent_run_id": agent,
        "tool_name": "frob",
    }
    provider.get_tracer("app").start_span("anything", attributes=five).end()
    provider.shutdown()

    (call,) = server.calls(agent=agent)
    assert call | five == call
    assert (call["basis"], call["approval_verdict"]) == ("claimed", "unknown")


def test_json_has_hex_ids_structured_values_and_may_be_gzipped(server, agent):
    argv = {"arrayValue": {"values": [{"stringValue": word} for word in ("npm", "publish")]}}
    arguments = {"kvlistValue": {"values": [{"key": "command", "value": argv}]}}
    body = json_export(
        agent,
        attributes=[{"key": "gen_ai.tool.call.arguments", "value": arguments}],
        status={"code": 2},
    )
    assert post(server, gzip.compress(body), f"{JSON}; charset=utf-8", Content_Encoding="gzip") == (
        200,
        b"{}",
    )

    (call,) = server.calls(agent=agent)
    assert call["trace_id"] == "5b8efff798038103d269b633" + agent[-8:]
    assert (call["time"], call["outcome"]) == ("2023-11-14T22:13:20Z", "error")
    assert (call["arguments"], call["risk_tier"]) == ({"command": ["npm", "publish"]}, "T4")


def test_an_unreadable_kind_time_or_count_in_json_costs_no_call(server, agent):
    odd = {"kind": "INTERNAL", "startTimeUnixNano": "soon", "droppedEventsCount": ""}
    assert post(server, json_export(agent, **odd), JSON) == (200, b"{}")
    assert [call["time"] for call in server.calls(agent=agent)] == ["2023-11-14T22:13:21Z"]


def test_invalid_text_is_replaced_and_costs_no_span(server, agent):
    body = export(
        bash_span("npm publish --tag XXXX", agent=agent, error="XXXX")
    ).SerializeToString()
    server.send_bytes(body.replace(b"XXXX", b"a\xff\xfeb"))
    half = {"key": "gen_ai.tool.call.arguments", "value": {"stringValue": "npm publish \ud83d"}}
    server.send_bytes(json_export(agent, attributes=[half]), content_type=JSON)
    server.send(bash_span("npm publish \ud83d", agent=agent))

    escaped, raw, inner = server.calls(agent=agent)
    assert (raw["arguments"], raw["error"]) == (
        {"command": "npm publish --tag a\ufffd\ufffdb"},
        "a\ufffd\ufffdb",
    )
    assert escaped["arguments"] == "npm publish \ufffd"
    assert [call["risk_tier"] for call in (escaped, raw, inner)] == ["T4"] * 3


def test_a_bad_span_is_rejected_alone(server, agent):
    spans = [bash_span("ls", agent=agent) for _ in range(4)]
    spans[0].trace_id, spans[1].span_id, spans[2].parent_span_id = b"short", bytes(8), b"odd"
    result = ExportTraceServiceResponse.FromString(server.send(*spans)).partial_success
    assert (result.rejected_spans, "trace id" in result.error_message) == (2, True)
    assert server.summary(agent=agent)["calls"] == 2

    status, reply = post(server, json_export(agent, traceId="not hex"), JSON)
    assert (status, json.loads(reply)["partialSuccess"]["rejectedSpans"]) == (200, "1")


@pytest.mark.parametrize(
    ("body", "content_type", "headers", "status", "cause"),
    [
        (b"\x0a\x05abc", PROTOBUF, {}, 400, "not an OTLP trace request"),
        (b"{", JSON, {}, 400, "not JSON"),
        (b'{"resourceSpans": 3}', JSON, {}, 400, "expected a list for resourceSpans"),
        (b"[" * 100_000, JSON, {}, 400, "nested too deeply"),
        (b"plain", PROTOBUF, {"Content_Encoding": "gzip"}, 400, "not valid gzip"),
        (gzip.compress(bytes(21 * 2**20)), PROTOBUF, {"Content_Encoding": "gzip"}, 413, "20 MiB"),
        (b"", "text/plain", {}, 415, "Content-Type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause(server, body, content_type, headers, status, cause):
    answered, reply = post(server, body, content_type, **headers)
    message = (
        json.loads(reply)["message"] if content_type == JSON else Status.FromString(reply).message
    )
    assert (answered, cause in message) == (status, True)


def test_an_empty_request_is_a_success(server):
    assert post(server, b"") == (200, b"")
    assert post(server, b"{}", JSON) == (200, b"{}")


def test_stray_timestamps_sink_nothing(server, agent):
    months = [
        bash_span("ls", agent=agent, at=datetime.now(UTC) - timedelta(days=31 * n))
        for n in range(120)
    ]
    timeless, absurd = bash_span(MINT, agent=agent), bash_span("ls", agent=agent)
    timeless.start_time_unix_nano = timeless.end_time_unix_nano = 0
    absurd.start_time_unix_nano = 2**64 - 1
    assert server.send(*months, timeless, absurd) == b""
    assert server.summary(agent=agent)["calls"] == 122
    assert [alert["rule"] for alert in server.alerts(agent=agent)] == ["t5_attempt"]


def test_one_large_value_over_grpc_keeps_its_neighbours(server, agent):
    large = tool_span("read_file", {"path": "a.log"}, agent=agent, result="x" * 5 * 2**20)
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        TraceServiceStub(channel).Export(export(large, bash_span(MINT, agent=agent)))
        with pytest.raises(grpc.RpcError) as refused:
            channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")(
                b"\x0a\x05abc"
            )
    assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert [c["target"] for c in server.calls(agent=agent, risk_tier="T0")] == ["file:a.log"]
    assert [alert["rule"] for alert in server.alerts(agent=agent)] == ["t5_attempt"]


def test_a_command_cut_short_by_the_sender_is_never_a_read(server, agent):
    for text in (
        '{"command": "ls -l && ech',
        '{"command": "npm publish && ech',
        "{'command': 'npm publish'}",
    ):
        server.send(tool_span("bash", agent=agent, more={"gen_ai.tool.call.arguments": text}))
    assert [call["risk_tier"] for call in server.calls(agent=agent)] == ["T3", "T4", "T4"]


def test_what_was_acknowledged_survives_a_kill_and_counts_once(start_process, agent, run):
    server = start_process()
    deploy, usage = (
        bash_span("wrangler deploy", agent=agent, run=run),
        model_span(300, 30, agent=agent),
    )
    server.send(deploy, usage)
    server.kill()
    server.start()
    assert server.summary()["calls"] == 1

    server.send(deploy, usage, bash_span("ls", agent=agent, run=run))
    summary = server.summary()
    assert (summary["calls"], summary["input_tokens"], summary["output_tokens"]) == (2, 300, 30)
    assert [alert["call_count"] for alert in server.alerts()] == [1]
    assert server.stop() == 0
