"""Codex spells `my-db` as `my_db`. What a policy says of the one must hold for the other."""

import pytest

from tests.support.spans import tool_span
from tierwatch.classifier import Classifier
from tierwatch.policy import snapshot
from tierwatch.policy.model import Policy

CATALOG = {"catalog": [{"server_id": "my-db", "tools": {"list-rows": {"tier": "T5"}}}]}
RULES = [{"rules": [{"tool": tool, "tier": "T5"}]} for tool in ("mcp.my-db.*", "list-rows")]


def tier(policy, tool):
    return Classifier(policy).classify(tool, {}).risk_tier


@pytest.mark.parametrize("given", [CATALOG, *RULES])
@pytest.mark.parametrize("tool", ["mcp__my-db__list-rows", "mcp__my_db__list_rows"])
def test_the_policy_holds_in_either_spelling_and_in_the_hooks_copy(given, tool):
    policy = Policy.model_validate(given)
    assert tier(policy, tool) == tier(snapshot.loads(snapshot.dumps(policy)), tool) == "T5"
    assert tier(policy, "mcp__myxdb__listxrows") != "T5"


def test_a_name_that_may_be_two_tools_gets_the_higher_tier():
    tools = {"list_rows": {"tier": "T0"}, "list.rows": {"tier": "T4"}}
    policy = Policy.model_validate({"catalog": [{"server_id": "db", "tools": tools}]})
    assert tier(policy, "mcp__db__list_rows") == "T4"


def test_a_range_in_a_pattern_stays_a_range():
    policy = Policy.model_validate({"rules": [{"tool": "list-[a-c]", "tier": "T5"}]})
    assert [tier(policy, name) == "T5" for name in ("list_b", "list__")] == [True, False]


def test_budgets_and_alert_rules_hold_in_either_spelling(policed, agent):
    server = policed("""
        budgets: [{name: db, measure: calls, tool: "mcp.my-db.*", per: run, limit: 1}]
        alerting: {rules: [{name: db_used, filter: {tool: "mcp.my-db.*"}}]}
    """)
    tool = "mcp.my_db.list_rows"
    server.send(*(tool_span(tool, {"n": n}, agent=agent, run=agent) for n in range(2)))
    server.wait_for_rules()
    assert {alert["rule"] for alert in server.alerts(agent=agent)} == {"budget_overrun", "db_used"}
