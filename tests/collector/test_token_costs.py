"""Tokens and cost equal the bill, however a sender counts tokens or spells a model."""

from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from tests.support.hosts import FakeHost
from tests.support.spans import model_span

READ, TOTAL = "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.total_tokens"
WRITE, REASONING = "gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.reasoning.output_tokens"
SONNET = "claude-sonnet-4-5"


def list_price(model, **tokens):
    price = calc_price(Usage(**tokens), model, genai_request_timestamp=datetime.now(UTC))
    return pytest.approx(float(price.total_price))


@pytest.mark.parametrize(
    ("sent", "more", "counted"),
    [
        ((10, 5), {READ: 90_000}, (90_010, 5)),
        ((10, 5), {WRITE: 90_000}, (90_010, 5)),
        ((500, 5), {READ: 200}, (500, 5)),
        ((500, 5), {READ: 200, TOTAL: 505}, (500, 5)),
        ((500, 5), {READ: 200, TOTAL: 705}, (700, 5)),
        ((500, 50), {REASONING: 20, TOTAL: 550}, (500, 50)),
        ((500, 50), {REASONING: 20, TOTAL: 570}, (500, 70)),
        ((500, 50), {REASONING: 900}, (500, 950)),
        ((500, 50), {READ: 200, REASONING: 20, TOTAL: 770}, (700, 70)),
        ((500, 50), {READ: 20, REASONING: 20, TOTAL: 570}, (520, 50)),
        ((500, 50), {READ: 200, TOTAL: 9_999}, (500, 50)),
    ],
)
def test_counts_that_are_kept_apart_are_added(server, agent, sent, more, counted):
    server.send(model_span(*sent, model=SONNET, agent=agent, more=more))
    total = server.summary(agent=agent)
    assert (total["input_tokens"], total["output_tokens"]) == counted
    assert total["cost"] == list_price(
        SONNET,
        input_tokens=counted[0],
        output_tokens=counted[1],
        cache_read_tokens=more.get(READ, 0),
        cache_write_tokens=more.get(WRITE, 0),
    )


@pytest.mark.parametrize(
    ("spelled", "model"),
    [
        ("openai:gpt-4o", "gpt-4o"),
        ("openai/gpt-4o", "gpt-4o"),
        ("models/gemini-2.5-pro", "gemini-2.5-pro"),
        (f"{SONNET}[1m]", SONNET),
        (f"anthropic:{SONNET}", SONNET),
        (f"vertex_ai/{SONNET}@20250929", SONNET),
        (f"bedrock/converse/global.anthropic.{SONNET}-20250929-v1:0", SONNET),
        (f"bedrock:global.anthropic.{SONNET}-20250929-v1:0", SONNET),
    ],
)
def test_any_spelling_has_the_models_price(server, agent, spelled, model):
    framework = {"gen_ai.system": "strands-agents"}
    server.send(model_span(1000, 50, model=spelled, agent=agent, more=framework))
    cost = server.summary(agent=agent)["cost"]
    assert cost == list_price(model, input_tokens=1000, output_tokens=50)


@pytest.mark.parametrize(
    ("model", "provider", "output_tokens", "cost"),
    [
        ("whisper-1", "openai", 50, None),
        ("gpt-4o", "github-copilot", 50, None),
        ("text-embedding-3-small", "openai", 50, None),
        ("text-embedding-3-small", "", 0, 0.02),
        ("deepseek-r1:free", "openrouter", 50, 0),
    ],
)
def test_tokens_with_no_rate_have_no_cost(server, agent, model, provider, output_tokens, cost):
    more = {"gen_ai.provider.name": provider}
    server.send(model_span(1_000_000, output_tokens, model=model, agent=agent, more=more))
    total = server.summary(agent=agent)
    assert (total["cost"], total["unpriced_models"]) == (cost, [model] if cost is None else [])


@pytest.mark.parametrize(
    ("model", "stated", "cost"),
    [
        (SONNET, None, 0.06 * 3.75 + 0.04 * 6),
        # Claude Code's own figure is right in fast mode too.
        (SONNET, 2.79, 2.79),
        ("claude-of-next-year", "2.5e-05", 2.5e-05),
        *((SONNET, odd, 0.06 * 3.75 + 0.04 * 6) for odd in (0, "0.0", -1, "nan", "1e999", "free")),
        # It guesses the price of another maker's model.
        ("kimi-of-next-year", 2.79, None),
        # The policy's price is what the organisation pays.
        ("claude-by-contract", 2.79, 0.06 * 10 + 0.04 * 20),
        ("gateway/claude-by-contract", 2.79, 0.06 * 10 + 0.04 * 20),
    ],
)
def test_what_claude_code_costs(policed, tmp_path, model, stated, cost):
    rates = "{input: 1, output: 1, cache_write: 10, cache_write_1h: 20}"
    server = policed(f"prices: {{claude-by-contract: {rates}}}")
    host = FakeHost(tmp_path, server.url)
    writes = {"cache_creation_tokens": 100_000, "cache_creation_1h_tokens": 40_000}
    host.send(server, host.record("api_request", model=model, cost_usd=stated, **writes))
    assert server.summary(agent_run_id=host.session)["cost"] == pytest.approx(cost)
