"""An adapter and the proxy see one call, and the span between them is late or never comes."""

import pytest

from tests.support.spans import span, tool_span

pytestmark = pytest.mark.slow

PUBLISH = {"command": "npm publish"}


def report(source, parent, *, tool="bash", outcome="ok", arguments=PUBLISH, at=1, **identity):
    """The intent span that comes at once, and the span that comes when a long call ends."""
    ours = {"tierwatch.layer": source, "tierwatch.outcome": outcome}
    call = tool_span(tool, arguments, parent=parent, at=at, seconds=600, more=ours, **identity)
    intent = {"tierwatch.layer": "intent", "tierwatch.outcome": "unknown"}
    intent["tierwatch.intent_of"] = source
    return tool_span(tool, arguments, parent=call, at=at, more=intent, **identity), call


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (2, 0, 1, 3), (3, 2, 0, 1)])
@pytest.mark.parametrize("link_arrives", [True, False])
def test_an_approved_call_is_one_call_from_start_to_end(server, agent, run, order, link_arrives):
    server.grant(agent, run, "bash", PUBLISH)
    adapters = report("library", None, agent=agent, run=run)
    link = span(parent=adapters[1])
    spans = (*adapters, *report("proxy", link, agent=agent, run=run))
    for each in [spans[at] for at in order] + [link] * link_arrives:
        server.send(each)
        assert [call["approval_verdict"] for call in server.calls(agent=agent)] == ["verified"]
    assert server.alerts(agent=agent, state="withdrawn") == server.alerts(agent=agent) == []


def test_a_call_may_pass_every_part(server, agent):
    parent = span()
    for source in ("library", "mcp-client", "proxy", "mcp-server"):
        intent, parent = report(source, parent, agent=agent)
        server.send(intent)
    assert len(server.calls(agent=agent)) == 1


@pytest.mark.parametrize(
    ("first", "others", "count"),
    [
        ({}, [("library", {})], 2),
        ({}, [("proxy", {}), ("proxy", {})], 2),
        ({}, [("library", {}), ("proxy", {}), ("proxy", {})], 2),
        ({}, [("proxy", {"arguments": {"command": "wrangler deploy"}})], 2),
        ({}, [("proxy", {"tool": "shell"})], 2),
        ({}, [("proxy", {"at": 700})], 2),
        ({}, [("proxy", {"at": -10})], 2),
        ({"outcome": "blocked"}, [("proxy", {})], 2),
    ],
    ids=["same part", "twice", "two each", "arguments", "tool", "later", "earlier", "blocked"],
)
def test_another_call_is_never_hidden(server, agent, first, others, count):
    root = span()
    for source, options in [("library", first), *others]:
        server.send(*report(source, span(parent=root), agent=agent, **options))
    assert len(server.calls(agent=agent)) == count
