"""Too much is refused with bounded memory, and what is merely large hides nothing."""

import gzip
import json
import re
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import grpc
import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from tests.security.raw import GRPC_METHODS, JSON, MINT, over_grpc, post
from tests.support.spans import bash_span, export, key_values, span, tool_span
from tierwatch.export.otlp import _field as field
from tierwatch.policy.model import Policy
from tierwatch_collector.ingest.classification import CallClassifier, ReportedCall
from tierwatch_collector.ingest.redaction import ColumnRedactor

pytestmark = pytest.mark.slow

MIB = 2**20
ARGUMENTS = "gen_ai.tool.call.arguments"


@contextmanager
def growing_by_under(megabytes, server):
    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) >> 10

    process = Path(f"/proc/{server.process.pid}")
    (process / "clear_refs").write_text("5")
    before = peak()
    yield
    assert peak() - before < megabytes


def nested(*numbers, content):
    for number in reversed(numbers):
        content = field(number, content)
    return content


def empties(number):
    return field(number, b"") * (10 * MIB - 100)


@cache
def bomb():
    """Two gigabytes, in two megabytes."""
    return gzip.compress(bytes(16 * MIB)) * 128


@pytest.mark.parametrize("path", GRPC_METHODS)
def test_a_decompression_bomb_is_refused(target, path):
    with growing_by_under(100, target):
        status, reply = post(target, path, bomb(), headers={"Content-Encoding": "gzip"})
    assert (status, "20 MiB" in reply) == (413, True)


def test_a_decompression_bomb_is_refused_over_grpc(target):
    with growing_by_under(100, target):
        code = over_grpc(target, "/v1/traces", bytes(256 * MIB), compression=grpc.Compression.Gzip)
    assert code == "RESOURCE_EXHAUSTED"


@pytest.mark.parametrize("path", [*GRPC_METHODS, "/api/v1/gate/check"])
def test_a_body_over_the_limit_is_refused(target, path):
    status, reply = post(target, path, b" " * (20 * MIB + 1), JSON)
    assert (status, "20 MiB" in reply) == (413, True)


@pytest.mark.parametrize(
    ("path", "within", "number", "cause"),
    [
        ("/v1/traces", (), 1, "100,000 resource spans"),
        ("/v1/traces", (1, 2), 2, "100,000 spans"),
        ("/v1/traces", (1, 2, 2), 11, "100,000 events"),
        ("/v1/traces", (1, 2, 2), 9, "1,000,000 attributes"),
        ("/v1/traces", (1, 2, 2, 9, 2, 5), 1, "1,000,000 attributes"),
        ("/v1/logs", (1, 2), 2, "100,000 log records"),
    ],
)
def test_ten_million_empty_parts_are_not_decoded(target, path, within, number, cause):
    body = nested(*within, content=empties(number))
    with growing_by_under(600, target):
        status, reply = post(target, path, body)
    assert (status, cause in reply) == (413, True)


def test_grpc_counts_too(target):
    body = nested(1, 2, content=field(2, b"") * 100_001)
    assert over_grpc(target, "/v1/traces", body) == "RESOURCE_EXHAUSTED"


@pytest.mark.parametrize("path", [*GRPC_METHODS, "/api/v1/approvals"])
def test_json_is_measured_before_it_is_parsed(target, path):
    with growing_by_under(250, target):
        status, reply = post(target, path, b'["\\\\",' + b"{}," * 6 * MIB + b"0]", JSON)
    assert (status, "JSON values" in reply) == (413, True)
    status, reply = post(target, path, b"[" * 701 + b"]" * 701, JSON)
    assert (status, "nested too deeply" in reply) == (400, True)
    assert post(target, path, "{}".encode("utf-16"), JSON)[0] == 415


def test_brackets_in_text_are_not_nesting(target, agent, run):
    assert target.request_approval(agent, run, "note", {"text": '\\"' + "[{," * 100_000})


def test_a_large_resource_is_not_multiplied_by_its_spans(target):
    request = export(*[span()] * 5_000)
    resource = {"attributes": key_values({f"key{n}": "a " * 250 for n in range(2_000)})}
    request.resource_spans[0].resource.CopyFrom(Resource(**resource))
    with growing_by_under(200, target):
        status, reply = post(target, "/v1/traces", request.SerializeToString())
    assert (status, "256 MiB" in reply) == (413, True)


def test_a_flood_of_keys_costs_no_call(target, agent):
    target.send(span({f"key{n}": n for n in range(30_000)}), bash_span(MINT, agent=agent))
    assert [call["risk_tier"] for call in target.calls(agent=agent)] == ["T5"]


PADDED = {
    "long value": lambda: json.dumps({"a": "x" * 3 * MIB, "command": MINT}),
    "long command": lambda: json.dumps({"command": f"echo {'x' * MIB}; {MINT}"}),
    "long start": lambda: json.dumps({"command": f"{MINT} # {'x' * MIB}"}),
    "many keys": lambda: json.dumps({str(n): n for n in range(20_000)} | {"command": MINT}),
    "many values": lambda: json.dumps({"a": [{}] * 200_000, "command": MINT.split()}),
    "deep": lambda: f'{{"a": {"[" * 900}{"]" * 900}, "command": "{MINT}"}}',
    "deeper": lambda: f'{{"a": {"[" * 10**5}"]"{"]" * 10**5}, "command": "{MINT}"}}',
    "deep and cut": lambda: f'{{"command": "{MINT}", "a": {"[" * 10**5}',
    "long number": lambda: f'{{"a": {"9" * 10_000}, "b": 1e999, "command": "{MINT}"}}',
}


@pytest.mark.parametrize("padding", PADDED)
def test_an_oversized_argument_does_not_hide_a_forbidden_call(target, agent, padding):
    target.send(tool_span("bash", agent=agent, more={ARGUMENTS: PADDED[padding]()}))
    (call,) = target.calls(agent=agent)
    assert (call["risk_tier"], len(json.dumps(call["arguments"])) < 20_000) == ("T5", True)


def test_a_command_too_long_to_read_is_never_a_read(target, agent):
    target.send(bash_span("ls; " * 100_000 + MINT, agent=agent))
    assert target.calls(agent=agent)[0]["risk_tier"] >= "T3"


@pytest.mark.parametrize("start", ["ls", "git commit"])
def test_a_command_cut_short_may_reach_any_host(start):
    reader = CallClassifier(policy := Policy(), ColumnRedactor(policy.redaction))
    report = "bash", f'{{"command": "{start} && ls', *[None] * (len(ReportedCall._fields) - 2)
    assert reader.classify(report).hosts == ("*",)


def test_a_malformed_json_span_costs_no_neighbour(target, agent):
    deep = {"stringValue": "a"}
    for _ in range(150):
        deep = {"kvlistValue": {"values": [{"key": "a", "value": deep}]}}
    odd_values = [deep, {"intValue": "9" * 30}, {"doubleValue": "x"}, {"bytesValue": "a"}, 7]
    spans = []
    for number, value in enumerate([*odd_values, {}], 1):
        spans.append(MessageToDict(bash_span(MINT, agent=agent)))
        spans[-1] |= {"traceId": agent[-8:] * 4, "spanId": f"{number:016}", "kind": 99}
        spans[-1]["attributes"].append({"key": "odd", "value": value})
    spans[-1]["events"] = "not a list"
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    status, reply = post(target, "/v1/traces", body, JSON)
    assert (status, json.loads(reply)["partialSuccess"]["rejectedSpans"]) == (200, "1")
    assert target.summary(agent=agent)["by_tier"]["T5"] == len(odd_values)


def test_spans_that_a_library_dropped_are_counted_once_in_health(target):
    before = target.get("/api/v1/health")["ingest"]["spans_dropped"]
    notice = span({"tierwatch.dropped_spans": 7}, name="tierwatch dropped spans")
    target.send(notice)
    target.send(notice)
    assert target.get("/api/v1/health")["ingest"]["spans_dropped"] == before + 7
