from itertools import product

import pytest

from tests.support.cli import tierwatch
from tests.support.spans import bash_span, model_span, tool_span
from tierwatch.classifier import Classifier
from tierwatch.classifier.readers import READERS
from tierwatch.policy.model import Policy
from tierwatch_collector.policy.backtest import reach


@pytest.fixture
def backtest(server, agent, tmp_path):
    def run(policy, *options):
        (tmp_path / "new.yaml").write_text(policy)
        where = ("--url", server.url, "--agent", agent)
        return tierwatch("policy", "backtest", tmp_path / "new.yaml", *where, *options)

    return run


def moves(result):
    keys = ("tool_name", "tier_before", "tier_after", "decision_before", "decision_after", "calls")
    return [tuple(change[key] for key in keys) for change in result["changes"]]


def test_it_says_what_would_change_and_counts_a_resent_span_once(server, agent, backtest):
    spans = [bash_span(c, agent=agent) for c in ["git status"] * 3 + ["git commit -m x"] * 2]
    server.send(*spans, *spans)
    policy = 'rules: [{command: "git commit*", tier: T5}]'

    (result,) = backtest(policy, "--json").lines
    assert (result["calls"], result["changed"], result["not_judged"]) == (5, 2, 0)
    assert moves(result) == [("bash", "T3", "T5", "needs_approval", "deny", 2)]
    assert len(server.calls(**result["changes"][0]["filter"])) == 2
    assert "T3 → T5" in backtest(policy).out
    assert backtest("{}", "--json").lines[0]["changed"] == 0


def test_a_rule_for_commands_spares_only_tools_that_can_run_none():
    policy = Policy.model_validate({"rules": [{"command": "ls*", "tier": "T5"}]})
    names = [*READERS, "bash", "write_stdin", "apply_patch", "get_order", "run_sql", "frobnicate"]
    names += ["run_python", "exec_in_pod", "get_terminal_output", "send_email", "list_issues"]
    shapes = ["ls", {"command": "ls"}, {"chars": "ls"}, {"code": "import os; os.system('ls')"}]
    classify, spared = Classifier(policy).classify, set()
    for server, name in product(("", "mcp.github.", "mcp.ours."), names):
        if not reach.rules_for(server + name, policy):
            spared.add(server + name)
            assert all(classify(server + name, shape).risk_tier != "T5" for shape in shapes), name
    assert {"read_file", "get_order", "mcp.github.list_issues"} <= spared


def test_limits_change_the_decision_alone(server, agent, backtest):
    server.send(bash_span("pnpm run build", agent=agent), bash_span("git status", agent=agent))
    (result,) = backtest(f"agents: {{{agent}: {{max_tier: T0}}}}", "--json").lines
    assert moves(result) == [("bash", "T1", "T1", "allow", "deny", 1)]


def test_an_approval_for_the_run_does_not_cover_a_call_raised_to_t4(server, agent, run, backtest):
    server.grant(agent, run, "bash", {"command": "git commit -m x"})
    server.send(bash_span("git commit -m x", agent=agent, run=run, at=1))
    (result,) = backtest('rules: [{command: "git commit*", tier: T4}]', "--json").lines
    assert moves(result) == [("bash", "T3", "T4", "allow", "needs_approval", 1)]


def test_a_call_is_not_judged_by_what_was_never_stored(server, agent, backtest):
    server.send(
        tool_span("send_note", {"body": "the merger is off " * 20}, agent=agent),
        tool_span("issue_credit", None, agent=agent),
        tool_span("issue_credit", {"amount": 500}, agent=agent),
    )
    policy = """
    rules:
      - {tool: send_note, when: {body: "*merger*"}, tier: T5}
      - {tool: issue_credit, when: {amount: {gt: 100}}, tier: T5}
    """
    (result,) = backtest(policy, "--json").lines
    assert (result["changed"], result["not_judged"]) == (1, 2)


def test_sequences_are_replayed_where_their_values_are_stored(server, agent, backtest):
    def call(tool, order, run, at):
        return tool_span(tool, {"order_id": order}, agent=agent, run=f"{agent}-{run}", at=at)

    server.send(
        *(call("get_order", "A", "good", -9), call("refund", "A", "good", -5)),
        *(call("get_order", "A", "other", -9), call("refund", "B", "other", -5)),
        call("refund", "A", "alone", -5),
    )
    policy = """
    sequences:
      - {name: asked, tool: refund, after: get_order, carry: {order_id: arguments.order_id}}
      - {name: answered, tool: refund, after: get_order, carry: {order_id: result.id}}
    """
    (result,) = backtest(policy, "--json").lines
    assert result["sequences"] == [
        {"name": "asked", "before": None, "after": 2, "not_judged": 0},
        {"name": "answered", "before": None, "after": 1, "not_judged": 2},
    ]


def test_budgets_count_the_charges_above_their_limit(server, agent, run, backtest):
    where = {"agent": agent, "run": run}
    server.send(
        *(bash_span("git status", at=at, seconds=1.5, **where) for at in (-900, -12, -11, -10)),
        model_span(10, model="home-made", **where),
    )
    policy = """
    budgets:
      - {name: whole, measure: calls, limit: 1}
      - {name: burst, measure: calls, window: 1m, limit: 2}
      - {name: parallel, measure: concurrent_calls, limit: 1}
      - {name: spend, measure: cost, window: day, limit: 1}
    """
    (result,) = backtest(policy, "--json").lines
    counts = {each["name"]: (each["after"], each["not_judged"]) for each in result["budgets"]}
    assert counts == {"whole": (3, 0), "burst": (1, 0), "parallel": (2, 0), "spend": (0, 1)}


def test_a_broken_policy_is_refused_with_its_line(backtest):
    finished = backtest("rulez: []")
    assert finished.status == 2
    assert "new.yaml:1" in finished.err
