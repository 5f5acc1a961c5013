"""A real MCP client with the adapter, and the real proxy in front of a server."""

import asyncio
import os
import sys

import pytest
from mcp import Client, StdioServerParameters
from prometheus_client import REGISTRY

import tierwatch
from tests.instrument.proxy.wire import PROXY
from tests.support.server import eventually
from tierwatch.adapters.mcp import ClientWatch

SERVER = """
import pathlib, sys, time
from mcp.server.mcpserver import MCPServer
server = MCPServer("ops")
@server.tool()
def deploy(site: str) -> str:
    while not pathlib.Path(sys.argv[1]).exists():
        time.sleep(0.05)
    return "ok"
server.run()
"""


def stored_spans():
    return REGISTRY.get_sample_value("tierwatch_spans_stored_total")


@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_an_approved_call_that_both_see_never_pages(policed, connect, agent, run, tmp_path, mode):
    server, release = policed("rules: [{tool: deploy, tier: T4}]"), tmp_path / "release"
    connect(server, mode=mode)
    server.grant(agent, run, "mcp.ops.deploy", {"site": "shop"})
    command = [*PROXY, "--server-id", "ops", "--url", server.url]
    command += ["--", sys.executable, "-c", SERVER, str(release)]
    proxy = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))

    before = stored_spans()

    def verdicts():
        assert tierwatch.flush()
        return [(c["outcome"], c["approval_verdict"]) for c in server.calls(agent_run_id=run)]

    def while_it_runs():
        try:
            # The run's start, the proxy's intent, and the adapter's unless it asked the gate.
            eventually(lambda: stored_spans() - before >= 2 + (mode == "observe"), 90)
            return verdicts()
        finally:
            release.touch()

    async def deploy():
        async with Client(proxy, middleware=[ClientWatch("ops")]) as client, tierwatch.run(run):
            called = client.call_tool("deploy", {"site": "shop"})
            return await asyncio.gather(called, asyncio.to_thread(while_it_runs))

    assert asyncio.run(deploy())[1] == [("unknown", "verified")]
    assert verdicts() == [("ok", "verified")]
    assert (
        server.alerts(agent_run_id=run, state="withdrawn") == server.alerts(agent_run_id=run) == []
    )
