"""By default an unclassified call waits for a yes at each entrance, and pages nobody."""

import pytest

import tierwatch
from tests.end_to_end.test_enforcing import attempt
from tests.support.hosts import FakeHost
from tests.support.spans import tool_span


def test_the_library(server, connect, run, agent):
    connect(server, mode="enforce")
    with tierwatch.run(run):
        server.approve(attempt("mcp.acme.get_widget", {"id": "1"}).approval_id)
        assert attempt("mcp.acme.get_widget", {"id": "2"}) is None
        assert attempt("mcp.acme.get_gadget", {"id": "2"}).approval_id
    assert tierwatch.flush()
    assert [c["approval_verdict"] for c in server.calls(agent=agent, outcome="ok")] == ["verified"]


@pytest.mark.slow
def test_the_hook(server, tmp_path):
    host = FakeHost(tmp_path, server.url)
    assert "Unclassified" in host.before("Bash", "frobctl wibble").reason
    host.environment["CLAUDE_CODE_SESSION_ATTENDED"] = "0"
    held = host.before("Bash", "frobctl wibble", "--approval-timeout", "0")
    assert held.returncode == 2
    server.approve(next(word for word in held.stderr.split() if word.startswith("apr_")))
    assert host.before("Bash", "frobctl wobble").returncode == 0


def test_a_guess_that_ran_unasked_pages_nobody(server, agent, run):
    tools = ("mcp.acme.get_widget", "mcp.acme.frobnicate", "mcp.acme.delete_widget")
    server.send(*(tool_span(tool, {"id": "1"}, agent=agent, run=run) for tool in tools))
    server.wait_for_rules()
    assert [call["approval_verdict"] for call in server.calls(agent=agent)] == ["missing"] * 3
    assert "critical" not in [alert["severity"] for alert in server.alerts(agent=agent)]
