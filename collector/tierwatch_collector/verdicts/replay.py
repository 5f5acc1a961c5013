"""Judges calls by their runs' history, with the same checks that the gate makes beforehand.

For example, two `deploy` calls cite one single-use approval. The replay takes them in the order of
their times, so the first is approved and the second is not, whichever span arrived first.
"""

import pyarrow as pa

from tierwatch.decision.checks.history import RequestIds, Steps
from tierwatch.decision.checks.routing import in_sequence
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Outcome, Verdict
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.calls.duplicates.unlinked import may_have_duplicate
from tierwatch_collector.calls.stored_calls import order, stored_calls
from tierwatch_collector.calls.trust_domains import split_runs
from tierwatch_collector.common.columns import Mask, among, columns_of, filled, mask

VERDICTS = ("history_breach", "approval_id", "approval_verdict", "approval_reason", "approved")


def depends_on_history(calls: pa.Table, policy: Policy) -> Mask:
    """Marks the calls that make a replay of their run necessary."""
    call = columns_of(calls)
    tools = call["tool_name"].unique().to_pylist()
    return (
        filled(call["cited_approval_id"])
        | filled(call["request_id"])
        | mask(call["attested"])
        | among(call["tool_name"], [tool for tool in tools if in_sequence(tool, policy)])
        | may_have_duplicate(call)
    )


def replay(rows: pa.Table, dirty: Mask, policy: Policy, approvals: ApprovalStore) -> pa.Table:
    """Returns the `VERDICTS` of each row. A row that is not `dirty` keeps those it has."""
    calls, judged = stored_calls(rows), rows.select(VERDICTS).to_pylist()
    # A refused call uses up nothing, and keeps the reason that it was given.
    counts = ~among(rows["outcome"], [Outcome.BLOCKED]) & ~mask(rows["superseded"])

    for places in split_runs(calls):
        steps, used = Steps(policy), set[str]()
        for place in filter(counts.__getitem__, places):
            steps.record(calls[place])
        for place in places:
            call, verdicts = calls[place], judged[place]
            if dirty[place]:
                judgement = approvals.judge(call, policy, used)
                verdicts["approval_id"] = judgement.approval_id
                verdicts["approval_verdict"] = judgement.verdict.value
                verdicts["approval_reason"] = judgement.reason
                verdicts["approved"] = judgement.approved
            if dirty[place] and counts[place]:
                refusal = None if call.admitted else steps.refusal(call)
                verdicts["history_breach"] = refusal.reason if refusal else ""
            if counts[place] and verdicts["approval_verdict"] == Verdict.VERIFIED:
                used.add(verdicts["approval_id"])

    # A request id is spent for all the runs of its agent.
    request_ids = RequestIds()
    for place in sorted(
        filter(counts.__getitem__, range(len(calls))), key=lambda at: order(calls[at])
    ):
        call = calls[place]
        if dirty[place] and not call.admitted and (refusal := request_ids.refusal(call)):
            judged[place]["history_breach"] = refusal.reason
        request_ids.record(call.agent, call.request_id, call.time)
    return pa.Table.from_pylist(judged, rows.select(VERDICTS).schema)
