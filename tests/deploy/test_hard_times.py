"""One server with the embedded store: overloaded, out of disk, doubled and told to stop."""

import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from benchmarks.load import grpc_sender
from tests.support.cli import tierwatch
from tests.support.receiver import Receiver
from tests.support.server import PROTOBUF, Server, eventually, resident_megabytes, status_of
from tests.support.spans import bash_span, export, span
from tierwatch.api.transport import Unreachable
from tierwatch_collector.ingest.batcher import MAX_WAITING_BYTES

POLICY = """
alerting:
  receivers:
    pager: {kind: webhook, url: "env:PAGER_URL", secret: "env:PAGER_KEY"}
"""


@pytest.fixture(scope="module")
def pager():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def server(tmp_path_factory, pager):
    folder = tmp_path_factory.mktemp("hard")
    environment = {"PAGER_URL": pager.url, "PAGER_KEY": "made-up " * 4}
    running = Server(folder, POLICY, embedded=True, environment=environment).start()
    yield running
    running.kill()


def begin_export(server, body):
    """Sends all of a request but its last byte."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = f"Host: localhost\r\nContent-Type: {PROTOBUF}\r\nContent-Length: {len(body)}"
    connection.sendall(f"POST /v1/traces HTTP/1.1\r\n{head}\r\n\r\n".encode() + body[:-1])
    return connection


@contextmanager
def full_disk(server):
    """Files can be made and read, and no write to one succeeds."""
    usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)


def assert_retryable(server, body):
    assert status_of(server.send_bytes, body) == 503
    with pytest.raises(grpc.RpcError) as caught:
        grpc_sender(f"127.0.0.1:{server.grpc_port}")(body)
    assert caught.value.code() == grpc.StatusCode.UNAVAILABLE


def test_more_than_fits_in_memory_is_to_be_retried(server, agent):
    size = MAX_WAITING_BYTES // 8
    padded = export(span({"padding": "x" * (size - 1000)}), bash_span("ls", agent=agent))
    body, before = padded.SerializeToString(), resident_megabytes(server.process)
    with ExitStack() as slow_senders:
        for _ in range(32):
            slow_senders.enter_context(begin_export(server, body))
        assert_retryable(server, body)
        assert resident_megabytes(server.process) - before < 2 * MAX_WAITING_BYTES / 1e6

    eventually(lambda: status_of(server.send_bytes, body) == 200)
    assert server.summary(agent=agent)["calls"] == 1
    assert "Traceback" not in server.log_file.read_text()


def test_a_disk_that_takes_no_more_is_to_be_retried_and_recovers_by_itself(server, agent):
    before, during = (bash_span("wrangler deploy", agent=agent) for _ in range(2))
    server.send(before)
    with full_disk(server):
        assert_retryable(server, export(during).SerializeToString())
        request = agent, "run", "bash", {"command": "npm publish"}
        assert status_of(server.request_approval, *request) == 503

    server.send(during)
    assert sum(alert["call_count"] for alert in server.alerts(agent=agent)) == 2
    assert tierwatch("verify", "--url", server.url).status == 0


def test_a_page_that_cannot_be_marked_as_sent_is_not_sent_again(server, pager, agent):
    pager.answering.clear()
    server.send(bash_span("aws iam create-access-key", agent=agent))
    pager.wait_for(agent)
    with full_disk(server):
        pager.answering.set()
        # Many of the courier's rounds.
        time.sleep(1)

    (alert,) = server.alerts(agent=agent)
    eventually(lambda: server.deliveries(alert)[0]["state"] == "sent")
    assert len(pager.about(agent)) == 1


def test_a_second_server_on_the_same_folder_is_refused(server, tmp_path):
    (tmp_path / "data").symlink_to(server.data)
    second = Server(tmp_path, embedded=True).launch()
    assert second.process.wait(90) == 1
    assert "another tierwatch server is using the data folder" in second.log_file.read_text()
    server.send(span())


def test_sigterm_answers_what_has_begun_and_keeps_all_that_it_acknowledged(server, agent):
    last, acknowledged = bash_span("ls", agent=agent), []
    body = export(last).SerializeToString()

    def send_until_it_is_gone():
        with pytest.raises(Unreachable):
            while True:
                call = bash_span("ls", agent=agent)
                server.send(call)
                acknowledged.append(call.span_id.hex())

    with ThreadPoolExecutor(3) as pool, begin_export(server, body) as unfinished:
        senders = [pool.submit(send_until_it_is_gone) for _ in range(3)]
        eventually(lambda: len(acknowledged) > 10)
        server.process.terminate()
        for sender in senders:
            sender.result()
        unfinished.sendall(body[-1:])
        assert unfinished.recv(12) == b"HTTP/1.1 200"
    assert server.process.wait(60) == 0

    stored = {call["span_id"] for call in server.start().calls(agent=agent)}
    assert stored >= {*acknowledged, last.span_id.hex()}
