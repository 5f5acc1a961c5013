"""The gate, the alerts, the API and the backtest agree on amounts, and on those not known."""

import json
import secrets

import pytest

from tests.support.server import eventually
from tests.support.spans import model_span, tool_span
from tierwatch_collector.ingest.prices import _bundled_rates


@pytest.fixture
def ask(agent, run):
    """The tool is named after the agent, so that each test's budgets cover only its own calls."""

    def ask(server, arguments=None, **fields):
        ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
        call = {"agent": agent, "agent_run_id": run, "tool_name": agent, "arguments": arguments}
        return server.post("/api/v1/gate/check", ids | call | fields)

    return ask


@pytest.fixture
def budgeted(policed, agent):
    def budgeted(prices=None, **budget):
        policy = {
            "rules": [{"tool": agent, "tier": "T0"}],
            "budgets": [{"name": agent, "tool": agent} | budget],
            "prices": prices or {},
        }
        return policed(json.dumps(policy))

    return budgeted


def use(server):
    (item,) = server.get("/api/v1/budgets")["items"]
    return item


def totals_alerts(server, agent):
    server.wait_for_rules()
    found = server.alerts(agent=agent, rule="budget_overrun")
    return [alert for alert in found if alert["execution"] != "blocked"]


@pytest.mark.parametrize(
    ("path", "arguments"),
    [
        ("token_amount", {"token_amount": 60}),
        ("body.amount", {"body": '{"amount": 60}'}),
        ("items.1.cents", {"items": [{}, {"cents": "-60"}]}),
        ("by_id.17", {"by_id": {"17": 60}}),
    ],
)
@pytest.mark.slow
def test_an_amount_counts_the_same_everywhere(budgeted, ask, agent, run, path, arguments):
    budget = {"measure": "sum", "argument": path}
    server = budgeted(**budget, limit=100)
    assert ask(server, arguments)["decision"] == "allow"
    # A new policy makes the gate read its totals back from the store.
    budgeted(**budget, limit=110)
    assert ask(server, arguments)["code"] == "budget"

    server.send(tool_span(agent, arguments, agent=agent, run=run))
    assert [spender["used"] for spender in use(server)["spenders"]] == [120]
    assert use(server)["incomplete"] == []
    (alert,) = totals_alerts(server, agent)
    assert f"used 120 in {path}" in alert["summary"]


@pytest.mark.parametrize("arguments", [None, {}, {"amount": "a lot"}])
@pytest.mark.slow
def test_an_amount_that_cannot_be_read_is_reported(budgeted, agent, run, arguments):
    server = budgeted(measure="sum", argument="amount", limit=100)
    server.send(tool_span(agent, arguments, agent=agent, run=run))
    (alert,) = totals_alerts(server, agent)
    assert f"Calls of {agent} did not show amount as a number" in alert["reason"]
    assert use(server)["incomplete"] == [alert["reason"]]


@pytest.mark.parametrize(("window", "price"), [(None, 0), ("day", 2), ("1h", 2)])
@pytest.mark.slow
def test_a_model_with_no_price_stops_calls_until_it_has_one(
    budgeted, ask, agent, run, window, price
):
    model, budget = f"{agent}-70b", {"measure": "cost", "window": window, "limit": 1}
    server = budgeted(**budget)
    assert ask(server)["decision"] == "allow"
    server.send(model_span(900_000_000, model=model, agent=agent, run=run))

    advice = f'Add `"{model}": {{input: N, output: N}}` under `prices`'
    refusal = ask(server)
    assert (refusal["code"], refusal["retryable"]) == ("budget", False)
    assert advice in refusal["reason"]
    assert ask(server, agent_run_id=f"another-{run}")["decision"] == "allow"
    (alert,) = totals_alerts(server, agent)
    assert model in alert["summary"] and advice in alert["reason"]
    assert use(server)["unpriced"] and alert["reason"] in use(server)["incomplete"]

    budgeted({f"{agent}-*": {"input": price, "output": price}}, **budget)
    assert ask(server)["decision"] == ("deny" if price else "allow")
    assert not price or "with $1,800.00 used" in ask(server)["reason"]
    assert alert["reason"] not in use(server)["incomplete"]
    expected = ["critical"] if price else []
    eventually(lambda: [a["severity"] for a in totals_alerts(server, agent)] == expected)


@pytest.mark.parametrize("input_tokens", [10, 95_000])
@pytest.mark.slow
def test_usage_costs_the_same_whether_its_price_came_before_or_after(
    budgeted, agent, run, input_tokens
):
    cached = {"gen_ai.usage.cache_read.input_tokens": 90_000}
    cached["gen_ai.usage.cache_creation.input_tokens"] = 300
    prices = {"*": {"input": 9, "output": 9}, agent: {"input": 2, "output": 8, "cache_read": 0.5}}
    for name, known in ((f"{agent}-early", {}), (f"{agent}-late", prices)):
        server = budgeted(known, measure="cost", limit=1)
        server.send(model_span(input_tokens, 70, model=agent, agent=name, run=run, more=cached))
        server.send(tool_span("look", {}, agent=name, run=run))
    early, late = server.get("/api/v1/agents", agent_run_id=run)["items"]
    assert early["cost"] == pytest.approx(late["cost"]) and late["cost"] > 0


def test_cached_tokens_that_are_counted_apart_are_added(budgeted, ask, agent, run):
    server = budgeted(measure="tokens", limit=50_000)
    assert ask(server)["decision"] == "allow"
    cached = {"gen_ai.usage.cache_read.input_tokens": 90_000}
    server.send(model_span(10, agent=agent, run=run, more=cached))
    assert "with 90,010 tokens used" in ask(server)["reason"]
    assert "used 90,010 tokens" in totals_alerts(server, agent)[0]["summary"]


@pytest.mark.parametrize(
    ("model", "provider", "known_as"),
    [
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "anthropic", "aws"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "strands-agents", "aws"),
        ("openai/gpt-4o", "", "openai"),
    ],
)
def test_another_spelling_of_a_model_has_its_price(model, provider, known_as):
    known = _bundled_rates(model.removeprefix("openai/"), known_as, 990_000)
    assert known and _bundled_rates(model, provider, 990_000) == known
