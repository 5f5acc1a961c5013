"""Finds the rows of `calls` and `usage` that change when new spans arrive.

Resent spans are dropped, the others are linked (`links.py`), and the spans of each call are merged
(`merge.py`). The result depends only on which spans exist, and not on the order of their arrival.
So linking the old spans alone shows what is already stored, and only the difference is written.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tierwatch.conventions.stock_spans import TOKENS
from tierwatch.policy.model import Policy
from tierwatch_collector.calls.duplicates.resent import without_resent
from tierwatch_collector.calls.links import Linker
from tierwatch_collector.calls.merge import merge_calls
from tierwatch_collector.calls.trust_domains import span_domains
from tierwatch_collector.common.columns import Columns, Mask, among, filled, mask

_USAGE = ("time", "trace_id", "span_id", "imported", "model", "cost", *TOKENS)


@dataclass(frozen=True)
class Derived:
    calls: pa.Table
    usage: pa.Table
    # The time, agent, run and user of every changed row, as it is now and as it was before.
    touched: pa.Table
    has_run_events: bool


def derive(traces: Columns, policy: Policy, *, rewrite_all: bool) -> Derived:
    """`traces` has every span of the traces concerned, and marks the new ones with `is_new`."""
    spans = without_resent(traces)
    is_new = mask(spans["is_new"])
    everything = np.ones_like(is_new)
    domains = span_domains(spans, everything)
    linker = Linker(spans, domains)
    now = before = linker.link(everything)
    if not is_new.all():
        earlier = span_domains(spans, ~is_new)
        before = (linker if earlier.equals(domains) else Linker(spans, earlier)).link(~is_new)
    changed = is_new | now.differs_from(before) | rewrite_all

    is_tool = among(spans["kind"], ["tool"])
    changed_calls = np.isin(
        now.head, [now.head[changed & is_tool], now.head[before.head[changed & is_tool]]]
    )
    calls = changed_calls & is_tool
    usage = changed & among(spans["kind"], ["model"])
    run_events = is_new & filled(spans["run_state"])

    def touched(identity: Columns, chosen: Mask) -> pa.Table:
        return pa.table(identity | {"time": spans["time"]}).filter(chosen)

    return Derived(
        calls=merge_calls(spans, now, calls, policy),
        usage=pa.table(
            {name: spans[name] for name in _USAGE} | now.identity | {"innermost": now.innermost}
        ).filter(usage),
        touched=pa.concat_tables(
            [
                touched(now.identity, calls | usage | run_events),
                touched(before.identity, (calls | usage) & ~is_new),
            ]
        ),
        has_run_events=bool(run_events.any()),
    )
