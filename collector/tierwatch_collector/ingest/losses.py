"""Counts the spans that were never stored, so that a review can say how many are missing."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.conventions.attributes import DROPPED_SPANS
from tierwatch_collector.receivers.limits import MAX_COUNT

_MARK = DROPPED_SPANS.encode()


def rejection(body: bytes, agent: str, count: int, time: datetime) -> dict[str, Any]:
    key = hashlib.sha256(body).hexdigest()[:32]
    return {"kind": "rejected", "key": key, "time": time, "agent": agent, "spans": count}


def drops(bodies: Sequence[bytes], spans: pa.Table) -> Iterator[dict[str, Any]]:
    """Yields a row of `losses` for each notice that a library sent when its spool overflowed."""
    if not any(_MARK in body for body in bodies):
        return
    counts = pc.map_lookup(spans["attributes"], DROPPED_SPANS, "first")
    notices = spans.append_column("dropped", counts).filter(counts.is_valid())
    for notice in notices.drop_columns("attributes").to_pylist():
        if notice["dropped"].isdecimal():
            yield {
                "kind": "dropped",
                "key": (notice["trace_id"] + notice["span_id"]).hex(),
                "time": notice["time"],
                "agent": notice.get("agent") or notice["service"],
                "spans": min(int(notice["dropped"][:20]), MAX_COUNT),
            }
