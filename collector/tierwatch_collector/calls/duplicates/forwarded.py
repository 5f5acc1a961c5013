"""Joins the reports of one call on its way from an agent to an MCP server.

    execute_tool deploy (library)       ends with the call, so it has not arrived yet
      execute_tool deploy (intent)      has arrived
      tools/call deploy (MCP client)    has not arrived, and may go only to another back end
        execute_tool deploy (proxy)     has not arrived
          execute_tool deploy (intent)  has arrived

No parent link joins the two intent spans while the call runs. But a call passes each part of
tierwatch once and in order, so the proxy's report belongs to the library's open call.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tierwatch.conventions.sources import Source
from tierwatch.vocabulary import Outcome
from tierwatch_collector.calls.duplicates.matching import same_tool
from tierwatch_collector.calls.groups import NEVER, any_in_group, group_numbers
from tierwatch_collector.common.columns import (
    Columns,
    Mask,
    Rows,
    among,
    as_numbers,
    filled,
    records,
    row_of,
    where,
)

_ON_THE_WAY = pa.array(
    [Source.LIBRARY, Source.MCP_CLIENT, Source.PROXY, Source.MCP_SERVER], pa.string()
)
# The parts may run on different machines.
_CLOCK_SKEW_MICROSECONDS = 1_000_000


class _Span(NamedTuple):
    tool_name: str
    layer: str  # The column that holds a `Source`.
    outcome: str


@dataclass
class _Call:
    head: int
    tool_name: str
    start: int
    # The first and the last of the parts that reported it, as places in `_ON_THE_WAY`.
    first_stage: int
    last_stage: int
    end: int = NEVER
    is_blocked: bool = False


def with_forwarded(spans: Columns, trace: Rows, head: Rows, is_tool: Mask) -> Rows:
    """Returns `head`, in which each forwarded call has the head of the call that it continues."""
    # An intent span's scope names the part that wrote it.
    is_intent = among(spans["layer"], [Source.INTENT])
    stage = row_of(where(is_intent, spans["scope"], spans["layer"]), _ON_THE_WAY)
    ours = is_tool & (stage >= 0) & filled(spans["arguments_digest"])
    if not (ours & (stage > 0)).any():
        return head
    group = group_numbers(spans["arguments_digest"], within=trace)
    # Only a call that begins later on the way than some other call can continue one.
    has_stage = [ours & (stage == at) for at in range(len(_ON_THE_WAY))]
    seen_earlier, loose = np.zeros_like(ours), np.zeros_like(ours)
    for at_stage in has_stage:
        loose |= at_stage & any_in_group(group, seen_earlier) & ~any_in_group(head, seen_earlier)
        seen_earlier |= at_stage

    rows = np.flatnonzero(ours & any_in_group(group, loose))
    new_head = np.arange(len(head))
    for calls in _calls_by_group(spans, rows, group, head, stage):
        for outer, inner in _pairs(calls):
            new_head[inner.head] = outer.head
    return new_head[head]


def _calls_by_group(
    spans: Columns, rows: Rows, group: Rows, head: Rows, stage: Rows
) -> Iterator[list[_Call]]:
    start, end = as_numbers(spans["time"]), as_numbers(spans["ended_at"])
    groups: dict[int, dict[int, _Call]] = defaultdict(dict)
    for row, span in zip(rows, records(_Span, spans, rows), strict=True):
        at = int(stage[row])
        call = groups[group[row]].setdefault(
            head[row], _Call(head[row], span.tool_name, int(start[row]), at, at)
        )
        call.first_stage, call.last_stage = min(call.first_stage, at), max(call.last_stage, at)
        call.is_blocked |= span.outcome == Outcome.BLOCKED
        if span.layer != Source.INTENT:
            call.end = min(call.end, int(end[row]))
    return (list(calls.values()) for calls in groups.values())


def _pairs(calls: list[_Call]) -> Iterator[tuple[_Call, _Call]]:
    """`calls` have the same trace and arguments, and are sorted by time. The oldest pairs first."""
    joined = set[int]()
    for stage in range(1, len(_ON_THE_WAY)):
        waiting = deque(
            call
            for call in calls
            if call.last_stage < stage and not call.is_blocked and call.head not in joined
        )
        for inner in (call for call in calls if call.first_stage == stage):
            while waiting and waiting[0].end < inner.start - _CLOCK_SKEW_MICROSECONDS:
                waiting.popleft()
            for outer in waiting:
                if outer.start > inner.start + _CLOCK_SKEW_MICROSECONDS:
                    break
                if same_tool(outer.tool_name, inner.tool_name):
                    waiting.remove(outer)
                    outer.last_stage, outer.is_blocked = inner.last_stage, inner.is_blocked
                    joined.add(inner.head)
                    yield outer, inner
                    break
