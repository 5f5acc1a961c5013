"""Spans that share their ids: copies of one span, or the spans of different senders."""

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


def each_once_in_order(spans: Columns) -> Columns:
    """Of a span that was sent twice, the copy that came first is the one that counts."""
    arrival = np.lexsort((np.asarray(spans["received_at"]), mask(spans["is_new"])))
    ids = joined(spans["trace_id"], spans["span_id"])
    first = row_of(ids, ids)
    sharing = arrival[(np.bincount(first)[first] > 1)[arrival]]
    firsts = arrival[~np.isin(arrival, sharing[_copies(spans, sharing)])]
    identity = {name: spans[name].take(firsts) for name in ("time", "trace_id", "span_id")}
    identity["time"] = _times_apart(identity)
    order = np.asarray(
        pc.sort_indices(pa.table(identity), [("time", "ascending"), ("span_id", "ascending")])
    )
    in_order = {name: column.take(firsts[order]) for name, column in spans.items()}
    return in_order | {"time": identity["time"].take(order)}


def row_keys(rows: Columns) -> pa.Array:
    """What tells two stored calls apart."""
    return joined(rows["trace_id"], rows["span_id"], rows["time"].view(pa.binary(8)))


def _copies(spans: Columns, rows: Rows) -> Mask:
    """Which of these rows, in the order of their arrival, repeat an earlier one.

    Ids alone prove nothing. A program that seeds `random` draws the same ones in every process,
    and an agent could hide another's call by using its ids first.
    """
    if not rows.size:
        return np.zeros(0, bool)

    def column(name: str) -> pa.Array:
        return spans[name].take(rows)

    speaker = first_filled(column("agent"), column("service"))

    def first_with_same(*names: str) -> Rows:
        named = map(column, ("trace_id", "span_id"))
        numbers = (column(name).dictionary_encode().indices.view(pa.binary(4)) for name in names)
        keys = joined(*named, *numbers, speaker)
        return row_of(keys, keys)

    place, imported = np.arange(len(rows)), mask(column("imported"))
    # A span with no time is dated on arrival, and so has no length. A file's times may be rounded.
    no_sure_time = imported | mask(pc.equal(column("time"), column("ended_at")))
    alike = first_with_same(*_CONTENT)
    copies = first_with_same(*_CONTENT, "time") != place
    copies |= (alike != place) & (no_sure_time | no_sure_time[alike])

    # A file may list a call that was also sent live, with its arguments redacted or left out.
    other, arguments = first_with_same("tool_name"), column("arguments")
    agree = mask(pc.equal(arguments, arguments.take(other)))
    agree |= ~filled(arguments) | ~filled(arguments)[other]
    return np.asarray(copies | (imported != imported[other]) & agree)


def _times_apart(spans: Columns) -> pa.Array:
    """A span that would replace another's row gets the next free microsecond."""
    ids = joined(spans["trace_id"], spans["span_id"])
    first = row_of(ids, ids)
    latecomers = np.flatnonzero(first != np.arange(len(first)))
    if not latecomers.size:
        return spans["time"]
    times = np.array(spans["time"].cast(pa.int64()))
    # For each moment that is taken, a later one to try.
    onward = {(row, times[row]): times[row] + 1 for row in first[latecomers]}
    for row in latecomers:
        wanted = first[row], times[row]
        while (first[row], times[row]) in onward:
            times[row] = onward[first[row], times[row]]
        onward[wanted] = onward[first[row], times[row]] = times[row] + 1
    return pa.array(times, TIME)
