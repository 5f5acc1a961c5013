"""Adds up tokens for each model, with their cost where prices are installed."""

from collections.abc import Sequence
from dataclasses import dataclass

from tierwatch.policy.model import Policy
from tierwatch.redaction import Redactor
from tierwatch_cli.transcripts.records import PROVIDERS, TokenUsage

TOKEN_KINDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_PRICED = (*TOKEN_KINDS, "cache_write_1h_tokens")


@dataclass
class ModelTotal:
    model: str
    # Cached tokens included.
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    # In dollars. None if no price is known.
    cost: float | None


def totals_by_model(usage: Sequence[TokenUsage], policy: Policy) -> list[ModelTotal]:
    by_model: dict[str, list[TokenUsage]] = {}
    for each in usage:
        by_model.setdefault(each.model, []).append(each)
    redact = Redactor(policy.redaction).text
    totals = [
        ModelTotal(
            model=redact(model) or "unknown",
            cost=_cost(responses, policy),
            **{kind: sum(getattr(each, kind) for each in responses) for kind in TOKEN_KINDS},
        )
        for model, responses in by_model.items()
    ]
    return sorted(totals, key=lambda total: -total.input_tokens)


def _cost(usage: Sequence[TokenUsage], policy: Policy) -> float | None:
    try:
        import numpy as np
        import pyarrow as pa

        from tierwatch_collector.ingest.prices import Prices
    except ModuleNotFoundError:  # Prices come with the server extra.
        return None
    model = usage[0].model.encode(errors="replace").decode()
    # Each distinct time costs a search for its price, so a day's responses share one.
    days = (each.time.replace(hour=12, minute=0, second=0, microsecond=0) for each in usage)
    costs = Prices(policy.prices).costs(
        pa.repeat(model, len(usage)),
        pa.array([PROVIDERS[each.host] for each in usage]),
        pa.array(days, pa.timestamp("us", "UTC")),
        {kind: np.array([getattr(each, kind) for each in usage]) for kind in _PRICED},
        pa.nulls(len(usage), pa.float64()),
        np.ones(len(usage), bool),
    )
    return None if costs.null_count else round(sum(costs.to_pylist()), 6)
