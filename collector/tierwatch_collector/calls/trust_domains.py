"""Keeps agents with different tokens from changing each other's calls through a shared id.

Spans are linked, and calls judged together, only within a circle. What came with an agent's token
is in that agent's circle. All else is in the common one, "", unless it names such an agent.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa

from tierwatch_collector.calls.forest import first_in_group
from tierwatch_collector.common.columns import (
    EMPTY,
    Columns,
    Mask,
    filled,
    first_filled,
    joined,
    mask,
    row_of,
    take,
    where,
)


class Attributed(Protocol):
    @property
    def agent(self) -> str: ...

    @property
    def vouched(self) -> bool: ...


def span_circles(spans: Columns, present: Mask) -> pa.Array:
    """Each span's circle in its trace, as if only those `present` had arrived."""
    vouched, agent = mask(spans["vouched"]), spans["agent"]
    if vouched.all() or not vouched.any():
        return where(vouched, agent, EMPTY)
    trace = np.asarray(spans["trace_id"].dictionary_encode().indices, np.int64)
    named = first_in_group(trace, ~vouched & filled(agent) & present)
    claimed = first_filled(agent, take(agent, named), spans["service"])
    keys = joined(spans["trace_id"], claimed)
    return where(vouched | (row_of(keys, keys.filter(vouched & present)) >= 0), claimed, EMPTY)


def run_circles(calls: Sequence[Attributed]) -> list[list[int]]:
    """The places of one run's calls, circle by circle."""
    with_tokens = {call.agent for call in calls if call.vouched}
    places = defaultdict(list)
    for place, call in enumerate(calls):
        places[call.agent if call.agent in with_tokens else ""].append(place)
    return list(places.values())
