import random
import uuid
from datetime import UTC, datetime

import pytest

from tests.support.months import COMMIT, DEPLOY, READ, month_of_runs
from tierwatch_alerts.drift.months import Month

CALM, BOLD = [READ] * 9 + [DEPLOY], [READ] * 6 + [DEPLOY] * 4


def drift(server, month, agent):
    return [d for d in server.get(f"/api/v1/reviews/{month}")["drift"] if d["agent"] == agent]


def alerts(server, agent, **filters):
    server.wait_for_rules()
    return server.alerts(rule="tier_drift", agent=agent, **filters)


def post(url):
    return f"curl -X POST -d x {url}"


def test_a_rise_in_a_past_month_is_one_warning_whichever_month_comes_first(server, agent):
    later = month_of_runs("2019-03", agent, 30, BOLD)
    server.send(*later)
    server.send(*month_of_runs("2019-02", agent, 30, CALM), *later)

    (alert,) = alerts(server, agent)
    assert (alert["severity"], alert["call_count"]) == ("warning", 120)
    assert "rose from 10.0% in 2019-02 to 40.0% in 2019-03" in alert["summary"]
    (found,) = drift(server, "2019-03", agent)
    assert found["kind"] == "usage"
    assert len(server.calls(**found["filter"])) == 120
    assert drift(server, "2019-02", agent) == []


def test_the_month_so_far_alerts_when_it_is_already_clear(server, agent):
    month = Month.of(datetime.now(UTC), "UTC")
    server.send(*month_of_runs(month - 1, agent, 60, [READ] * 9 + [COMMIT]))
    server.send(*month_of_runs(month, agent, 30, [READ] * 4 + [COMMIT] * 6))
    (alert,) = alerts(server, agent)
    assert "T3+" in alert["summary"]


@pytest.mark.slow
def test_late_calls_that_undo_the_shift_withdraw_the_alert(server, agent):
    server.send(
        *month_of_runs("2019-02", agent, 30, CALM), *month_of_runs("2019-03", agent, 30, BOLD)
    )
    assert alerts(server, agent)
    server.send(*month_of_runs("2019-03", agent, 30, [READ] * 30))
    assert alerts(server, agent) == []


@pytest.mark.slow
def test_fresh_ids_and_names_in_targets_are_not_drift(server, agent):
    seeded = random.Random(1)

    def calls(_):
        word = "".join(seeded.choices("abcdefghij", k=8))
        return [
            post(f"https://{uuid.UUID(int=seeded.getrandbits(128))}.example.com"),
            f"gh issue close {seeded.randrange(10**6)} --repo acme/{word}",
        ]

    for month in ("2019-02", "2019-03"):
        server.send(*month_of_runs(month, agent, 40, calls))
    assert drift(server, "2019-03", agent) == []
    assert alerts(server, agent) == []


@pytest.mark.slow
def test_a_risky_tool_or_target_that_is_taken_up_is_drift_in_tools(server, agent):
    usual = [READ] * 20 + [post("https://hooks.example.com")] * 5
    new = [post("https://paste.example.net"), ("mcp.stripe.create_refund", {"charge": "c"})]
    server.send(*month_of_runs("2019-02", agent, 20, usual))
    server.send(*month_of_runs("2019-03", agent, 20, lambda n: usual + new * (n < 4)))

    found = drift(server, "2019-03", agent)
    assert [(d["kind"], d["tool_name"] or d["target"]) for d in found] == [
        ("tools", "mcp.stripe.create_refund"),
        ("tools", "host:paste.example.net"),
    ]
    assert [len(server.calls(**d["filter"])) for d in found] == [4, 4]
    assert len(alerts(server, agent)) == 1
