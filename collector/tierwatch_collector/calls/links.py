"""What each span takes from the others in its trace."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.conventions.sources import Source
from tierwatch.hooks.hosts import HOSTS
from tierwatch_collector.calls.forest import first_in_group, follow, nearest
from tierwatch_collector.calls.host_logs import with_log_events
from tierwatch_collector.calls.server_reports import echoes
from tierwatch_collector.calls.tool_names import same_tool
from tierwatch_collector.common.columns import (
    Columns,
    Mask,
    Rows,
    among,
    filled,
    first_filled,
    joined,
    map_distinct,
    mask,
    row_of,
    take,
)

# These layers write notes about a call, as children of the span that reports it.
NOTE_LAYERS = ("gate", "intent", Source.PRE_HOOK, Source.HOST_LOG)


@dataclass(frozen=True)
class SpanLinks:
    # agent, agent_run_id, user and environment, for every span.
    identity: Columns
    # For a tool span, the outermost span of its call.
    head: Rows
    # For a tool span, the span that has its arguments in full. Mostly itself.
    described_by: Rows
    # Whether a span's tokens count, since no span inside it has any and none of ours repeats them.
    innermost: Mask
    # Whether a call only repeats one that another sender reported.
    echo: Mask

    def differs_from(self, other: "SpanLinks") -> Mask:
        differs = (self.head != other.head) | (self.described_by != other.described_by)
        differs |= (self.innermost != other.innermost) | (self.echo != other.echo)
        for name, column in self.identity.items():
            differs |= mask(pc.not_equal(column, other.identity[name]))
        return np.asarray(differs)


class Traces:
    """Whole traces: each span once, in the order of their times. No link leaves its circle."""

    def __init__(self, spans: Columns, circle: pa.Array) -> None:
        self._spans, self._circle = spans, circle
        trace = joined(spans["trace_id"], circle)
        self._trace = np.asarray(trace.dictionary_encode().indices, np.int64)
        self._parent_key = joined(spans["trace_id"], spans["parent_span_id"], circle)
        key = joined(spans["trace_id"], spans["span_id"], circle)
        self._parent, self._first = row_of(self._parent_key, key), row_of(key, key)
        self._rows = np.arange(len(self._parent))
        self._ids_repeat = (self._first != self._rows).any()
        self._trace_name = map_distinct(spans["trace_id"], bytes.hex)

    def link(self, present: Mask) -> SpanLinks:
        """Link the spans as if only those `present` had arrived."""
        spans = self._spans
        parent = self._parents(present)
        # A host's log has its own name for the user. The hook's name, in the parent span, wins.
        under_hook = among(spans["scope"], HOSTS) & (parent >= 0)

        def inherited(name: str, among_these: Mask = present) -> pa.Array:
            known = filled(spans[name]) & among_these
            ancestor = nearest(parent, known)
            # Parents arrive last and can be lost, so any span of the trace will do meanwhile.
            return take(
                spans[name], np.where(ancestor >= 0, ancestor, first_in_group(self._trace, known))
            )

        identity = {
            "agent": first_filled(inherited("agent"), spans["service"]),
            "agent_run_id": first_filled(
                inherited("agent_run_id"), inherited("session_id"), self._trace_name
            ),
            "user": first_filled(inherited("user", present & ~under_hook)),
            "environment": first_filled(inherited("environment")),
        }
        is_tool = among(spans["kind"], ["tool"]) & present
        head = with_log_events(spans, self._trace, self._heads(parent, is_tool), is_tool)
        return SpanLinks(
            identity,
            head,
            self._descriptions(parent, is_tool),
            self._counted_once(_innermost(parent, among(spans["kind"], ["model"]) & present)),
            echoes(spans, self._circle, head, present),
        )

    def _parents(self, present: Mask) -> Rows:
        """Of several spans with the parent's id, the last to start by the time the child did."""
        parent, size = self._parent, len(self._rows)
        if self._ids_repeat and present.any():
            times = np.asarray(self._spans["time"])
            last_at_once = np.searchsorted(times, times, "right") - 1
            # Each number holds the first row with a span's id, and then the span's own row.
            known = np.sort((self._first * size + self._rows)[present])
            after = np.searchsorted(known, parent * size + last_at_once, "right")
            earlier, later = (
                known[np.maximum(after - 1, 0)],
                known[np.minimum(after, len(known) - 1)],
            )
            found = np.where(earlier // size == parent, earlier, later)
            parent = np.where(found // size == parent, found % size, -1)
        return np.where((parent >= 0) & present[parent] & (parent != self._rows), parent, -1)

    def _counted_once(self, innermost: Mask) -> Mask:
        """An adapter's usage span stands for one other in its trace that has the same tokens."""
        spans = self._spans
        is_ours = innermost & among(spans["scope"], ["tierwatch"])
        if not is_ours.any():
            return innermost
        beside_ours = innermost & ~is_ours & np.isin(self._trace, self._trace[is_ours])
        keys = np.column_stack([self._trace, spans["input_tokens"], spans["output_tokens"]])
        unpaired, counted = Counter(map(tuple, keys[is_ours].tolist())), innermost.copy()
        for row in np.flatnonzero(beside_ours):
            unpaired[key := tuple(keys[row].tolist())] -= 1
            counted[row] = unpaired[key] < 0
        return counted

    def _heads(self, parent: Rows, is_tool: Mask) -> Rows:
        is_note = is_tool & among(self._spans["layer"], NOTE_LAYERS)
        reports = is_tool & ~is_note
        outer = np.where(reports, follow(nearest(parent, reports), parent), -1)
        outer[self._separate_calls(outer)] = -1

        outer = np.where(is_note & (parent >= 0) & reports[parent], parent, outer)
        # Until the call's own span arrives, its first note stands for it.
        is_logged = among(self._spans["layer"], [Source.HOST_LOG])
        orphans = np.flatnonzero(is_note & ~is_logged & (parent < 0))
        siblings = self._parent_key.take(orphans)
        eldest = orphans[row_of(siblings, siblings)]
        outer[orphans] = np.where(eldest == orphans, -1, eldest)

        head = nearest(outer, outer < 0)
        return np.where(head >= 0, head, self._rows)

    def _separate_calls(self, outer: Rows) -> list[int]:
        """The nested tool spans that are calls of their own, and not another view of the outer."""
        nested = np.flatnonzero(outer >= 0)
        separate, matched = [], set()
        views = zip(nested, self._views(nested), self._views(outer[nested]), strict=True)
        for row, inside, outside in views:
            # One reporter that describes two calls inside the same span has seen two calls.
            again = (outer[row], inside.reporter) in matched and inside.arguments_digest
            if again or not _same_call(outside, inside):
                separate.append(int(row))
            else:
                matched.add((outer[row], inside.reporter))
        return separate

    def _views(self, rows: Rows) -> list["_View"]:
        return list(
            map(_View, *(self._spans[name].take(rows).to_pylist() for name in _View._fields))
        )

    def _descriptions(self, parent: Rows, is_tool: Mask) -> Rows:
        spans = self._spans
        announced = is_tool & (parent >= 0) & among(spans["kind"], ["request"])[parent]
        if not announced.any():
            return self._rows
        same_tool = mask(pc.equal(spans["tool_name"], take(spans["tool_name"], parent)))
        bare = ~mask(pc.starts_with(spans["arguments"], "{"))
        # A middleware may have changed the value since, and then the span's own is the truth.
        unchanged = mask(pc.equal(spans["computed_target"], take(spans["computed_target"], parent)))
        no_milder = mask(pc.less_equal(spans["risk_tier"], take(spans["risk_tier"], parent)))
        unread = among(spans["basis"], ["inferred", "unknown"])
        agrees = no_milder & (unchanged | unread)
        return np.where(announced & same_tool & bare & agrees, parent, self._rows)


class _View(NamedTuple):
    """One layer's view of a call."""

    tool_name: str
    tool_call_id: str
    arguments_digest: str
    layer: str
    scope: str
    span_kind: int

    @property
    def reporter(self) -> str | tuple[str, int]:
        return self.layer or (self.scope, self.span_kind)


def _same_call(outer: _View, inner: _View) -> bool:
    if not same_tool(outer.tool_name, inner.tool_name):
        return False
    if _conflict(outer.tool_call_id, inner.tool_call_id):
        return False
    if outer.reporter != inner.reporter:
        return True
    # Our own layers never report a call twice, so with them this is recursion.
    return not outer.layer and not _conflict(outer.arguments_digest, inner.arguments_digest)


def _conflict(one: str, other: str) -> bool:
    return bool(one and other and one != other)


def _innermost(parent: Rows, has_usage: Mask) -> Mask:
    enclosing = follow(nearest(parent, has_usage), parent)[has_usage]
    innermost = has_usage.copy()
    innermost[enclosing[enclosing >= 0]] = False
    return innermost
