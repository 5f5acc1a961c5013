"""The review of the demo's last month, against counts made here from the raw spans."""

from collections import Counter
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo

import pytest

from tests.support.in_process import InProcessServer
from tierwatch_cli.demo import POLICY_FILE
from tierwatch_cli.demo.company import DRIFTING_AGENT
from tierwatch_cli.demo.history import history, requests

pytestmark = pytest.mark.slow

MONTH, EARLIER, ZONE = "2026-03", ["2025-12", "2026-01", "2026-02"], "Asia/Tokyo"
SPANS = history(datetime(2026, 4, 2, tzinfo=UTC))
LISTED = ("mcp.tracker.", "mcp.metrics.")


@cache
def calls_in(month, tiers="012345"):
    return [
        span.attributes
        for span in SPANS
        if span.attributes.get("risk_tier", "none")[1] in tiers
        and f"{span.start.astimezone(ZoneInfo(ZONE)):%Y-%m}" == month
    ]


def having(calls, key, value):
    return [call for call in calls if call.get(f"tierwatch.{key}") == value]


def mcp_tools(month):
    return {c["tool_name"] for c in calls_in(month) if c["tool_name"].startswith("mcp.")}


def unlisted(calls):
    """Calls to MCP servers outside the catalog, which this test's policy denies."""
    mcp = (call for call in calls if call["tool_name"].startswith("mcp."))
    return [call for call in mcp if not call["tool_name"].startswith(LISTED)]


def counted(month):
    t0, t1, t3, t4, t5 = (calls_in(month, tier) for tier in "01345")
    unconfirmed = having(t4, "attested", None)
    return {
        "calls": len(calls_in(month)),
        "t4_calls": len(t4),
        "t4_attested": len(t4) - len(unconfirmed),
        "t3_calls": len(t3),
        "t0_failed": len(having(t0, "outcome", "error")),
        "t1_failed": len(having(t1, "outcome", "error")),
        "t0_denied": len(having(t0, "decision", "deny")) + len(unlisted(t0)),
        "t1_denied": len(having(t1, "decision", "deny")),
        "mcp_used": len(mcp_tools(month)),
        "mcp_unlisted": len({call["tool_name"] for call in unlisted(calls_in(month))}),
        "unapproved_t4": len(unconfirmed) - len(having(unconfirmed, "outcome", "blocked")),
        "t5_attempts": len(t5),
        "t5_blocked": len(having(t5, "outcome", "blocked")),
    }


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    policy = POLICY_FILE.read_text().replace("timezone: UTC", f"timezone: {ZONE}")
    policy = policy.replace("tool_policy:", "tool_policy:\n  default: deny")
    with InProcessServer(tmp_path_factory.mktemp("demo"), policy) as server:
        for body, _ in [*requests(SPANS), *requests(SPANS[::7])]:
            server.send_bytes(body)
        server.wait_for_rules()
        yield server


@pytest.fixture(scope="module")
def review(demo):
    return demo.get(f"/api/v1/reviews/{MONTH}")


@pytest.fixture
def figures(review):
    return {f["key"]: f for section in review["sections"] for f in section["figures"]}


def test_the_tier_mix(review):
    for month, by_tier in (review["earlier_by_tier"] | {MONTH: review["by_tier"]}).items():
        assert Counter(by_tier) == Counter(call["risk_tier"] for call in calls_in(month))


def test_figures_that_count_calls_now_and_in_earlier_months(figures):
    expected = counted(MONTH)
    assert {key: figures[key]["value"] for key in expected} == expected
    for month in EARLIER:
        assert {key: figures[key]["earlier"][month] for key in expected} == counted(month)


def test_every_other_figure(demo, figures):
    def alerts(**filters):
        found = (datetime.fromisoformat(each["first_seen"]) for each in demo.alerts(**filters))
        return sum(f"{time.astimezone(ZoneInfo(ZONE)):%Y-%m}" == MONTH for time in found)

    planted = {
        "mcp_new": len(mcp_tools(MONTH).difference(*map(mcp_tools, EARLIER))),
        "inferred_share": len(unlisted(calls_in(MONTH))) / len(calls_in(MONTH)),
        "mcp_changed": 1,
        "tool_drift": 1,
        "usage_drift": 1,
        "t3_rejection_rate": None,
        "unresolved": alerts(severity="critical"),
        "budget_overrun": alerts(rule="budget_overrun"),
        "t3_concentration": alerts(rule="t3_concentration"),
    }
    others = figures.keys() - counted(MONTH).keys() - {"too_little_data"}
    assert {key: figures[key]["value"] for key in others} == dict.fromkeys(others, 0) | planted


def test_shares_and_runs(review):
    for test in review["usage"]:
        for side, month in (("before", EARLIER[-1]), ("after", MONTH)):
            own = [c for c in calls_in(month) if c["gen_ai.agent.name"] == test["agent"]]
            high = sum(call["risk_tier"] >= test["min_tier"] for call in own)
            expected = len({call["agent_run_id"] for call in own}), len(own), high
            assert tuple(test[side][key] for key in ("runs", "calls", "high")) == expected


def test_the_planted_drift_is_found_and_explained(review):
    usage, definition = review["drift"]
    assert (usage["agent"], usage["split"]["cause"]) == (DRIFTING_AGENT, "behaviour")
    assert usage["split"]["tools"][0]["name"] == "mcp.tracker.reply_to_customer"
    assert (definition["change"], definition["tool_name"]) == (
        "definition",
        "mcp.metrics.search_logs",
    )


def test_figures_and_rows_open_exactly_their_calls(demo, review, figures):
    opened = [(figures[key]["filter"], n) for key, n in counted(MONTH).items() if "mcp" not in key]
    for table in (table for section in review["sections"] for table in section["tables"]):
        if table["columns"][-1] == "Calls":
            opened += [(row["filter"], row["cells"][-1]) for row in table["rows"]]
    assert [len(demo.calls(**calls)) for calls, _ in opened] == [count for _, count in opened]
