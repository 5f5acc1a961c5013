"""HTTPS_PROXY and NO_PROXY. Every connection ends at a listener of the test's own."""

import asyncio
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.server import free_ports
from tierwatch.api.https_proxy import https_connection
from tierwatch.api.transport import Transport, Unreachable
from tierwatch.proxy.connection import http_client
from tierwatch_alerts.notify import transport as notifications

SERVER = "tierwatch.example.test"


@pytest.fixture(autouse=True)
def _no_proxy_of_the_machine(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """The server's side of TLS, with a certificate that the client trusts."""
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:prime256v1",
    ]
    command += ["-subj", f"/CN={SERVER}", "-addext", f"subjectAltName=DNS:{SERVER}"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


def read_head(connection):
    with connection.makefile("rb") as stream:
        return b"".join(iter(lambda: stream.readline() or b"\r\n", b"\r\n")).decode()


def test_a_proxy_gets_its_own_password_and_never_the_token(tls, monkeypatch):
    def proxy_and_server(listener):
        with listener.accept()[0] as connection:
            in_clear = read_head(connection)
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with tls.wrap_socket(connection, server_side=True) as tunnel:
                inside = read_head(tunnel)
                tunnel.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
        return in_clear, inside

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(30)
        monkeypatch.setenv(
            "HTTPS_PROXY", f"http://kim:p%40ss@127.0.0.1:{listener.getsockname()[1]}"
        )
        seen = pool.submit(proxy_and_server, listener)
        assert Transport(f"https://{SERVER}", "tw_secret").json("GET", "/readyz") == {}
        in_clear, inside = seen.result()
    assert in_clear.startswith(f"CONNECT {SERVER}:443 ")
    assert ("Basic a2ltOnBAc3M=" in in_clear, "tw_secret" in in_clear) == (True, False)
    assert ("Basic" in inside, "Bearer tw_secret" in inside) == (False, True)


def test_plain_http_never_goes_through_a_proxy(monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, "proxy.example.test:3128")
    assert Transport(f"http://{SERVER}", "tw_secret")._new_connection().host == SERVER


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        *((host, "", True) for host in ("localhost", "app.localhost", "127.0.0.2", "::1")),
        (SERVER, "", False),
        (SERVER, "other.test, *", True),
        (SERVER, "EXAMPLE.test", True),
        (SERVER, "other.test,.example.test", True),
        (SERVER, "*.example.test", True),
        (SERVER, "ample.test", False),
        (SERVER, f"{SERVER}:443", True),
        (SERVER, f"{SERVER}:8443", False),
        ("192.0.2.7", "example.test,192.0.2.0/24", True),
        ("192.0.2.7", "192.0.2.7:443", True),
        ("192.0.2.7", "198.51.100.0/24", False),
        ("2001:db8::1", "[2001:db8::1]", True),
    ],
)
def test_who_is_reached_directly(monkeypatch, host, no_proxy, is_direct):
    monkeypatch.setenv("https_proxy", "proxy.example.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    # A connection is not opened until its first request.
    assert https_connection(host, 443).host == (host if is_direct else "proxy.example.test")


@pytest.mark.parametrize("proxy", ["socks5://kim:hunter2@localhost", "http://kim:hunter2@h:port"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch, proxy):
    monkeypatch.setenv("HTTPS_PROXY", proxy)
    with pytest.raises(Unreachable, match="HTTPS_PROXY must be") as raised:
        Transport(f"https://{SERVER}").request("GET", "/")
    assert "hunter2" not in str(raised.value)


def test_an_upstream_or_a_receiver_on_loopback_is_reached_directly(fake, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_ports(1)[0]}")
    url = f"{fake.url}/api/v1/policy"
    assert asyncio.run(http_client({}).get(url)).status_code == 200
    assert notifications._client.__wrapped__().get(url).status_code == 200
