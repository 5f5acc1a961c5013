import asyncio
from typing import Annotated

import httpx
import pytest
import uvicorn
from mcp import Client
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.types import ElicitResult, ToolAnnotations
from pydantic import BaseModel

import tierwatch
from examples.frameworks.mcp_client_and_server import main
from tests.adapters.stage import COMMIT, DEPLOY, READ
from tests.support.server import free_ports
from tierwatch.adapters.mcp import APPROVAL_ID, ClientWatch, watch_server
from tierwatch.decision.definitions import definition_digest
from tierwatch.library.capture import capture

either_side = pytest.mark.parametrize("side", ["client", "server"])


def client_of(server, side, **options):
    if side != "client":
        watch_server(server)
    return Client(server, middleware=[] if side == "server" else [ClientWatch("ops")], **options)


@pytest.fixture
def instrumented(provider, monkeypatch):
    """The SDK uses the global provider, which a test cannot set and then take back."""
    monkeypatch.setattr("mcp.shared._otel._tracer", provider.get_tracer("mcp-python-sdk"))


@either_side
def test_the_example_releases(stage, side):
    stage.assert_released(asyncio.run(main(stage.shell, stage.approve, side)), turns=0)


@either_side
def test_observing_stops_nothing(stage, side):
    stage.observe()
    asyncio.run(main(stage.shell, side=side))
    stage.assert_only_observed(turns=0)


@either_side
def test_the_sdks_own_spans_add_no_call_or_page(stage, side, instrumented, delayed):
    told = asyncio.run(main(stage.shell, stage.approve, side))
    assert stage.unapproved_pages() == []
    delayed()
    stage.assert_released(told, turns=0)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_both_sides_together_report_one_call_and_its_error(stage, mode):
    stage.observe()
    server = MCPServer("ops")

    @server.tool()
    @tierwatch.tool
    def bash(command: str) -> str:
        raise OSError("no disk")

    async def session():
        async with client_of(server, "both", mode=mode) as client, tierwatch.run("the-clients"):
            return await client.call_tool("bash", {"command": READ})

    assert asyncio.run(session()).is_error
    (call,) = stage.calls()
    assert (call["outcome"], call["agent_run_id"]) == ("error", "the-clients")


def test_over_http_one_sessions_approval_does_not_serve_another(stage):
    server = MCPServer("ops")
    server.add_tool(lambda command: stage.shell(command), "bash")
    watch_server(server)
    (port,) = free_ports(1)
    http = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), port=port, log_config=None))

    async def sessions():
        serving = asyncio.create_task(http.serve())
        while not (http.started or serving.done()):
            await asyncio.sleep(0.01)
        url, commit = f"http://127.0.0.1:{port}/mcp", ("bash", {"command": COMMIT})
        async with Client(url, mode="legacy") as one, Client(url, mode="legacy") as other:
            stage.approve((await one.call_tool(*commit)).meta[APPROVAL_ID])
            results = [await client.call_tool(*commit) for client in (other, one)]
        http.should_exit = True
        await serving
        return [result.is_error for result in results]

    assert (asyncio.run(sessions()), stage.ran) == ([True, False], [COMMIT])


def test_without_a_session_one_hosts_approval_does_not_serve_another(stage):
    server = MCPServer("ops")
    server.add_tool(lambda command: stage.shell(command), "bash")
    watch_server(server)
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    params = {"name": "bash", "arguments": {"command": COMMIT}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    async def commit(host):
        transport = httpx.ASGITransport(app, client=(host, 1))  # It opens no socket.
        async with httpx.AsyncClient(transport=transport) as client:
            return (await client.post("http://127.0.0.1:1/mcp", json=message)).json()["result"]

    async def calls():
        async with app.router.lifespan_context(app):
            stage.approve((await commit("one"))["_meta"][APPROVAL_ID])
            return [(await commit(host))["isError"] for host in ("other", "one")]

    assert (asyncio.run(calls()), stage.ran) == ([True, False], [COMMIT])


@either_side
def test_a_call_carries_its_tools_fingerprint_and_hints(side):
    server = MCPServer("ops")
    server.add_tool(lambda: "ok", "frob", annotations=ToolAnnotations(destructive_hint=True))

    async def session():
        async with client_of(server, side) as client:
            (tool,) = (await client.list_tools()).tools
            await client.call_tool("frob")
        return tool.model_dump(by_alias=True)

    with capture() as spans:
        listed = asyncio.run(session())
    assert spans[-1].attributes["tierwatch.definition_digest"] == definition_digest(listed)
    assert spans[-1].attributes["tierwatch.annotations"] == '{"destructiveHint":true}'


@either_side
def test_a_call_that_is_sent_again_with_an_answer_needs_one_approval(stage, side):
    class Where(BaseModel):
        env: str

    server = MCPServer("ops")

    def ask() -> Elicit[Where]:
        return Elicit("Where?", Where)

    @server.tool()
    def bash(command: str, where: Annotated[Where, Resolve(ask)]) -> str:
        stage.shell(where.env)
        return "ok"

    async def answer(*_):
        return ElicitResult(action="accept", content={"env": "staging"})

    async def session():
        async with client_of(server, side, elicitation_callback=answer) as client:
            await client.list_tools()
            stage.approve((await client.call_tool("bash", {"command": DEPLOY})).meta[APPROVAL_ID])
            await client.call_tool("bash", {"command": DEPLOY})
            return await client.call_tool("bash", {"command": DEPLOY})

    assert asyncio.run(session()).is_error
    assert stage.ran == ["staging"]
    assert [v[1:] for v in stage.verdicts()] == [("ok", "verified"), ("blocked", "missing")]
