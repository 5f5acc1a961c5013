"""How spans become calls, and that their order and batching change nothing."""

import os
import random

import pytest

from tests.support.spans import bash_span, export, model_span, span, tool_span

OURS = {"tierwatch.outcome": "ok"}
BLOCKED = {"tierwatch.outcome": "blocked", "tierwatch.decision": "deny"}
SEQUENCE = """
rules: [{tool: get_order, tier: T0}, {tool: refund, tier: T3, approval: auto}]
sequences: [{name: s, tool: refund, after: get_order, within: 1m, carry: {order_id: result.id}}]
"""


def send_as(server, scope, *spans):
    server.send_bytes(export(*spans, scope=scope).SerializeToString())


def outcomes(server, agent):
    return [(call["risk_tier"], call["outcome"]) for call in server.calls(agent=agent)]


def test_our_record_of_a_refusal_outranks_the_frameworks_success(server, agent):
    outer = bash_span("wrangler deploy", agent=agent)
    send_as(server, "framework", outer, bash_span("wrangler deploy", parent=outer, more=BLOCKED))
    assert outcomes(server, agent) == [("T4", "blocked")]
    assert server.alerts(agent=agent) == []


def test_the_highest_tier_of_two_layers_wins(server, agent):
    outer = bash_span("git status", agent=agent)
    send_as(server, "framework", outer)
    send_as(server, "mcp", bash_span("wrangler deploy", parent=outer))
    assert outcomes(server, agent) == [("T4", "ok")]


def test_nested_calls_that_differ_stay_apart(server, agent):
    sub_agent = tool_span("ask_researcher", {"q": "x"}, agent=agent)
    script = bash_span("ls", parent=sub_agent)
    inner = [
        bash_span(command, parent=script, more=OURS)
        for command in ("npm publish", "wrangler deploy")
    ]
    recursion = bash_span("wrangler deploy", parent=inner[1], more=OURS)
    server.send(sub_agent, script, *inner, recursion)
    assert server.summary(agent=agent)["by_tier"]["T4"] == 3
    assert server.summary(agent=agent)["calls"] == 4


def test_two_layers_with_one_call_id_are_one_call_across_traces(server, agent, run):
    identity = {"agent": agent, "run": run}
    for more in ({}, OURS):
        server.send(bash_span("ls", **identity, more=more | {"gen_ai.tool.call.id": "call_1"}))
    server.send(bash_span("pwd", **identity, more={"gen_ai.tool.call.id": "call_2"}))
    assert server.summary(agent=agent)["calls"] == 2


def test_a_deferred_call_is_blocked_until_it_runs_in_another_trace(server, agent, run):
    held = {"pydantic_ai.tool.deferral.name": "ApprovalRequired"}
    server.send(bash_span("wrangler deploy", agent=agent, run=run, more=held))
    assert (outcomes(server, agent), server.alerts(agent=agent)) == ([("T4", "blocked")], [])
    server.send(bash_span("wrangler deploy", agent=agent, run=run))
    assert outcomes(server, agent) == [("T4", "ok")]
    assert [alert["call_count"] for alert in server.alerts(agent=agent)] == [1]


def test_an_openai_agents_span_with_no_result_is_neither_missed_nor_paged(server, agent, run):
    scope = "openinference.instrumentation.openai_agents"
    send_as(server, scope, bash_span("wrangler deploy", agent=agent, run=run))
    assert [(a["severity"], a["execution"]) for a in server.alerts(agent=agent)] == [
        ("warning", "unknown")
    ]
    send_as(server, scope, bash_span("wrangler deploy", agent=agent, run=run, result="done"))
    assert [(a["severity"], a["call_count"]) for a in server.alerts(agent=agent)] == [
        ("critical", 1)
    ]


def test_an_agent_and_run_learnt_late_move_the_alert(server, agent, run):
    root = span({"gen_ai.agent.name": agent, "gen_ai.conversation.id": run})
    server.send(bash_span("wrangler deploy", parent=root), model_span(10, parent=root))
    (before,) = server.alerts(agent_run_id=root.trace_id.hex())
    server.send(root)

    (after,) = server.alerts(agent_run_id=run)
    assert (after["id"], after["agent"], after["state"]) == (before["id"], agent, "open")
    assert server.alerts(agent_run_id=root.trace_id.hex(), state="") == []
    assert server.summary(agent_run_id=run)["input_tokens"] == 10


def test_each_agent_of_one_trace_keeps_its_own_calls(server, agent):
    lead = span({"gen_ai.agent.name": agent})
    helper = span({"gen_ai.agent.name": f"{agent}-helper"}, parent=lead)
    step = span(parent=helper)
    server.send(lead, helper, step, bash_span("ls", parent=lead), bash_span("pytest", parent=step))
    assert outcomes(server, agent) == [("T0", "ok")]
    assert outcomes(server, f"{agent}-helper") == [("T1", "ok")]


def test_parent_links_that_loop_lose_no_call(server, agent):
    one, itself = bash_span("ls", agent=agent), bash_span("pwd", agent=agent)
    other = bash_span("ls", parent=one)
    one.parent_span_id, itself.parent_span_id = other.span_id, itself.span_id
    server.send(one, other, itself)
    assert server.summary(agent=agent)["calls"] == 3


def random_run(rng, agent, run):
    """Lookups and refunds in two traces, some with an inner layer, and which refunds are wrong."""
    roots = [model_span(10**6, agent=agent, run=run, at=-1000) for _ in range(2)]
    spans, wrong, looked_up, request_ids = [*roots], [], {}, set()
    for step in range(14):
        at, order, root = step * 20 - 900, rng.choice("AB"), rng.choice(roots)
        spans.append(model_span(100, parent=root, at=at))
        if rng.random() < 0.4:
            call = tool_span(
                "get_order", {"n": step}, result={"id": order}, parent=root, at=at, seconds=1
            )
            failed = rng.random() < 0.3
            inner = tool_span(
                "get_order", parent=call, at=at, kind=2, error="no" if failed else None
            )
            spans += [call, inner]
            looked_up |= {} if failed else {order: at}
        else:
            request_id = f"{run}-{rng.randrange(12)}"
            more = {"tierwatch.request_id": request_id}
            spans.append(tool_span("refund", {"order_id": order}, parent=root, at=at, more=more))
            wrong.append(at - looked_up.get(order, -9999) > 61 or request_id in request_ids)
            request_ids.add(request_id)
    return spans + [model_span(1, parent=root) for root in roots], wrong


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_any_order_batching_and_resending_gives_the_same_verdicts(policed, agent, seed):
    server, rng = policed(SEQUENCE), random.Random(seed)
    runs = {f"run-{os.urandom(4).hex()}": None for _ in range(8)}
    spans = []
    for run in runs:
        made, runs[run] = random_run(rng, agent, run)
        spans += made
    spans += rng.sample(spans, 30)
    rng.shuffle(spans)
    while spans:
        size = rng.randrange(1, 60)
        server.send(*spans[:size])
        server.get("/api/v1/alerts", limit=1)
        del spans[:size]
    server.wait_for_rules()

    assert server.summary(agent=agent)["calls"] == 8 * 14
    assert server.summary(agent=agent)["input_tokens"] == 8 * (14 * 100 + 2)
    for run, wrong in runs.items():
        refunds = server.calls(agent_run_id=run, tool_name="refund")
        assert [call["decision"] == "deny" for call in refunds] == wrong
        alerts = server.alerts(agent_run_id=run, rule="sequence_violation")
        assert sum(alert["call_count"] for alert in alerts) == sum(wrong)


def test_a_straggler_withdraws_the_alert_that_it_disproves(policed, agent, run):
    server = policed(SEQUENCE)
    server.send(tool_span("refund", {"order_id": "A"}, agent=agent, run=run))
    server.wait_for_rules()
    assert [alert["state"] for alert in server.alerts(agent=agent)] == ["open"]

    server.send(tool_span("get_order", {}, result={"id": "A"}, agent=agent, run=run, at=-30))
    server.wait_for_rules()
    assert [alert["state"] for alert in server.alerts(agent=agent, state="")] == ["withdrawn"]


def test_a_result_that_was_not_captured_proves_no_violation(policed, agent, run):
    server = policed(SEQUENCE)
    server.send(
        tool_span("get_order", {}, agent=agent, run=run, at=-5),
        tool_span("refund", {"order_id": "A"}, agent=agent, run=run),
    )
    assert [call["decision"] for call in server.calls(agent=agent)] == ["allow", "allow"]


def test_a_request_is_no_repeat_once_its_first_try_proves_blocked(server, agent, run):
    request = {"tierwatch.request_id": "r1"}
    intent = {"tierwatch.layer": "intent", "tierwatch.outcome": "unknown"}
    first = bash_span("ls", agent=agent, run=run, more=request | BLOCKED)
    server.send(
        bash_span("ls", agent=agent, run=run, parent=first, more=request | intent),
        bash_span("ls", agent=agent, run=f"{run}-again", more=request),
    )
    assert server.calls(agent_run_id=f"{run}-again")[0]["decision"] == "deny"
    server.send(first)
    assert server.calls(agent_run_id=f"{run}-again")[0]["decision"] == "allow"
