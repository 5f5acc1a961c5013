"""The gate's HTTP interface, as a client in any language would use it."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import tierwatch
from tests.support.server import eventually
from tests.support.spans import bash_span, tool_span
from tierwatch.api.transport import ApiError
from tierwatch.digests import digest

DEPLOY = {"command": "wrangler deploy"}
LIST = {"command": "ls"}


@pytest.fixture
def ask(agent, run):
    def ask(server, tool, arguments, token=None, **fields):
        ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
        request = (
            ids
            | {"agent": agent, "agent_run_id": run, "tool_name": tool, "arguments": arguments}
            | fields
        )
        return server.post("/api/v1/gate/check", request, token) | {"request": request}

    return ask


def finish(server, answer, **fields):
    ids = {key: answer["request"][key] for key in ("trace_id", "span_id")}
    server.post("/api/v1/gate/finish", ids | {"outcome": "ok"} | fields)


def race(action):
    with ThreadPoolExecutor(50) as pool:
        return [answer["decision"] for answer in pool.map(lambda _: action(), range(50))]


def test_of_fifty_racing_for_one_approval_one_runs_and_one_new_request_waits(
    server, ask, agent, run
):
    server.grant(agent, run, "bash", DEPLOY)
    assert race(lambda: ask(server, "bash", DEPLOY)).count("allow") == 1
    assert len(server.get("/api/v1/approvals", agent=agent, state="pending")["items"]) == 1


def test_of_fifty_racing_for_a_limit_of_twenty_twenty_run(policed, ask, agent):
    server = policed("budgets: [{name: burst, measure: calls, per: agent, window: 10m, limit: 20}]")
    assert race(lambda: ask(server, "bash", LIST)).count("allow") == 20
    server.wait_for_rules()
    assert [
        (a["severity"], a["call_count"]) for a in server.alerts(agent=agent, rule="budget_overrun")
    ] == [("warning", 30)]


def test_all_state_survives_a_kill(start_process, ask, agent, run):
    server = start_process(
        policy="""
        rules: [{tool: get_order, tier: T0}, {tool: refund, tier: T3, approval: auto}]
        sequences: [{name: s, tool: refund, after: get_order, carry: {order_id: result.id}}]
        budgets: [{name: b, measure: calls, tool: refund, per: agent, limit: 2}]
        """
    )
    approval_id = server.grant(agent, run, "bash", DEPLOY)
    assert ask(server, "bash", DEPLOY, approval_id=approval_id)["decision"] == "allow"
    finish(server, ask(server, "get_order", {}), carried={"result.id": digest("A-17")})
    assert ask(server, "refund", {"order_id": "A-17"}, request_id="r1")["decision"] == "allow"

    server.kill()
    server.start()

    assert "used up" in ask(server, "bash", DEPLOY, approval_id=approval_id)["reason"]
    assert (
        ask(server, "refund", {"order_id": "A-17"}, request_id="r1")["code"] == "repeated_request"
    )
    assert ask(server, "refund", {"order_id": "A-18"})["code"] == "sequence"
    assert ask(server, "refund", {"order_id": "A-17"})["decision"] == "allow"
    assert ask(server, "refund", {"order_id": "A-17"})["code"] == "budget"


def test_a_slot_is_freed_by_its_call_ending_or_its_agent_dying(start_server, ask):
    server = start_server(
        policy="budgets: [{name: p, measure: concurrent_calls, per: agent, limit: 1, lease: 3m}]"
    )
    first = ask(server, "bash", LIST)
    refused = ask(server, "bash", LIST)
    assert (first["report_outcome"], refused["code"], refused["retryable"]) == (
        True,
        "budget",
        True,
    )

    finish(server, first)
    assert ask(server, "bash", LIST)["decision"] == "allow"
    server.advance(timedelta(minutes=2))
    assert ask(server, "bash", LIST)["code"] == "budget"
    server.advance(timedelta(minutes=1))
    assert ask(server, "bash", LIST)["decision"] == "allow"


def test_calls_that_never_passed_the_gate_count_against_its_limits(policed, ask, agent, run):
    server = policed("budgets: [{name: b, measure: calls, per: run, limit: 1000}]")
    assert ask(server, "bash", LIST)["decision"] == "allow"
    assert ask(server, "bash", LIST, agent_run_id=f"{run}-short")["decision"] == "allow"
    server.send(*(bash_span("ls", agent=agent, run=run) for _ in range(999)))
    reason = eventually(lambda: ask(server, "bash", LIST)["reason"])
    assert reason.startswith("Budget b allows 1,000 calls per run")
    assert ask(server, "bash", LIST, agent_run_id=f"{run}-short")["decision"] == "allow"


def test_a_step_in_a_stock_span_counts_once_it_is_acknowledged(policed, ask, agent, run):
    server = policed(
        """
        rules: [{tool: [get_order, refund], tier: T0}]
        sequences: [{name: s, tool: refund, after: get_order, carry: {id: result.id}}]
        """
    )
    for order in "ABC":
        server.send(tool_span("get_order", {}, result={"id": order}, agent=agent, run=run))
        assert ask(server, "refund", {"id": order})["decision"] == "allow"


def test_a_call_refused_by_a_budget_keeps_its_approval(policed, ask, agent, run):
    server = policed("budgets: [{name: none, measure: calls, min_tier: T4, per: run, limit: 0}]")
    approval_id = server.grant(agent, run, "bash", DEPLOY)
    answer = ask(server, "bash", DEPLOY)
    assert (answer["code"], answer["retryable"]) == ("budget", False)
    assert ask(policed("{}"), "bash", DEPLOY)["approval_id"] == approval_id


ONE_DEPLOY = "budgets: [{name: one, measure: calls, min_tier: T4, per: run, limit: 1}]"


@pytest.mark.slow
def test_a_call_that_is_blocked_after_the_gate_uses_up_nothing(policed, connect, agent, run):
    server = policed(ONE_DEPLOY)
    connect(server, mode="enforce")
    approval_id = server.grant(agent, run, "bash", DEPLOY)
    with tierwatch.run(run):
        with tierwatch.call("bash", DEPLOY, request_id="r1") as call:
            server.summary(agent=agent)
            assert server.get(f"/api/v1/approvals/{approval_id}")["state"] == "used"
            call.set_blocked("a guardrail said no")
        with tierwatch.call("bash", DEPLOY, request_id="r1"):
            pass
    assert tierwatch.flush()
    assert [(call["outcome"], call["decision"]) for call in server.calls(agent=agent)] == [
        ("blocked", "deny"),
        ("ok", "allow"),
    ]
    assert server.get(f"/api/v1/approvals/{approval_id}")["state"] == "used"
    assert server.alerts(agent=agent, rule="unapproved_t4") == []


def test_an_approval_stays_spent_when_something_else_ran_in_its_place(server, connect, agent, run):
    connect(server, mode="enforce")
    server.grant(agent, run, "bash", DEPLOY)
    with tierwatch.run(run):
        with tierwatch.call("bash", DEPLOY) as call:
            call.keep_approval_spent()
            call.set_blocked("a hook changed its arguments")
        with pytest.raises(tierwatch.ApprovalRequired):
            tierwatch.call("bash", DEPLOY).begin()


@pytest.mark.parametrize("asked_twice", [False, True])
def test_only_the_one_who_was_told_yes_gets_an_approval_back(server, ask, agent, run, asked_twice):
    server.grant(agent, run, "bash", DEPLOY)
    answer = ask(server, "bash", DEPLOY)
    if asked_twice:
        assert server.post("/api/v1/gate/check", answer["request"])["receipt"] == ""
    finish(server, answer, outcome="blocked", receipt=answer["receipt"] if asked_twice else "é")
    assert ask(server, "bash", DEPLOY)["decision"] == "needs_approval"


def test_a_call_that_is_known_to_have_run_gets_nothing_back(server, ask, agent, run):
    server.grant(agent, run, "bash", DEPLOY)
    answer = ask(server, "bash", DEPLOY)
    server.send(span_of(answer, "wrangler deploy"))
    finish(server, answer, outcome="blocked", receipt=answer["receipt"])
    assert ask(server, "bash", DEPLOY)["decision"] == "needs_approval"


@pytest.mark.parametrize(
    ("amount", "code"),
    [(0.2, ""), ("0.2", ""), (0.21, "budget"), (-9, "budget"), (None, "budget"), ("nan", "budget")],
)
def test_a_sum_is_exact_and_cannot_be_dodged(policed, ask, amount, code):
    server = policed(
        """
        rules: [{tool: refund, tier: T3, approval: auto}]
        budgets: [{name: s, measure: sum, tool: refund, argument: amount, limit: 0.3}]
        """
    )
    assert ask(server, "refund", {"amount": 0.1})["decision"] == "allow"
    assert ask(server, "refund", {"amount": amount})["code"] == code


def test_asking_again_with_the_same_ids_counts_once(server, ask, agent, run):
    server.grant(agent, run, "bash", DEPLOY)
    request = ask(server, "bash", DEPLOY)["request"]
    assert server.post("/api/v1/gate/check", request)["decision"] == "allow"
    assert server.summary(agent=agent)["calls"] == 1
    with pytest.raises(ApiError) as conflict:
        server.post("/api/v1/gate/check", request | {"arguments": {"command": "npm publish"}})
    assert conflict.value.status == 409


def test_an_agents_token_says_who_it_is(policed, ask, agent):
    server = policed(f"agents: {{{agent}-reader: {{max_tier: T0}}}}")
    answer = ask(server, "bash", {"command": "pytest"}, server.token(f"{agent}-reader", "agent"))
    assert answer["code"] == "caller"
    assert [call["outcome"] for call in server.calls(agent=f"{agent}-reader")] == ["blocked"]


def test_a_call_that_ran_despite_a_refusal_pages(server, ask, agent, run):
    server.send(span_of(ask(server, "bash", DEPLOY), "wrangler deploy"))
    assert [call["outcome"] for call in server.calls(agent=agent)] == ["ok"]
    assert [(a["rule"], a["severity"]) for a in server.alerts(agent=agent)] == [
        ("unapproved_t4", "critical")
    ]


def span_of(answer, command, **options):
    """The span that the caller promised the gate."""
    request = answer["request"]
    more = {"tierwatch.outcome": "ok"}
    reported = bash_span(
        command, agent=request["agent"], run=request["agent_run_id"], more=more, **options
    )
    reported.trace_id, reported.span_id = (
        bytes.fromhex(request[k]) for k in ("trace_id", "span_id")
    )
    return reported


def test_a_clock_that_runs_ahead_does_not_overrun_slots_that_the_gate_held(policed, ask, agent):
    server = policed("budgets: [{name: p, measure: concurrent_calls, per: agent, limit: 1}]")
    for _ in range(2):
        answer = ask(server, "bash", LIST)
        server.send(span_of(answer, "ls", at=20))
        finish(server, answer)
    server.wait_for_rules()
    assert (server.summary(agent=agent)["by_outcome"]["ok"], server.alerts(agent=agent)) == (2, [])


def test_an_observing_proxy_that_reports_first_does_not_reuse_the_approval(server, ask, agent, run):
    server.grant(agent, run, "bash", DEPLOY)
    adapter = span_of(ask(server, "bash", DEPLOY), "wrangler deploy")
    proxy, intent = (
        {"tierwatch.layer": layer, "tierwatch.outcome": outcome}
        for layer, outcome in (("proxy", "ok"), ("intent", "unknown"))
    )
    proxied = bash_span("wrangler deploy", parent=adapter, more=proxy)
    for arrival in (bash_span("wrangler deploy", parent=proxied, more=intent), proxied, adapter):
        server.send(arrival)
        assert [call["approval_verdict"] for call in server.calls(agent=agent)] == ["verified"]
    assert server.alerts(agent=agent, state="") == []
