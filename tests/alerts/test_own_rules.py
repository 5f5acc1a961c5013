"""The policy's own rules, live and tried on history."""

import secrets
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.cli import tierwatch
from tests.support.spans import bash_span, tool_span

NOON = datetime(2026, 3, 3, 12, tzinfo=UTC)
POLICY = """
alerting:
  rules:
    - name: many-lookups
      description: Someone may be copying the order book.
      runbook: https://wiki.test/lookups
      severity: critical
      filter: {tool: "get_ord*"}
      threshold: 3
      window: 10m
"""


def lookups(agent, *minutes, start=NOON):
    times = (start + timedelta(minutes=minute) for minute in minutes)
    return [tool_span("get_order", {}, agent=agent, run=agent, at=time) for time in times]


def tried(server, **rule):
    trial = {"rule": {"name": "trial"} | rule, "since": "2026-03-01", "until": "2026-03-09"}
    return server.post("/api/v1/rules/try", trial)


@pytest.mark.slow
def test_a_rule_alerts_when_a_late_call_completes_a_burst_across_midnight(policed, agent):
    server, midnight = policed(POLICY), NOON + timedelta(hours=12)
    server.send(*lookups(agent, -30, -4, -2, 6, start=midnight), *lookups(f"{agent}-2", 0, 1))
    server.wait_for_rules()
    assert server.alerts(agent=agent) == []
    server.send(*lookups(agent, -3, start=midnight))
    server.wait_for_rules()
    alerts = server.alerts(agent=agent)
    assert sorted(alert["call_count"] for alert in alerts) == [1, 3]
    assert {
        (a["rule"], a["severity"], a["agent_run_id"], a["links"]["runbook"]) for a in alerts
    } == {("many-lookups", "critical", agent, "https://wiki.test/lookups")}


def test_imported_calls_add_nothing_to_live_ones(policed, agent):
    server = policed(POLICY)
    server.send(*lookups(agent, 0, 1, 2), token=server.token("root", "admin"), history="true")
    server.send(*lookups(agent, 3))
    server.wait_for_rules()
    assert [(a["imported"], a["call_count"]) for a in server.alerts(agent=agent)] == [(True, 3)]


@settings(max_examples=12)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=12), st.integers(1, 4))
@pytest.mark.slow
def test_it_counts_exactly_the_calls_in_full_windows(server, minutes, threshold):
    agent = secrets.token_hex(8)
    server.send(*lookups(agent, *minutes))
    full = [low for low in minutes if sum(low <= m < low + 10 for m in minutes) >= threshold]
    expected = sum(any(low <= minute < low + 10 for low in full) for minute in minutes)
    found = tried(server, filter={"agent": agent}, threshold=threshold, window="10m")
    assert found["calls"] == expected


@pytest.mark.parametrize(
    ("filter", "group_by", "counts"),
    [
        ({}, [], [3]),
        ({}, ["target", "run", "user", "environment", "tool"], [1, 2]),
        ({"min_tier": "T4", "decision": "needs_approval", "operation": "net.post"}, "agent", [2]),
        ({"outcome": "error"}, "agent", [1]),
        ({"target": "NPM:*"}, "agent", [2]),
        ({"user": "' OR 1=1 --"}, "agent", []),
    ],
)
def test_filters_and_groupings(server, agent, run, filter, group_by, counts):
    calls = [("npm publish", None), ("npm publish", "failed"), ("git status", None)]
    server.send(*(bash_span(c, agent=agent, run=run, at=NOON, error=error) for c, error in calls))
    found = tried(server, filter=filter | {"agent": agent}, group_by=group_by)
    assert sorted(item["call_count"] for item in found["items"]) == counts


def test_the_command_tries_a_rule_that_the_server_lacks(server, agent, tmp_path):
    (file := tmp_path / "draft.yaml").write_text(POLICY.replace("{tool", f"{{agent: {agent}, tool"))
    server.send(*lookups(agent, 0, 1, 2, start=datetime.now(UTC).replace(minute=0) - timedelta(1)))
    options = ("--policy", file, "--url", server.url)
    result = tierwatch("rules", "try", "many-lookups", *options)
    assert f"{agent} made 3 get_order calls" in result.out
    assert "would have opened 1 alert about 3 calls" in result.out
    assert server.alerts(rule="many-lookups") == []
    for wrong in (
        ["many-lookup"],
        ["many-lookups", "--last", "x"],
        ["many-lookups", "--last", "400d"],
    ):
        assert tierwatch("rules", "try", *wrong, *options).status == 2
