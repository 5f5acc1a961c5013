"""Keeps agents with different tokens from changing each other's calls through a shared id.

Spans are linked, and calls are judged together, only within one *trust domain*. A span that came
with an agent's token (the column `vouched`) is in that agent's domain. So are the other spans of
its trace or run that name the same agent. All other spans are in the common domain, "".
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from tierwatch_collector.calls.groups import first_in_group, group_numbers
from tierwatch_collector.calls.stored_calls import StoredCall, order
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


def span_domains(spans: Columns, present: Mask) -> pa.Array:
    """The trust domain of each span, as if only the spans that are `present` had arrived."""
    authenticated, agent = mask(spans["vouched"]), spans["agent"]
    if authenticated.all() or not authenticated.any():
        return where(authenticated, agent, EMPTY)
    trace = group_numbers(spans["trace_id"])
    named = first_in_group(trace, ~authenticated & filled(agent) & present)
    claimed = first_filled(agent, take(agent, named), spans["service"])
    keys = joined(spans["trace_id"], claimed)
    return where(
        authenticated | (row_of(keys, keys.filter(authenticated & present)) >= 0), claimed, EMPTY
    )


def run_domains(calls: Sequence[Attributed]) -> list[list[int]]:
    """Splits the calls of one run by trust domain, and returns their indexes."""
    with_tokens = {call.agent for call in calls if call.vouched}
    places = defaultdict(list)
    for place, call in enumerate(calls):
        places[call.agent if call.agent in with_tokens else ""].append(place)
    return list(places.values())


def split_runs(calls: Sequence[StoredCall]) -> Iterator[list[int]]:
    """Yields the indexes of the calls in each run and trust domain, sorted by time."""
    runs = defaultdict(list)
    for place in sorted(range(len(calls)), key=lambda place: order(calls[place])):
        runs[calls[place].agent_run_id].append(place)
    for run in runs.values():
        for domain in run_domains([calls[place] for place in run]):
            yield [run[at] for at in domain]
