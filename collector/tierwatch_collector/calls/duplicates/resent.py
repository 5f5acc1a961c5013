"""Drops the spans that were sent twice, and keeps different spans that only share their ids.

Equal ids alone prove nothing. A program that seeds `random` draws the same ids in every process,
and an agent could hide another agent's call by using its ids first. So the content must agree too.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch_collector.common.columns import (
    TIME,
    Columns,
    Mask,
    Rows,
    filled,
    first_filled,
    joined,
    mask,
    row_of,
)

_CONTENT = ("tool_name", "arguments_digest", "input_tokens", "output_tokens")


def without_resent(spans: Columns) -> Columns:
    """Keeps the first arrival of each span, and sorts the spans by time."""
    arrival = np.lexsort((np.asarray(spans["received_at"]), mask(spans["is_new"])))
    ids = joined(spans["trace_id"], spans["span_id"])
    first = row_of(ids, ids)
    sharing = arrival[(np.bincount(first)[first] > 1)[arrival]]
    firsts = arrival[~np.isin(arrival, sharing[_is_resent(spans, sharing)])]
    identity = {name: spans[name].take(firsts) for name in ("time", "trace_id", "span_id")}
    identity["time"] = _times_apart(identity)
    order = np.asarray(
        pc.sort_indices(pa.table(identity), [("time", "ascending"), ("span_id", "ascending")])
    )
    in_order = {name: column.take(firsts[order]) for name, column in spans.items()}
    return in_order | {"time": identity["time"].take(order)}


def _is_resent(spans: Columns, rows: Rows) -> Mask:
    """Which of these rows, in the order of their arrival, repeat an earlier one."""
    if not rows.size:
        return np.zeros(0, bool)

    def column(name: str) -> pa.Array:
        return spans[name].take(rows)

    sender = first_filled(column("agent"), column("service"))

    def first_with_same(*names: str) -> Rows:
        named = map(column, ("trace_id", "span_id"))
        numbers = (column(name).dictionary_encode().indices.view(pa.binary(4)) for name in names)
        keys = joined(*named, *numbers, sender)
        return row_of(keys, keys)

    place, imported = np.arange(len(rows)), mask(column("imported"))
    # A span without a time starts and ends at its arrival. An imported file may round times.
    no_sure_time = imported | mask(pc.equal(column("time"), column("ended_at")))
    alike = first_with_same(*_CONTENT)
    resent = first_with_same(*_CONTENT, "time") != place
    resent |= (alike != place) & (no_sure_time | no_sure_time[alike])

    # An imported file may list a call that was sent live too, with redacted or missing arguments.
    other, arguments = first_with_same("tool_name"), column("arguments")
    agree = mask(pc.equal(arguments, arguments.take(other)))
    agree |= ~filled(arguments) | ~filled(arguments)[other]
    return np.asarray(resent | (imported != imported[other]) & agree)


def _times_apart(spans: Columns) -> pa.Array:
    """Rows with equal ids and times would replace each other, so one moves by a microsecond."""
    ids = joined(spans["trace_id"], spans["span_id"])
    first = row_of(ids, ids)
    latecomers = np.flatnonzero(first != np.arange(len(first)))
    if not latecomers.size:
        return spans["time"]
    times = np.array(spans["time"].cast(pa.int64()))
    # For each time that is in use, this holds a later time to try.
    next_try = {(row, times[row]): times[row] + 1 for row in first[latecomers]}
    for row in latecomers:
        wanted = first[row], times[row]
        while (first[row], times[row]) in next_try:
            times[row] = next_try[first[row], times[row]]
        next_try[wanted] = next_try[first[row], times[row]] = times[row] + 1
    return pa.array(times, TIME)
