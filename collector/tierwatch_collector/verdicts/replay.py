"""Judges calls by their runs' history, with the same checks that the gate makes beforehand."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tierwatch.decision.checks.history import RequestIds, Steps
from tierwatch.decision.checks.routing import in_sequence
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Decision, Outcome, Verdict
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.calls.duplicate_calls import superseded
from tierwatch_collector.calls.links import NOTE_LAYERS
from tierwatch_collector.calls.stored_calls import StoredCall, stored_calls
from tierwatch_collector.calls.trust_domains import run_circles
from tierwatch_collector.common.columns import Mask, among, columns_of, filled, mask

VERDICTS = ("history_breach", "approval_id", "approval_verdict", "approval_reason", "approved")


def depends_on_history(calls: pa.Table, policy: Policy) -> Mask:
    """The calls that make their run worth replaying."""
    call = columns_of(calls)
    tools = call["tool_name"].unique().to_pylist()
    return (
        filled(call["cited_approval_id"])
        | filled(call["request_id"])
        | mask(call["attested"])
        | among(call["tool_name"], [tool for tool in tools if in_sequence(tool, policy)])
        | among(call["refusal_decision"], [Decision.NEEDS_APPROVAL])
        | among(call["layer"], NOTE_LAYERS)
        | np.where(
            filled(call["layer"]),
            filled(call["tool_call_id"]),
            among(call["outcome"], [Outcome.UNKNOWN]),
        )
    )


def find_repeats(rows: pa.Table) -> Mask:
    """The rows that another of them stands for."""
    calls, is_repeat = stored_calls(rows), np.zeros(rows.num_rows, bool)
    for places in _circles(calls):
        is_repeat[[places[at] for at in superseded([calls[place] for place in places])]] = True
    return is_repeat


def replay(rows: pa.Table, is_open: Mask, policy: Policy, approvals: ApprovalStore) -> pa.Table:
    """The `VERDICTS` of each row. One that is not open keeps its own, and bears on the others."""
    calls, judged = stored_calls(rows), rows.select(VERDICTS).to_pylist()
    # A refused call uses up nothing, and keeps the reason that it was given.
    counts = ~among(rows["outcome"], [Outcome.BLOCKED]) & ~mask(rows["superseded"])

    for places in _circles(calls):
        steps, used = Steps(policy), set[str]()
        for place in filter(counts.__getitem__, places):
            steps.record(calls[place])
        for place in places:
            call, verdicts = calls[place], judged[place]
            if is_open[place]:
                verdicts |= _approval_verdicts(call, policy, approvals, used)
            if is_open[place] and counts[place]:
                refusal = None if call.admitted else steps.refusal(call)
                verdicts["history_breach"] = refusal.reason if refusal else ""
            if counts[place] and verdicts["approval_verdict"] == Verdict.VERIFIED:
                used.add(verdicts["approval_id"])

    request_ids = RequestIds()
    for place in filter(counts.__getitem__, _in_order(calls)):
        call = calls[place]
        if is_open[place] and not call.admitted and (refusal := request_ids.refusal(call)):
            judged[place]["history_breach"] = refusal.reason
        request_ids.record(call.agent, call.request_id, call.time)
    return pa.Table.from_pylist(judged, rows.select(VERDICTS).schema)


def _approval_verdicts(
    call: StoredCall, policy: Policy, approvals: ApprovalStore, used: set[str]
) -> dict[str, Any]:
    judgement = approvals.judge(call, policy, used)
    return {
        "approval_id": judgement.approval_id,
        "approval_verdict": judgement.verdict.value,
        "approval_reason": judgement.reason,
        "approved": judgement.approved,
    }


def _in_order(calls: Sequence[StoredCall]) -> list[int]:
    keys = [(call.time, call.span_id, call.trace_id) for call in calls]
    return sorted(range(len(calls)), key=keys.__getitem__)


def _circles(calls: Sequence[StoredCall]) -> Iterator[list[int]]:
    """The places of the calls that are judged together, in the order of their times."""
    runs = defaultdict(list)
    for place in _in_order(calls):
        runs[calls[place].agent_run_id].append(place)
    for run in runs.values():
        for circle in run_circles([calls[place] for place in run]):
            yield [run[at] for at in circle]
