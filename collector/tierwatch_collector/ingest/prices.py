"""What model calls cost, by the policy, or else as spans state, or else by genai-prices."""

import re
from collections.abc import Mapping
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from genai_prices import Usage, calc_price
from genai_prices.types import TieredPrices
from numpy.typing import NDArray

from tierwatch.policy.model import Price
from tierwatch_collector.common.clock import EPOCH
from tierwatch_collector.common.columns import Mask, Rows

# Dollars per million input, output, cache-read, cache-write and one-hour cache-write tokens.
# Each may vary by volume, or be None.
Rates = tuple[Any, Any, Any, Any, Any]
_FREE: Rates = 0, 0, 0, 0, 0
# Prices change on a date or at a time of day, never within a half hour.
_PERIOD = timedelta(minutes=30)
# `openai/gpt-4o`, `openai:gpt-4o`, or `claude-sonnet-4-5[1m]` with the size of its context.
_SPELLING = re.compile(
    r"(?:(?P<router>.*)/|(?P<provider>(?!ft:)[a-z_-]+):(?=[a-z]))?(?P<name>.*?)(?:\[\w+\])?",
    re.DOTALL,
)


class Prices:
    def __init__(self, own: Mapping[str, Price]) -> None:
        self._own = own

    def costs(
        self,
        model: pa.Array,
        provider: pa.Array,
        time: pa.Array,
        tokens: Mapping[str, Rows],
        stated: pa.Array,
        used: Mask,
    ) -> pa.Array:
        """Returns dollars for each row. A model with no known price gets null, and never zero."""
        costs = np.where(used, stated.to_numpy(zero_copy_only=False), np.nan)
        period = np.asarray(time.cast(pa.int64())) // (_PERIOD // timedelta.resolution)
        keys = {"model": model, "provider": provider, "period": period}
        rows = pa.table(keys | {"row": np.arange(len(model))}).filter(used)
        grouped = rows.group_by(list(keys), use_threads=False).aggregate([("row", "list")])
        members = grouped["row_list"].combine_chunks()
        for key, group in zip(grouped.drop_columns("row_list").to_pylist(), members, strict=True):
            own, chosen = self._own_rates(key["model"]), np.asarray(group.values)
            if rates := own or _bundled_rates(**key):
                chosen = chosen if own else chosen[np.isnan(costs[chosen])]
                costs[chosen] = _cost(rates, **{name: tokens[name][chosen] for name in tokens})
        return pa.array(np.round(costs, 12), from_pandas=True)

    def _own_rates(self, model: str) -> Rates | None:
        for name in model, _split(model)[1]:
            matches = (price for pattern, price in self._own.items() if fnmatchcase(name, pattern))
            if price := self._own.get(name) or next(matches, None):
                writes = price.cache_write, price.cache_write_1h
                return price.input, price.output, price.cache_read, *writes
        return None


def _split(model: str) -> tuple[str, str]:
    """Who serves the model, if its name says so, and the bare name."""
    parts = _SPELLING.fullmatch(model)
    return (parts["router"] or parts["provider"] or "", parts["name"]) if parts else ("", model)


@lru_cache(10_000)
def _bundled_rates(model: str, provider: str, period: int) -> Rates | None:
    # A span's provider is often a framework's name, so also try the model alone, and its
    # name at a router (`openai/gpt-4o`) or at Bedrock (`us.anthropic.claude-…`).
    router, bare = _split(model)
    spellings = [(model, provider), (model, ""), (bare, router), (bare, provider), (bare, "")]
    for name, provider_id in dict.fromkeys([*spellings, (bare, "aws"), (bare, "openai")]):
        try:
            price = calc_price(
                Usage(),
                name,
                provider_id=provider_id or None,
                genai_request_timestamp=EPOCH + period * _PERIOD,
            ).model_price
        except LookupError:
            continue
        if model.endswith(":free"):
            return _FREE
        writes = price.cache_write_mtok, price.cache_write_1h_mtok
        return price.input_mtok, price.output_mtok, price.cache_read_mtok, *writes
    return None


def _cost(
    rates: Rates,
    input_tokens: Rows,
    output_tokens: Rows,
    cache_read_tokens: Rows,
    cache_write_tokens: Rows,
    cache_write_1h_tokens: Rows,
) -> NDArray[np.float64]:
    """Not a number where tokens have no rate, as for a model that is billed by the minute."""
    fresh, output, read, write, long_write = rates
    write = fresh if write is None else write
    for_an_hour = np.minimum(cache_write_1h_tokens, cache_write_tokens)
    parts = (
        (input_tokens - cache_read_tokens - cache_write_tokens, fresh),
        (output_tokens, output),
        (cache_read_tokens, fresh if read is None else read),
        (cache_write_tokens - for_an_hour, write),
        (for_an_hour, write if long_write is None else long_write),
    )
    dollars = (np.where(count, count * _rate(rate, input_tokens), 0) for count, rate in parts)
    return np.asarray(sum(dollars) / 1e6)


def _rate(rate: Any, prompt: Rows) -> Any:
    """If a prompt is longer than a price's threshold, that price applies to the whole call."""
    if not isinstance(rate, TieredPrices):
        return np.nan if rate is None else float(rate)
    prices = np.array([rate.base, *(tier.price for tier in rate.tiers)], float)
    return prices[np.searchsorted([tier.start for tier in rate.tiers], prompt)]
