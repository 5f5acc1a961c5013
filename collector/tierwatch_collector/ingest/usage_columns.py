"""The columns that only model spans have: tokens and their cost.

Stored `input_tokens` include cached tokens, and `output_tokens` include reasoning. Some senders
count those apart. For example, 10 input tokens and 90,000 cached ones are stored as 90,010.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.conventions import attributes as ours
from tierwatch.conventions import stock_spans
from tierwatch_collector.common.columns import EMPTY, Columns, Rows, where
from tierwatch_collector.ingest.attributes import Attributes
from tierwatch_collector.ingest.prices import Prices

_DOLLARS = r"^\d{1,9}(\.\d+)?(e-\d+)?$"


def usage_columns(attributes: Attributes, time: pa.Array, prices: Prices) -> Columns:
    tokens = _tokens(attributes)
    used = np.any(list(tokens.values()), axis=0)
    model = attributes.label(*stock_spans.MODEL).fill_null(EMPTY)
    provider = attributes.label(*stock_spans.PROVIDER, taking=False).fill_null(EMPTY)
    for_an_hour = attributes.count(ours.CACHE_WRITE_1H_TOKENS, taking=False)
    priced = tokens | {"cache_write_1h_tokens": for_an_hour}
    return {name: pa.array(counts) for name, counts in tokens.items()} | {
        "kind": where(used, "model", "other"),
        "model": model,
        "cost": prices.costs(model, provider, time, priced, _stated_cost(attributes), used),
    }


def _tokens(attributes: Attributes) -> dict[str, Rows]:
    tokens = {name: attributes.count(*keys) for name, keys in stock_spans.TOKENS.items()}
    cached = tokens["cache_read_tokens"] + tokens["cache_write_tokens"]
    reasoning = attributes.count(*stock_spans.REASONING_TOKENS, taking=False)
    total = attributes.count(*stock_spans.TOTAL_TOKENS, taking=False)
    left_out = total - tokens["input_tokens"] - tokens["output_tokens"]
    are_both_apart = left_out == cached + reasoning
    is_cache_apart = (cached > tokens["input_tokens"]) | (left_out == cached) | are_both_apart
    is_reasoning_apart = (reasoning > tokens["output_tokens"]) | are_both_apart
    is_reasoning_apart |= (left_out == reasoning) & ~is_cache_apart
    return tokens | {
        "input_tokens": tokens["input_tokens"] + cached * is_cache_apart,
        "output_tokens": tokens["output_tokens"] + reasoning * is_reasoning_apart,
    }


def _stated_cost(attributes: Attributes) -> pa.Array:
    """Null where the span states none, or something that is no sum of money."""
    text = attributes.label(ours.COST)
    return pc.if_else(pc.match_substring_regex(text, _DOLLARS), text, None).cast(pa.float64())
