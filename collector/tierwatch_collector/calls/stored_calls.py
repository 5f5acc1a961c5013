"""Rows of `call_revisions` as the evaluator's calls."""

import json
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any

import pyarrow as pa

from tierwatch.decision.checks.call import CallFacts
from tierwatch_collector.common.clock import EPOCH


@dataclass(slots=True, kw_only=True)
class StoredCall(CallFacts):
    trace_id: bytes
    span_id: bytes
    layer: str
    tool_call_id: str
    basis: str
    refusal_decision: str
    admitted: bool
    vouched: bool


_FIELDS = [field.name for field in fields(StoredCall)]
CALL_COLUMNS = ["cited_approval_id" if name == "approval_id" else name for name in _FIELDS]


def stored_calls(rows: pa.Table) -> list[StoredCall]:
    # A little at a time: Arrow holds the GIL while it converts, and the gate would wait.
    batches = rows.select(CALL_COLUMNS).to_batches(max_chunksize=512)
    calls = [
        StoredCall(**dict(zip(_FIELDS, row, strict=True)))
        for batch in batches
        for row in zip(*map(_values, batch.columns), strict=True)
    ]
    for call in calls:
        call.carried = json.loads(str(call.carried)) if call.carried else {}
    return calls


def _values(column: pa.Array) -> list[Any]:
    """Several times as quick as `to_pylist`."""
    if pa.types.is_timestamp(column.type):
        return [EPOCH + timedelta(microseconds=each) for each in _values(column.cast(pa.int64()))]
    return list(column.to_numpy(zero_copy_only=False).tolist())
