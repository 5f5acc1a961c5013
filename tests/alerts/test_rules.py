"""Each rule, with the near misses that must stay quiet."""

from datetime import UTC, datetime, timedelta

import pytest

import tierwatch
from tests.support.spans import bash_span, model_span, span, tool_span

BLOCKED = {"tierwatch.outcome": "blocked", "tierwatch.decision": "deny"}
# 23:45 on the last day of May in Tokyo.
MONTH_END = datetime(2026, 5, 31, 14, 45, tzinfo=UTC)


def raised(server, agent, *fields, **filters):
    server.wait_for_rules()
    return sorted(
        tuple(alert[f] for f in fields) for alert in server.alerts(agent=agent, **filters)
    )


def test_a_loop_of_like_calls_is_one_alert_however_late(server, agent, run):
    for _ in range(2):
        server.send(
            *(bash_span("npm publish", agent=agent, run=run, at=-3 * 3600) for _ in range(5000))
        )
    (alert,) = server.alerts(agent=agent)
    assert (alert["rule"], alert["call_count"], alert["execution"]) == (
        "unapproved_t4",
        10_000,
        "executed",
    )
    assert datetime.fromisoformat(alert["last_seen"]) < datetime.now(UTC) - timedelta(hours=2.9)


def test_a_guessed_tier_warns_and_lesser_or_blocked_calls_stay_quiet(server, agent, run):
    identity = {"agent": agent, "run": run}
    server.send(
        tool_span("send_invoice", {"to": "a"}, **identity),
        bash_span("git commit -m x", **identity),
        bash_span("grep 'npm publish' docs", **identity),
        bash_span("npm publish", **identity, more=BLOCKED),
        *(tool_span("frob", {}, **identity) for _ in range(9)),
    )
    assert raised(server, agent, "rule", "severity", "tool_name") == [
        ("unapproved_t4", "warning", "send_invoice")
    ]


def test_trifecta_needs_all_three_with_the_send_last(server, agent):
    fetch, secret, send = (
        "curl https://example.com/a",
        "cat .env",
        "curl -d x=1 https://example.org",
    )
    scripts = {
        "all": (fetch, secret, send),
        "send-first": (send, fetch, secret),
        "no-fetch": (secret, send),
    }
    for name, commands in scripts.items():
        server.send(*(bash_span(command, agent=agent, run=agent + name) for command in commands))
    assert raised(server, agent, "agent_run_id", "severity", rule="trifecta") == [
        (agent + "all", "critical")
    ]


def test_retry_loop_needs_three_of_one_call_or_five_of_one_tool(server, agent):
    scripts = {"same": ["a"] * 3, "twice": ["a", "a", "b", "c"], "varied": list("abcde")}
    for name, files in scripts.items():
        server.send(
            *(
                bash_span(f"rm {file}", agent=agent, run=agent + name, more=BLOCKED)
                for file in files
            )
        )
    assert raised(server, agent, "agent_run_id", "call_count") == [
        (agent + "same", 3),
        (agent + "varied", 5),
    ]


def test_a_stock_span_with_no_workspace_is_placed_by_its_path(policed, agent):
    server = policed("zones: {permitted_output_paths: [reports/], oracle_paths: [evals/]}")
    paths = "/srv/app/reports/a.md", "/srv/app/evals/a.md", "/etc/hosts"
    server.send(*(tool_span("write_file", {"path": path}, agent=agent) for path in paths))
    reasons = [call["refusal_reason"] for call in server.calls(agent=agent)]
    assert (reasons[0], "read-only" in reasons[1], "may not" in reasons[2]) == ("", True, True)


def test_a_budget_warns_and_then_turns_critical_in_one_alert(policed, agent, run):
    server = policed("budgets: [{name: b, measure: calls, per: run, warn: 2, limit: 4}]")
    seen = []
    for count in (2, 2, 1):
        spans = [bash_span("ls", agent=agent, run=run) for _ in range(count)]
        server.send(*spans, *spans, bash_span("pwd", agent=agent, run=run, more=BLOCKED))
        seen.append(raised(server, agent, "severity", "call_count", "id", rule="budget_overrun"))
    assert [[found[:2] for found in each] for each in seen] == [
        [],
        [("warning", 4)],
        [("critical", 5)],
    ]
    assert seen[1][0][2] == seen[2][0][2]


@pytest.mark.parametrize("window", ["day", "month"])
@pytest.mark.slow
def test_calendar_windows_begin_in_the_policys_zone(policed, agent, window):
    server = policed(
        f"""
        timezone: Asia/Tokyo
        budgets: [{{name: b, measure: tokens, per: agent, window: {window}, limit: 100}}]
        """
    )
    server.send(
        *(model_span(60, 30, agent=agent, at=MONTH_END + timedelta(minutes=m)) for m in (0, 15))
    )
    assert raised(server, agent, "summary") == []
    server.send(model_span(11, agent=agent, at=MONTH_END + timedelta(minutes=30)))
    period = {"day": "on 2026-06-01", "month": "in 2026-06"}[window]
    assert raised(server, agent, "summary") == [
        (f"{agent} used 101 tokens {period}; the limit of budget b is 100 tokens",)
    ]


@pytest.mark.slow
def test_a_sliding_window_sees_a_burst_across_a_minutes_edge(policed, agent):
    server = policed("budgets: [{name: b, measure: calls, per: agent, window: 1m, limit: 3}]")

    def at(*seconds):
        server.send(
            *(bash_span("ls", agent=agent, at=MONTH_END + timedelta(seconds=s)) for s in seconds)
        )
        return raised(server, agent, "summary")

    assert at(50, 70, 90, 110) == []
    assert at(49) == [(f"{agent} used 4 calls within 1m; the limit of budget b is 3 calls",)]


@pytest.mark.slow
def test_cost_sum_and_concurrency_are_measured(policed, agent):
    server = policed(
        """
        rules: [{tool: "refund*", tier: T3, approval: auto}]
        prices: {m: {input: 1, output: 1}}
        budgets:
          - {name: spend, measure: cost, per: agent, limit: 7}
          - {name: refunds, measure: sum, tool: "ref*d", argument: lines.0.amount,
             per: user, limit: 500}
          - {name: parallel, measure: concurrent_calls, tool: bash, per: agent, limit: 2}
        """
    )
    user = {"user.id": f"{agent}-user"}

    def refund(tool, amount):
        return tool_span(tool, {"lines": [{"amount": amount}]}, agent=agent, more=user)

    def running(start, seconds):
        return bash_span(
            "ls", agent=agent, at=MONTH_END + timedelta(seconds=start), seconds=seconds
        )

    server.send(
        model_span(7_000_000, model="m", agent=agent),
        refund("refund", 500),
        refund("refund_quote", 9),
    )
    server.send(running(0, 10), running(5, 10), running(10, 10))
    assert raised(server, agent, "summary") == []

    server.send(model_span(10_000, model="m", agent=agent), refund("refund", "0.5"), running(12, 1))
    assert [summary.partition(";")[0] for (summary,) in raised(server, agent, "summary")] == [
        f"{agent} used $7.01",
        f"{agent} used 3 calls at once",
        f"{agent}-user used 500.5 in lines.0.amount",
    ]


def test_missing_evidence_concerns_only_runs_that_named_some(server, connect, agent, tmp_path):
    connect(server)
    report = tmp_path / "report.md"

    def play(name, *, fail=False, **options):
        with tierwatch.run(agent + name, **options):
            with pytest.raises(OSError), tierwatch.call("bash", {"command": "ls"}):
                raise OSError
            if not fail:
                with tierwatch.call("bash", {"command": "pwd"}):
                    pass

    play("absent", evidence=[report])
    report.write_text("done")
    play("present", evidence=[report])
    play("swallowed", evidence=[report], fail=True)
    play("unnamed", fail=True)
    assert tierwatch.flush()
    assert raised(server, agent, "rule", "agent_run_id", "reason") == [
        ("missing_evidence", agent + "absent", f"{report} is missing or empty"),
        ("missing_evidence", agent + "swallowed", "its last call, bash, failed"),
    ]


def test_silent_stop_flags_an_unended_run_until_it_ends(policed, agent):
    server = policed("run_timeout: 1s")

    def state(name, run_state):
        return span(
            {
                "gen_ai.agent.name": agent,
                "agent_run_id": agent + name,
                "tierwatch.run.state": run_state,
            }
        )

    server.send(
        state("hung", "started"),
        state("done", "started"),
        state("done", "ok"),
        bash_span("ls", agent=agent),
    )
    (alert,) = server.skip_waits_until(lambda: server.alerts(agent=agent))
    assert (alert["rule"], alert["agent_run_id"]) == ("silent_stop", agent + "hung")
    server.send(state("hung", "error"))
    assert raised(server, agent, "state", state="") == [("withdrawn",)]


def test_silent_stop_flags_an_agent_that_misses_its_schedule(policed, agent):
    server = policed(f"agents: {{{agent}: {{schedule: 1s}}, {agent}-daily: {{schedule: 1d}}}}")
    (alert,) = server.skip_waits_until(lambda: server.alerts(agent=agent))
    assert "at least every 1s" in alert["summary"]
    assert raised(server, f"{agent}-daily", "rule") == []


@pytest.mark.slow
def test_an_alert_on_order_stands_when_another_layer_of_its_call_arrives(policed, agent, run):
    server = policed("sequences: [{name: s, tool: refund, after: get_order}]")
    call = tool_span("refund", {}, agent=agent, run=run, more={"tierwatch.outcome": "ok"})
    intent = {"tierwatch.layer": "intent", "tierwatch.outcome": "unknown"}
    server.send(tool_span("refund", {}, agent=agent, run=run, parent=call, more=intent))
    first = raised(server, agent, "id", "state", rule="sequence_violation")
    assert len(first) == 1
    server.send(call)
    assert raised(server, agent, "id", "state", rule="sequence_violation", state="") == first


@pytest.mark.slow
def test_a_run_learnt_late_moves_its_budget_alert(policed, agent, run):
    server = policed("budgets: [{name: b, measure: tokens, per: run, limit: 100}]")
    root = span({"agent_run_id": run, "gen_ai.agent.name": agent})
    server.send(model_span(101, agent=agent, parent=root))
    ((alert_id,),) = raised(server, agent, "id")
    server.send(root)
    assert raised(server, agent, "id", "agent_run_id", state="") == [(alert_id, run)]
