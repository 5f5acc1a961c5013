import pytest

from tests.support.cli import tierwatch
from tests.support.spans import bash_span, model_span, tool_span
from tierwatch.classifier import Classifier
from tierwatch.policy.loader import load_policy


@pytest.fixture
def drafted(server, agent, tmp_path):
    """Records the calls, and gives the draft and the policy that it loads as."""

    def draft(*calls, spans=(), on=server):
        on.send(*(tool_span(*call, agent=agent, run=agent) for call in calls), *spans)
        done = tierwatch("policy", "suggest", "--url", on.url, "--agent", agent)
        assert done.status == 0, done.err
        (tmp_path / "draft.yaml").write_text(done.out)
        assert tierwatch("policy", "check", tmp_path / "draft.yaml").status == 0
        return done.out, load_policy(tmp_path / "draft.yaml")

    return draft


def test_mcp_tools_get_catalog_entries_and_others_get_rules(drafted, agent):
    text, policy = drafted(
        ("mcp.tracker.find_tickets", {"query": "late"}),
        ("mcp.tracker.find_tickets", {"query": "lost"}),
        ("mcp.tracker.send_reply", {"id": 1}),
        ("get_order", {"order_id": "A-17"}),
        ("frobnicate", {"level": 1}),
    )
    [entry] = policy.catalog
    assert entry.server_id == "tracker"
    assert {name: tool.tier for name, tool in entry.tools.items()} == {
        "find_tickets": "T0",
        "send_reply": "T4",
    }
    assert {rule.tool[0]: rule.tier for rule in policy.rules} == {
        "get_order": "T0",
        "frobnicate": "T3",
    }
    assert f"# Calls: 2 at T0; by {agent}" in text


def test_the_highest_tier_seen_wins_and_a_claim_lowers_none(drafted, agent):
    def claiming(tool, tier):
        return tool_span(tool, {"id": 1}, agent=agent, more={"risk_tier": tier})

    spans = [claiming("get_label", "T0"), claiming("get_label", "T4"), claiming("send_fax", "T0")]
    _, policy = drafted(spans=spans)
    assert {rule.tool[0]: rule.tier for rule in policy.rules} == {
        "get_label": "T4",
        "send_fax": "T4",
    }


@pytest.mark.parametrize(
    ("tool", "seen", "later"),
    [
        ("bash", {"command": "./mystery"}, {"command": "npm publish"}),
        ("bash", None, {"command": "npm publish"}),
        ("box", {"command": "ls"}, {"command": "cat .env"}),
        ("mcp.store.run_sql", {"sql": "select 1"}, {"sql": "drop table users"}),
        ("peek_file", {"path": "README.md"}, {"path": ".env"}),
        (
            "site_api",
            {"url": "https://example.com", "method": "GET"},
            {"url": "https://example.com", "method": "DELETE"},
        ),
    ],
)
@pytest.mark.slow
def test_a_draft_hides_no_riskier_call_to_come(drafted, tool, seen, later):
    text, policy = drafted((tool, seen))
    assert Classifier(policy).classify(tool, later) == Classifier().classify(tool, later)
    assert f"# {tool}: its arguments decide its tier" in text


def test_a_rule_does_not_lower_an_mcp_tool_of_the_same_name(drafted, agent):
    risky = tool_span("mcp.crm.get_lead", {"id": 1}, agent=agent, more={"risk_tier": "T4"})
    _, policy = drafted(("get_lead", {"id": 1}), spans=[risky])
    assert Classifier(policy).classify("mcp.crm.get_lead", {"id": 1}).risk_tier == "T4"


def test_any_name_gives_a_draft_that_loads_and_covers_only_that_name(drafted):
    fit = ["get_*", "null", "a: b # c", "検索", '"x"', "Get_Thing", "get_thing", "mcp.A b.[x]: y"]
    unfit = ["a,b", "x\nrules: [{tool: '*', tier: T0}]", "mcp.s.mcp.s.t", "n" * 400]
    _, policy = drafted(*((name, {"id": 1}) for name in [*fit, *unfit, "mcp.a b.z"]))
    classify = Classifier(policy).classify
    covered = [name for name in [*fit, *unfit, "get_x"] if classify(name, {}).basis == "policy"]
    assert covered == fit


def test_budgets_leave_room_for_what_was_recorded(drafted, agent):
    sizes = {f"{agent}-1": 3, f"{agent}-2": 10}
    spans = [bash_span("ls", agent=agent, run=run) for run, n in sizes.items() for _ in range(n)]
    spans += [bash_span("npm publish", agent=agent, run=f"{agent}-1")]
    spans += [model_span(1000, 234, agent=agent, run=f"{agent}-1")]
    text, policy = drafted(spans=spans)
    levels = {budget.name: (budget.warn, budget.limit) for budget in policy.budgets}
    assert levels.pop("burst")[1] >= 14
    assert levels == {
        "run-calls": (15, 20),
        "risky-calls": (2, 2),
        "run-tokens": (1900, 2500),
        "daily-spend": (0.01, 0.01),
    }
    assert "In 2 runs with any" in text
    assert "too few to rely on" in text


def test_what_the_policy_has_is_not_suggested_again(drafted, policed):
    server = policed(
        "rules: [{tool: get_order, tier: T0}]\nbudgets: [{name: mine, measure: calls, limit: 99}]"
    )
    _, policy = drafted(("get_order", {"id": 1}), ("get_cart", {"id": 1}), on=server)
    assert [rule.tool[0] for rule in policy.rules] == ["get_cart"]
    assert [budget.name for budget in policy.budgets] == ["burst"]


def test_no_traffic_is_an_error(server, agent):
    done = tierwatch("policy", "suggest", "--url", server.url, "--agent", agent)
    assert (done.status, done.out) == (1, "")
    assert "nothing to draft from" in done.err
