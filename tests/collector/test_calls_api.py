"""Lists, totals and prices, and the policy that they are judged under."""

from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from tests.support.server import eventually
from tests.support.spans import bash_span, model_span, tool_span
from tierwatch.api.transport import ApiError

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize("order", ["newest", "oldest"])
def test_pages_hold_each_call_once_even_at_one_instant(server, agent, order):
    spans = [bash_span("ls", agent=agent, at=NOON.replace(minute=n % 2)) for n in range(25)]
    server.send(*spans)
    seen, cursor = [], ""
    while cursor is not None:
        page = server.get("/api/v1/calls", agent=agent, limit=4, cursor=cursor, order=order)
        seen, cursor = seen + page["items"], page["next_cursor"]
    assert sorted(call["span_id"] for call in seen) == sorted(span.span_id.hex() for span in spans)
    assert [c["time"] for c in seen] == sorted((c["time"] for c in seen), reverse=order == "newest")


def test_time_filters_are_half_open_in_any_offset(server, agent):
    server.send(
        *(bash_span("ls", agent=agent, at=NOON.replace(hour=hour)) for hour in (11, 12, 13))
    )
    window = {"since": "2026-06-01T21:00:00+09:00", "until": "2026-06-01T13:00:00"}
    assert [call["time"] for call in server.calls(agent=agent, **window)] == [
        "2026-06-01T12:00:00Z"
    ]
    assert server.summary(agent=agent, **window)["by_tier"]["T0"] == 1


def test_a_search_pages_through_recent_and_old_calls_in_order(server, agent):
    hours = (1, 2, 3, 4, 30, 100, 101, 102, 900)
    server.send(*(bash_span(f"cat Needle{n}", agent=agent, at=-3600 * n) for n in hours))
    found, page = [], {"next_cursor": ""}
    while page["next_cursor"] is not None:
        wanted = {"agent": agent, "search": "needle", "limit": 2, "cursor": page["next_cursor"]}
        page = server.get("/api/v1/calls", **wanted)
        found += [call["arguments"]["command"] for call in page["items"]]
    assert found == [f"cat Needle{n}" for n in hours]


def test_filters_are_text_and_never_sql(server, agent):
    odd = "x' OR 1=1 -- \\ \t%_ {a:String} 日本"
    server.send(bash_span("grep Needle a.txt", agent=agent, run=odd), bash_span("ls", agent=agent))
    assert [call["agent_run_id"] for call in server.calls(agent_run_id=odd, agent=agent)] == [odd]
    assert len(server.calls(agent=agent, search="needle")) == 1
    assert server.calls(agent=agent, search="%") == []


@pytest.mark.parametrize(
    "query", [{"limit": 1001}, {"risk_tier": "T9"}, {"since": "then"}, {"cursor": "x"}]
)
def test_a_bad_query_names_its_parameter(server, query):
    with pytest.raises(ApiError) as refused:
        server.get("/api/v1/calls", **query)
    assert (refused.value.status, next(iter(query)) in refused.value.message) == (422, True)


@pytest.mark.parametrize(
    ("model", "prompt"),
    [("gpt-4o", 9_000), ("claude-sonnet-4-5", 200_000), ("claude-sonnet-4-5", 200_001)],
)
def test_cost_equals_genai_prices_with_cached_tokens_and_tiers(server, agent, model, prompt):
    cached = {
        "gen_ai.usage.cache_read.input_tokens": 5_000,
        "gen_ai.usage.cache_creation.input_tokens": 1_000,
    }
    server.send(model_span(prompt, 700, model=model, agent=agent, more=cached, at=NOON))
    usage = Usage(
        input_tokens=prompt, output_tokens=700, cache_read_tokens=5_000, cache_write_tokens=1_000
    )
    expected = calc_price(usage, model, genai_request_timestamp=NOON).total_price
    assert server.summary(agent=agent)["cost"] == pytest.approx(float(expected))


def test_an_unknown_model_is_unpriced_until_the_policy_prices_it(policed, agent):
    server = policed("{}")
    server.send(model_span(1_000_000, model="house-model-7", agent=agent))
    summary = server.summary(agent=agent)
    assert (summary["cost"], summary["unpriced_models"]) == (None, ["house-model-7"])

    policed("prices: {house-model-*: {input: 2, output: 8}}").send(
        model_span(1_000_000, 500_000, model="house-model-7", agent=agent)
    )
    # The earlier usage takes the new price too.
    assert server.summary(agent=agent)["cost"] == 2 + 6


def test_a_broken_policy_leaves_the_last_good_one_in_force_and_says_so(policed, agent):
    server = policed("rules: [{tool: frob, tier: T1}]")
    version = server.get("/api/v1/status")["policy_version"]
    server.policy_file.write_text("rules: [{tool: frob, teir: T5}]")
    assert "tier" in eventually(lambda: server.get("/api/v1/status")["policy_error"])
    server.send(tool_span("frob", {}, agent=agent))

    policed("rules: [{tool: frob, tier: T2}]").send(tool_span("frob", {}, agent=agent))
    first, second = server.calls(agent=agent)
    assert (first["risk_tier"], first["policy_version"]) == ("T1", version)
    assert (second["risk_tier"], second["policy_version"] == version) == ("T2", False)
    assert server.get("/api/v1/status")["policy_error"] == ""


def test_a_librarys_guess_yields_to_the_policy_and_a_declared_tier_does_not(policed, agent):
    server = policed("rules: [{tool: frob, tier: T1}]")
    guess = {"risk_tier": "T3", "tierwatch.basis": "unknown", "tierwatch.provisional": True}
    declared = guess | {"tierwatch.basis": "claimed", "tierwatch.declared_tier": "T3"}
    server.send(*(tool_span("frob", {}, agent=agent, more=more) for more in (guess, declared)))
    assert [(c["risk_tier"], c["basis"]) for c in server.calls(agent=agent)] == [
        ("T1", "policy"),
        ("T3", "claimed"),
    ]
