"""Rows of the table `call_revisions`, as columns and as the objects that the checks take."""

import json
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from tierwatch.decision.checks.call import CallFacts
from tierwatch_collector.calls.groups import any_in_group, group_numbers, latest_in_group
from tierwatch_collector.common.clock import EPOCH
from tierwatch_collector.common.columns import Columns, Mask, as_numbers, columns_of, joined, mask


@dataclass(slots=True, kw_only=True)
class StoredCall(CallFacts):
    trace_id: bytes
    span_id: bytes
    source: str
    tool_call_id: str
    basis: str
    refusal_decision: str
    admitted: bool
    vouched: bool  # Whether the call came with its agent's token.


_FIELDS = [field.name for field in fields(StoredCall)]
_COLUMN_OF = {"approval_id": "cited_approval_id", "source": "layer"}
CALL_COLUMNS = [_COLUMN_OF.get(name, name) for name in _FIELDS]


class RevisedRuns:
    """All the calls of some runs. A revised call has two rows: one `replaced`, and one `new`."""

    def __init__(self, calls: Columns, new: Mask, replaced: Mask) -> None:
        self.calls, self.current = calls, ~replaced
        self.time = as_numbers(calls["time"])
        self.run = group_numbers(calls["agent_run_id"])
        agent, has_token = group_numbers(calls["agent"], within=self.run), mask(calls["vouched"])
        # All calls of an agent move to another trust domain when it gains or loses a token.
        moved = any_in_group(agent, has_token & ~new) != any_in_group(agent, has_token & ~replaced)
        self.changed: Mask = new | replaced | moved
        # Any selection of calls needs these rows too, to show which agents have a token.
        self.token_evidence = latest_in_group(agent, self.time, has_token & ~replaced)


def row_keys(rows: pa.Table) -> pa.Array:
    """The key that identifies a stored row."""
    key = columns_of(rows.select(["time", "trace_id", "span_id"]))
    return joined(key["trace_id"], key["span_id"], key["time"].view(pa.binary(8)))


def order(call: StoredCall) -> tuple[datetime, bytes, bytes]:
    """Sorts calls by time. The ids break ties, so that the order of arrival never matters."""
    return call.time, call.span_id, call.trace_id


def stored_calls(rows: pa.Table) -> list[StoredCall]:
    # Arrow holds the GIL while it converts, so large batches would make the gate wait.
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
    """Gives the same as `to_pylist`, which is much slower."""
    if pa.types.is_timestamp(column.type):
        return [EPOCH + timedelta(microseconds=each) for each in _values(column.cast(pa.int64()))]
    return list(column.to_numpy(zero_copy_only=False).tolist())
