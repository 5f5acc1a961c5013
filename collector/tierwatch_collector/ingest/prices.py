"""What model calls cost, from the policy's prices or those bundled with genai-prices."""

from collections.abc import Mapping
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from genai_prices import Usage, calc_price
from genai_prices.types import TieredPrices
from numpy.typing import NDArray

from tierwatch.policy.model import Price
from tierwatch_collector.common.clock import EPOCH
from tierwatch_collector.common.columns import Mask, Rows

# Dollars per million input, output, cache-read and cache-write tokens. Each may vary by volume.
Rates = tuple[Any, Any, Any, Any]
# Prices change on a date or at a time of day, never within a half hour.
_PERIOD = timedelta(minutes=30)


class Prices:
    def __init__(self, own: Mapping[str, Price]) -> None:
        self._own = own

    def costs(
        self,
        model: pa.Array,
        provider: pa.Array,
        time: pa.Array,
        tokens: Mapping[str, Rows],
        used: Mask,
    ) -> pa.Array:
        """Returns dollars for each row. A model with no known price gets null, and never zero."""
        costs = np.full(len(model), np.nan)
        period = np.asarray(time.cast(pa.int64())) // (_PERIOD // timedelta.resolution)
        keys = {"model": model, "provider": provider, "period": period}
        rows = pa.table(keys | {"row": np.arange(len(model))}).filter(used)
        grouped = rows.group_by(list(keys), use_threads=False).aggregate([("row", "list")])
        members = grouped["row_list"].combine_chunks()
        for key, group in zip(grouped.drop_columns("row_list").to_pylist(), members, strict=True):
            if rates := self._own_rates(key["model"]) or _bundled_rates(**key):
                chosen = np.asarray(group.values)
                costs[chosen] = _cost(rates, **{name: tokens[name][chosen] for name in tokens})
        return pc.round(pa.array(costs, from_pandas=True), 12)

    def _own_rates(self, model: str) -> Rates | None:
        matches = (price for pattern, price in self._own.items() if fnmatchcase(model, pattern))
        price = self._own.get(model) or next(matches, None)
        return (price.input, price.output, price.cache_read, price.cache_write) if price else None


@lru_cache(10_000)
def _bundled_rates(model: str, provider: str, period: int) -> Rates | None:
    # A span's provider is often a framework's name, so also try the model alone, and its
    # name at a router (`openai/gpt-4o`) or at Bedrock (`us.anthropic.claude-…`).
    router, _, bare = model.rpartition("/")
    spellings = (model, provider), (model, ""), (bare, router), (bare, ""), (bare, "aws")
    for name, provider_id in dict.fromkeys(spellings):
        try:
            price = calc_price(
                Usage(),
                name,
                provider_id=provider_id or None,
                genai_request_timestamp=EPOCH + period * _PERIOD,
            ).model_price
        except LookupError:
            continue
        return price.input_mtok, price.output_mtok, price.cache_read_mtok, price.cache_write_mtok
    return None


def _cost(
    rates: Rates,
    input_tokens: Rows,
    output_tokens: Rows,
    cache_read_tokens: Rows,
    cache_write_tokens: Rows,
) -> NDArray[np.float64]:
    cached = cache_read_tokens + cache_write_tokens
    # The input count should include cached tokens. If it is too small, the sender left them out.
    prompt = np.where(cached > input_tokens, input_tokens + cached, input_tokens)
    fresh, output, read, write = rates
    parts = (
        (prompt - cached, fresh),
        (output_tokens, output),
        (cache_read_tokens, fresh if read is None else read),
        (cache_write_tokens, fresh if write is None else write),
    )
    return np.asarray(sum(count * _rate(rate, prompt) for count, rate in parts) / 1e6)


def _rate(rate: Any, prompt: Rows) -> Any:
    """If a prompt is longer than a price's threshold, that price applies to the whole call."""
    if not isinstance(rate, TieredPrices):
        return float(rate or 0)
    prices = np.array([rate.base, *(tier.price for tier in rate.tiers)], float)
    return prices[np.searchsorted([tier.start for tier in rate.tiers], prompt)]
