"""Links each span to the others in its trace: to its parent, its agent and run, and its call.

For example, only the root span of a trace may name the agent. The tool spans below inherit that
name. If the root arrives later, their links change, and `derive` writes their calls again.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.conventions.sources import TRACED_USAGE_SCOPE
from tierwatch.hooks.hosts import HOSTS
from tierwatch.vocabulary import Basis
from tierwatch_collector.calls.answers import answered_yes
from tierwatch_collector.calls.duplicates.forwarded import with_forwarded
from tierwatch_collector.calls.duplicates.host_logs import with_log_events
from tierwatch_collector.calls.duplicates.nested import call_heads
from tierwatch_collector.calls.duplicates.server_reports import repeated_by_servers
from tierwatch_collector.calls.duplicates.usage import counted_usage
from tierwatch_collector.calls.forest import nearest
from tierwatch_collector.calls.groups import first_in_group, group_numbers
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


@dataclass(frozen=True)
class SpanLinks:
    # The columns agent, agent_run_id, user and environment.
    identity: Columns
    # For a tool span, the outermost span of its call.
    head: Rows
    # For a tool span, the span that has its arguments in full. That is usually itself.
    described_by: Rows
    # Whether the tokens of a span count.
    innermost: Mask
    # Whether an MCP server's call only repeats what its client reported.
    repeats_client: Mask
    # Whether another span shows a yes to this call at the framework's prompt.
    answered_yes: Mask

    def differs_from(self, other: "SpanLinks") -> Mask:
        differs = (self.head != other.head) | (self.described_by != other.described_by)
        differs |= self.innermost != other.innermost
        differs |= self.repeats_client != other.repeats_client
        differs |= self.answered_yes != other.answered_yes
        for name, column in self.identity.items():
            differs |= mask(pc.not_equal(column, other.identity[name]))
        return np.asarray(differs)


class Linker:
    """Takes whole traces, sorted by time and with no resent span. Links stay in a trust domain."""

    def __init__(self, spans: Columns, domain: pa.Array) -> None:
        self._spans, self._domain = spans, domain
        self._trace = group_numbers(joined(spans["trace_id"], domain))
        self._parent_key = joined(spans["trace_id"], spans["parent_span_id"], domain)
        key = joined(spans["trace_id"], spans["span_id"], domain)
        self._parent, self._first = row_of(self._parent_key, key), row_of(key, key)
        self._rows = np.arange(len(self._parent))
        self._ids_repeat = (self._first != self._rows).any()
        self._trace_name = map_distinct(spans["trace_id"], bytes.hex)

    def link(self, present: Mask) -> SpanLinks:
        """Link the spans as if only those `present` had arrived."""
        spans = self._spans
        parent = self._parents(present)
        # A coding agent's log names the user in its own way. The hook's parent span wins.
        under_hook = among(spans["scope"], [*HOSTS, TRACED_USAGE_SCOPE]) & (parent >= 0)

        def inherited(name: str, among_these: Mask = present) -> pa.Array:
            known = filled(spans[name]) & among_these
            ancestor = nearest(parent, known)
            # A parent arrives last and can be lost. Until then, any span of the trace is used.
            anywhere = first_in_group(self._trace, known)
            return take(spans[name], np.where(ancestor >= 0, ancestor, anywhere))

        identity = {
            "agent": first_filled(inherited("agent"), spans["service"]),
            "agent_run_id": first_filled(
                inherited("agent_run_id"), inherited("session_id"), self._trace_name
            ),
            "user": first_filled(inherited("user", present & ~under_hook)),
            "environment": first_filled(inherited("environment")),
        }
        is_tool = among(spans["kind"], ["tool"]) & present
        head = call_heads(spans, parent, self._parent_key, is_tool)
        head = with_forwarded(spans, self._trace, head, is_tool)
        head = with_log_events(spans, self._trace, head, is_tool)
        return SpanLinks(
            identity,
            head,
            self._descriptions(parent, is_tool),
            counted_usage(spans, self._trace, parent, among(spans["kind"], ["model"]) & present),
            repeated_by_servers(spans, self._domain, head, present),
            answered_yes(spans, self._trace, present),
        )

    def _parents(self, present: Mask) -> Rows:
        """If several spans have the parent's id, the last that started before the child wins."""
        parent, size = self._parent, len(self._rows)
        if self._ids_repeat and present.any():
            times = np.asarray(self._spans["time"])
            last_at_once = np.searchsorted(times, times, "right") - 1
            # One number sorts the spans by id (as the first row with that id), and then by time.
            known = np.sort((self._first * size + self._rows)[present])
            after = np.searchsorted(known, parent * size + last_at_once, "right")
            earlier, later = known.take([after - 1, after], mode="clip")
            found = np.where(earlier // size == parent, earlier, later)
            parent = np.where(found // size == parent, found % size, -1)
        return np.where((parent >= 0) & present[parent] & (parent != self._rows), parent, -1)

    def _descriptions(self, parent: Rows, is_tool: Mask) -> Rows:
        """A tool span may have a lone value, where its parent has the arguments with their keys."""
        spans = self._spans
        announced = is_tool & (parent >= 0) & among(spans["kind"], ["request"])[parent]
        if not announced.any():
            return self._rows
        same_tool = mask(pc.equal(spans["tool_name"], take(spans["tool_name"], parent)))
        bare = ~mask(pc.starts_with(spans["arguments"], "{"))
        # A middleware may have changed the value in between. Then the tool span's value is right.
        unchanged = mask(pc.equal(spans["computed_target"], take(spans["computed_target"], parent)))
        no_milder = mask(pc.less_equal(spans["risk_tier"], take(spans["risk_tier"], parent)))
        unclassified = among(spans["basis"], [Basis.INFERRED, Basis.UNKNOWN])
        agrees = no_milder & (unchanged | unclassified)
        return np.where(announced & same_tool & bare & agrees, parent, self._rows)
