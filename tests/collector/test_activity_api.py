from datetime import UTC, datetime

import pytest

from tests.support.spans import bash_span, model_span, tool_span
from tierwatch.api.transport import ApiError

NO_CALLS = dict.fromkeys(("T0", "T1", "T2", "T3", "T4", "T5"), 0)


@pytest.mark.parametrize(
    ("step", "starts"),
    [
        ("day", ["2026-03-31T00:00+09:00", "2026-04-01T00:00+09:00"]),
        ("month", ["2026-03-01T00:00+09:00", "2026-04-01T00:00+09:00"]),
        ("hour", ["2026-03-31T23:00+09:00", "2026-04-01T00:00+09:00"]),
    ],
)
def test_the_tier_mix_is_cut_in_the_policys_zone(policed, agent, step, starts):
    server = policed("timezone: Asia/Tokyo")
    server.send(
        bash_span("git status", agent=agent, at=datetime(2026, 3, 31, 14, 59, tzinfo=UTC)),
        bash_span("npm publish", agent=agent, at=datetime(2026, 3, 31, 15, tzinfo=UTC)),
    )
    buckets = server.get("/api/v1/tier-mix", agent=agent, step=step)["buckets"]
    assert [datetime.fromisoformat(b["start"]) for b in buckets] == [
        *map(datetime.fromisoformat, starts)
    ]
    assert [b["by_tier"] for b in buckets] == [NO_CALLS | {"T0": 1}, NO_CALLS | {"T4": 1}]


def test_an_agents_figures_count_a_resent_span_once_and_match_their_calls(server, agent):
    spans = (
        bash_span("git status", agent=agent, run="one", error="exit 1"),
        bash_span("npm publish", agent=agent, run="two"),
        bash_span("npm publish", agent=agent, run="two", more={"tierwatch.outcome": "blocked"}),
        model_span(100, 20, agent=agent, run="one", model="unheard-of"),
    )
    server.send(*spans)
    server.send(*spans)
    (figures,) = server.get("/api/v1/agents", agent=agent)["items"]
    expected = {"calls": 3, "runs": 2, "errors": 1, "blocked": 1, "unapproved": 1, "tokens": 120}
    assert figures.items() >= (expected | {"cost": None, "unpriced": True}).items()
    assert len(server.calls(agent=agent, unapproved=True)) == 1
    assert len(server.calls(agent=agent, unapproved=False)) == 2


def test_tools_come_busiest_first_a_page_at_a_time(server, agent):
    server.send(*(tool_span(name, {}, agent=agent) for name in "bbbaac"))
    first = server.get("/api/v1/tools", agent=agent, limit=2)
    rest = server.get("/api/v1/tools", agent=agent, limit=2, cursor=first["next_cursor"])
    assert [tool["tool_name"] for tool in first["items"] + rest["items"]] == ["b", "a", "c"]
    assert rest["next_cursor"] is None


def test_a_tool_leaves_the_review_queue_once_the_policy_gives_it_a_tier(policed, agent):
    def queue():
        tools = server.listed("/api/v1/tools/unclassified", agent=agent)
        return {tool["tool_name"]: tool["basis"] for tool in tools}

    server = policed("{}")
    server.send(
        bash_span("git status", agent=agent),
        tool_span("frobnicate", {}, agent=agent),
        tool_span("zorp", {}, agent=agent, more={"risk_tier": "T2"}),
    )
    assert queue() == {"frobnicate": "unknown", "zorp": "claimed"}
    policed("rules: [{tool: frobnicate, tier: T1}]")
    assert queue() == {"zorp": "claimed"}


def test_a_timeline_interleaves_calls_and_usage_across_pages(server, agent, run):
    who = {"agent": agent, "run": f"{run}/with a slash"}
    server.send(
        *(bash_span(f"cat {n}", at=2 * n - 20, **who) for n in range(3)),
        *(model_span(n + 1, at=2 * n - 19, **who) for n in range(3)),
    )
    first = server.get("/api/v1/timeline", agent_run_id=who["run"], limit=3)
    rest = server.get("/api/v1/timeline", agent_run_id=who["run"], cursor=first["next_cursor"])
    steps = [
        e.get("input_tokens") or e["arguments"]["command"] for e in first["items"] + rest["items"]
    ]
    assert steps == ["cat 0", 1, "cat 1", 2, "cat 2", 3]
    assert (rest["agents"], rest["state"], rest["first_seen"]) == (
        [agent],
        "",
        first["items"][0]["time"],
    )


def test_an_unknown_run_has_no_timeline(server, run):
    with pytest.raises(ApiError, match="no run with that id"):
        server.get("/api/v1/timeline", agent_run_id=run)


def test_a_budget_burns_down_within_its_window(policed, agent, run):
    server = policed(f"""
        budgets:
          - {{name: paid, measure: sum, tool: {agent}, argument: amount, per: agent,
             window: 1h, warn: 0.3, limit: 5}}
          - {{name: each-run, measure: calls, tool: {agent}, limit: 2}}
          - {{name: at-once, measure: concurrent_calls, tool: {agent}, per: agent, limit: 2}}
          - {{name: spend, measure: cost, per: agent, window: month, limit: 9}}
    """)
    for amount, at in ((99, -4000), (0.1, -600), (0.2, -300)):
        server.send(tool_span(agent, {"amount": amount}, agent=agent, run=run, at=at))
    server.send(model_span(10, agent=agent, model="unheard-of"))
    paid, each_run, at_once, spend = server.get("/api/v1/budgets")["items"]

    (payer,) = paid["spenders"]
    assert [level["used"] for level in payer["burn"]] == [0.1, 0.3]
    assert (payer["owner"], payer["standing"], paid["bound"]) == (agent, "within", 5)
    assert [(s["owner"], s["used"], s["standing"]) for s in each_run["spenders"]] == [
        (run, 3, "over")
    ]
    assert at_once["spenders"] == []
    assert spend["unpriced"] and spend["resets_at"].endswith("-01T00:00:00Z")
