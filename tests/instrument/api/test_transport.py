import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.rpc.status_pb2 import Status

from tests.instrument.fake_server import run_agent
from tierwatch.api.transport import PROTOBUF, ApiError, Transport, Unreachable


def test_keeps_its_connection_and_replaces_one_that_the_server_closed(fake):
    transport = Transport(fake.url + "/", " tok\n")
    for _ in range(3):
        transport.json("GET", "/api/v1/policy", params={"q": "a&b", "cursor": None})
    assert len(fake.connections) == 1
    assert fake.requests[0].url.query == "q=a%26b"
    assert fake.requests[0].headers["Authorization"] == "Bearer tok"
    fake.hang_up()
    assert transport.json("GET", "/api/v1/policy")["policy"] == {}


def test_threads_each_get_their_own_answer(fake):
    fake.intercept = lambda path, body: (200, {}, body)
    transport = Transport(fake.url)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: transport.json("POST", "/echo", n), range(100)))
    assert answers == list(range(100))


@pytest.mark.parametrize(
    ("headers", "body", "message"),
    [
        ({}, json.dumps({"detail": "try later"}).encode(), "try later"),
        ({}, json.dumps({"code": 14, "message": "try later"}).encode(), "try later"),
        ({"Content-Type": PROTOBUF}, Status(code=14, message="busy").SerializeToString(), "busy"),
        ({"Content-Type": "text/html"}, b"<h1>\xff</h1>", "Service Unavailable"),
    ],
)
def test_an_error_has_the_servers_message(fake, headers, body, message):
    fake.intercept = lambda *_: (503, headers | {"Retry-After": "7"}, body)
    with pytest.raises(ApiError) as raised:
        Transport(fake.url).request("GET", "/")
    assert raised.value.args == (503, message, 7)


def test_a_dead_server_is_unreachable(stopped_fake):
    with pytest.raises(Unreachable, match=f"cannot reach {stopped_fake.url}: Connection refused"):
        Transport(stopped_fake.url).request("GET", "/")


def test_a_silent_server_is_unreachable(fake):
    release = threading.Event()
    fake.intercept = lambda *_: release.wait(30) and (200, {}, b"")
    with pytest.raises(Unreachable, match=r"did not answer within 0\.05 s"):
        Transport(fake.url).request("GET", "/", timeout=0.05)
    release.set()


@pytest.mark.parametrize(
    ("url", "token"),
    [("localhost:4318", ""), ("http://kim:hunter2@localhost", ""), ("http://h", "hunter2\nX: y")],
)
def test_a_bad_address_or_token_is_refused_without_echoing_secrets(url, token):
    with pytest.raises(ValueError, match=r"address|token") as raised:
        Transport(url, token)
    assert "hunter2" not in str(raised.value)


def test_what_a_hook_needs_loads_neither_opentelemetry_nor_pydantic():
    done = run_agent("""
        import sys, tierwatch.api.transport, tierwatch.decision.description
        import tierwatch.export.exporter
        tierwatch.Denied
        print({name.split(".")[0] for name in sys.modules} & {"opentelemetry", "pydantic"})
    """)
    assert done.stdout.strip() == "set()", done.stderr
