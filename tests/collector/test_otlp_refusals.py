"""Every refused export gets a `Status` that its sender can read, and is counted."""

import gzip
from http.client import HTTPConnection

import grpc
import pytest
from google.protobuf import json_format
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub
from prometheus_client import REGISTRY

from tests.support.in_process import InProcessServer
from tests.support.server import PROTOBUF, eventually
from tests.support.spans import bash_span, export
from tierwatch_collector.ingest.ingester import Ingester

JSON, MIB = "application/json", 2**20


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with InProcessServer(tmp_path_factory.mktemp("small"), max_body_mib=1) as running:
        yield running


def refused(status):
    labels = {"status": str(status)}
    return REGISTRY.get_sample_value("tierwatch_exports_refused_total", labels) or 0


def ask(server, media=PROTOBUF, method="POST", path="/v1/traces", body=b"", headers=None):
    connection = HTTPConnection("127.0.0.1", server.port)
    connection.request(method, path, body, {"Content-Type": media} | (headers or {}))
    response = connection.getresponse()
    assert response.getheader("Content-Type") == media
    parse = Status.FromString if media == PROTOBUF else lambda b: json_format.Parse(b, Status())
    return response.status, parse(response.read())


def over_grpc(server, request, **options):
    with (
        grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel,
        pytest.raises(grpc.RpcError) as raised,
    ):
        TraceServiceStub(channel).Export(request, **options)
    return raised.value


BOMB = {"body": gzip.compress(bytes(MIB + 1)), "headers": {"Content-Encoding": "gzip"}}


@pytest.mark.parametrize("media", [PROTOBUF, JSON])
@pytest.mark.parametrize(
    ("sent", "status", "cause", "counted"),
    [
        ({"headers": {"Origin": "https://example.test"}}, 403, "must be local", 1),
        ({"headers": {"Authorization": "Bearer wrong"}}, 401, "token", 1),
        ({"body": bytes(MIB + 1)}, 413, "over 1 MiB", 1),
        (BOMB, 413, "over 1 MiB once decompressed", 1),
        ({"path": "/v1/metrics"}, 404, "Not Found", 0),
        ({"method": "GET"}, 405, "Not Allowed", 0),
    ],
    ids=["origin", "token", "large", "large inside", "metrics", "method"],
)
def test_a_refusal_over_http_has_a_status(small, media, sent, status, cause, counted):
    before = refused(status)
    answered, reply = ask(small, media, **sent)
    assert (answered, cause in reply.message, reply.code != code_pb2.OK) == (status, True, True)
    assert refused(status) - before == counted


def test_a_fault_of_the_server_has_a_status_too(small, monkeypatch):
    monkeypatch.setattr(Ingester, "submit", lambda *_: 1 / 0)
    before = refused(500)
    expected = Status(code=code_pb2.INTERNAL, message="the server failed: see its log")
    assert ask(small) == (500, expected)
    details = dict(over_grpc(small, export()).trailing_metadata())["grpc-status-details-bin"]
    assert Status.FromString(details) == expected
    assert refused(500) - before == 2


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
def test_an_oversized_export_over_grpc_is_counted(small, compression):
    before = refused(413)
    error = over_grpc(small, export(bash_span("x" * MIB)), compression=compression)
    assert error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    assert eventually(lambda: refused(413) - before) == 1
