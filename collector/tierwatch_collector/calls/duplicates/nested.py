"""Groups the nested tool spans that describe one call. The outermost is the call's *head*.

execute_tool deploy (framework)     the head of the first call
  execute_tool deploy (library)     the same call, from a second source
    execute_tool deploy (intent)    a decision span, which always belongs to its parent
    execute_tool bash (library)     another tool, and so the head of a second call
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tierwatch.conventions.sources import Source
from tierwatch_collector.calls.duplicates.matching import conflict, same_tool
from tierwatch_collector.calls.forest import follow, nearest
from tierwatch_collector.calls.precedence import DECISION_SOURCES
from tierwatch_collector.common.columns import Columns, Mask, Rows, among, records, row_of


class _Span(NamedTuple):
    tool_name: str
    tool_call_id: str
    arguments_digest: str
    layer: str  # The column that holds a `Source`.
    scope: str
    span_kind: int

    @property
    def reporter(self) -> str | tuple[str, int]:
        return self.layer or (self.scope, self.span_kind)


def call_heads(spans: Columns, parent: Rows, parent_key: pa.Array, is_tool: Mask) -> Rows:
    """For each tool span, the head of its call. `parent_key` names even a parent that is absent."""
    is_decision = is_tool & among(spans["layer"], DECISION_SOURCES)
    is_call = is_tool & ~is_decision
    outer = np.where(is_call, follow(nearest(parent, is_call), parent), -1)
    outer[_separate_calls(spans, outer)] = -1

    outer = np.where(is_decision & (parent >= 0) & is_call[parent], parent, outer)
    # Until the call's own span arrives, its first decision span is the head.
    orphans = np.flatnonzero(is_decision & ~among(spans["layer"], [Source.HOST_LOG]) & (parent < 0))
    siblings = parent_key.take(orphans)
    first = orphans[row_of(siblings, siblings)]
    outer[orphans] = np.where(first == orphans, -1, first)

    head = nearest(outer, outer < 0)
    return np.where(head >= 0, head, np.arange(len(head)))


def _separate_calls(spans: Columns, outer: Rows) -> list[int]:
    """The nested tool spans that describe another call than the span around them does."""
    nested = np.flatnonzero(outer >= 0)
    separate, matched = [], set()
    pairs = records(_Span, spans, nested), records(_Span, spans, outer[nested])
    for row, inside, outside in zip(nested, *pairs, strict=True):
        # One reporter that describes two calls inside the same span has seen two calls.
        again = (outer[row], inside.reporter) in matched and inside.arguments_digest
        if again or not _same_call(outside, inside):
            separate.append(int(row))
        else:
            matched.add((outer[row], inside.reporter))
    return separate


def _same_call(outer: _Span, inner: _Span) -> bool:
    if not same_tool(outer.tool_name, inner.tool_name):
        return False
    if conflict(outer.tool_call_id, inner.tool_call_id):
        return False
    if outer.reporter != inner.reporter:
        return True
    # No part of tierwatch reports a call twice, so its two spans show a tool that calls itself.
    is_framework = outer.layer == Source.FRAMEWORK
    return is_framework and not conflict(outer.arguments_digest, inner.arguments_digest)
