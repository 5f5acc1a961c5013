import asyncio
import os
import socket
import threading

import httpx2
import pytest
import uvicorn
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import Context, MCPServer

from tests.instrument.proxy.wire import PROXY, call, request
from tests.support.server import eventually, free_ports

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop():
    """The SDK's own server, over streamable HTTP."""
    server, ran, headers = MCPServer("shop", log_level="ERROR"), [], []

    @server.tool()
    async def look(item: str, context: Context) -> dict[str, str]:
        await context.report_progress(1, 2)
        return {"item": item}

    @server.tool()
    def wipe() -> str:
        ran.append("wipe")
        return "pretended to"

    app = server.streamable_http_app()

    async def noting(scope, receive, send):
        headers.extend(scope.get("headers", ()))
        await app(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listening:
        running = uvicorn.Server(
            uvicorn.Config(noting, log_config=None, timeout_graceful_shutdown=1)
        )
        thread = threading.Thread(target=running.run, args=([listening],))
        thread.start()
        running.url = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        running.ran, running.headers = ran, headers
        yield running
        running.should_exit = True
        thread.join()


async def use(address, mode, *more):
    progress = []

    async def note(done, total, message):
        progress.append((done, total))

    async with Client(address, mode=mode) as client:
        return [
            await client.list_tools(),
            await client.call_tool("look", {"item": "tea ☕"}, progress_callback=note),
            await client.call_tool("look", {}),
            progress,
            *[await client.call_tool(name, {}) for name in more],
        ]


def check_against_direct(address, shop, mode):
    *proxied, refused = asyncio.run(use(address, mode, "wipe"))
    assert proxied == asyncio.run(use(shop.url, mode))
    assert proxied[-1] == [(1, 2)]
    assert refused.is_error and not shop.ran


def outcomes(collector, agent, count):
    eventually(lambda: len(collector.calls(agent=agent)) >= count)
    return [each["outcome"] for each in collector.calls(agent=agent)]


def address_of(proxy):
    return proxy.process.stderr.readline().split()[-1].decode()


def test_on_a_port_both_protocol_eras_get_what_they_would_directly(
    start_proxy, shop, collector, agent
):
    token = collector.token(agent, "agent")
    options = ("--mode", "enforce", "--token", token, "--header", "X-Shop: open")
    address = address_of(start_proxy("--upstream", shop.url, "--listen", 0, *options))
    for mode in ("legacy", "auto"):
        check_against_direct(address, shop, mode)
    assert outcomes(collector, agent, 6) == ["ok", "error", "blocked"] * 2

    def post(path="", **options):
        return httpx2.post(address + path, json=request(1, "ping"), trust_env=False, **options)

    post(headers={"Authorization": f"Bearer {token}", "X-Client": "kept"})
    assert {(b"x-shop", b"open"), (b"x-client", b"kept")} <= set(shop.headers)
    assert token not in str(shop.headers)
    assert post(headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert post(headers={"Content-Encoding": "gzip"}).status_code == 415
    assert post("/other").status_code == 404


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_on_stdio_a_client_gets_what_it_would_directly(shop, collector, agent, mode):
    options = ["--server-id", agent, "--agent", agent, "--url", collector.url, "--mode", "enforce"]
    arguments = [*PROXY[1:], *options, "--upstream", shop.url]
    bridge = StdioServerParameters(command=PROXY[0], args=arguments, env=dict(os.environ))
    check_against_direct(bridge, shop, mode)
    assert outcomes(collector, agent, 3) == ["ok", "error", "blocked"]


def test_a_call_to_a_server_that_is_down_fails_and_has_an_outcome(start_proxy, collector, agent):
    down = f"http://127.0.0.1:{free_ports(1)[0]}/mcp"
    bridge, listener = (
        start_proxy("--upstream", down),
        start_proxy("--upstream", down, "--listen", 0),
    )
    answers = bridge.ask([call(1, "look"), request(2, "ping")])
    assert [(each["id"], "error" in each) for each in answers] == [(1, True), (2, True)]
    assert bridge.end() == 0
    response = httpx2.post(address_of(listener), json=call(1, "look"), trust_env=False)
    assert response.status_code == 502
    listener.process.terminate()
    listener.end()
    assert outcomes(collector, agent, 2) == ["error", "error"]
