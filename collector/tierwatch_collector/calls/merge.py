"""Merges the spans that report one call. Each gets a row, but only the outermost is counted."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.classifier import Classification
from tierwatch.conventions.sources import Source
from tierwatch.decision.checks.approvals import NOT_ASKED, NOT_REQUIRED
from tierwatch.decision.checks.limits import agent_refusals
from tierwatch.decision.checks.refusal import BOUNDARY_CODES, HISTORY_CODES
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import ApprovalMode, Basis, Operation, Outcome, Tier
from tierwatch_collector.calls.groups import any_in_group
from tierwatch_collector.calls.links import SpanLinks
from tierwatch_collector.calls.precedence import Precedence
from tierwatch_collector.common.columns import (
    EMPTY,
    Columns,
    Mask,
    Rows,
    among,
    as_numbers,
    first_filled,
    mask,
    where,
)
from tierwatch_collector.ingest.classification import ClassifiedCall

_CLASSIFICATION = (*ClassifiedCall._fields, "policy_version")
_OUTCOME = ("outcome", "refusal_decision", "refusal_code", "refusal_reason")
_IDS = ("approval_id", "request_id", "tool_call_id", "definition_digest")
_COMPARED = ("layer", "outcome", "risk_tier", "basis", "arguments_digest", "effect_digests")


def merge_calls(spans: Columns, links: SpanLinks, chosen: Mask, policy: Policy) -> pa.Table:
    """Returns a row for each chosen tool span. `chosen` must hold all the spans of its calls."""
    rows = np.flatnonzero(chosen)
    head = np.searchsorted(rows, links.head[rows])

    def column(name: str, winner: Rows | slice = slice(None)) -> pa.Array:
        picked = rows[winner]
        return spans[name].take(links.described_by[picked] if name in _CLASSIFICATION else picked)

    compared = {name: column(name) for name in _COMPARED}
    winner = Precedence(compared, head)
    call = {name: column(name) for name in ("time", "ended_at", "trace_id", "span_id")}
    best = winner.for_classification()
    call |= {name: column(name, best) for name in (*_CLASSIFICATION, "imported")}
    best = winner.for_outcome()
    call |= {name: column(name, best) for name in _OUTCOME}
    best = winner.for_identity()
    call |= {name: values.take(rows[best]) for name, values in links.identity.items()}
    call["layer"] = column("layer", best)
    for name in (*_IDS, "error", "repository"):
        call[name] = column(name, winner.for_value(column(name)))
    attested = mask(column("attested")) | links.answered_yes[rows]
    call["attested"] = pa.array(any_in_group(head, attested))
    call["vouched"] = pa.array(any_in_group(head, mask(column("vouched"))))
    # The span with the most carried values wins. An inner MCP span has none.
    carried = column("carried")
    call["carried"] = carried.take(winner.best(np.asarray(pc.binary_length(carried))))
    # Rules wait a while after a call arrives. A later span must not start that wait again.
    call["received_at"] = column("received_at", winner.best(-as_numbers(column("received_at"))))
    call["outermost"] = pa.array((head == np.arange(len(rows))) & ~links.repeats_client[rows])

    # A call is admitted if the gate's last answer allowed these very arguments.
    is_gate = among(compared["layer"], [Source.GATE])
    allowed, last = is_gate & ~among(compared["outcome"], [Outcome.BLOCKED]), winner.best(is_gate)
    same_arguments = pc.equal(column("arguments_digest", last), call["arguments_digest"])
    admitted = allowed[last] & mask(same_arguments)
    call["admitted"] = pa.array(admitted)
    # A call begins when the gate admits it, or else when its last span starts.
    call["began_at"] = column("time", winner.best(admitted & allowed))
    return pa.table(call | _first_judgement(call, policy))


def _first_judgement(call: Columns, policy: Policy) -> Columns:
    """The verdicts that need no other call of the run. `verdicts/replay.py` adds the rest."""

    def reported(codes: tuple[str, ...]) -> pa.Array:
        return where(among(call["refusal_code"], codes), call["refusal_reason"], EMPTY)

    automatic = among(call["approval_mode"], [ApprovalMode.AUTO])
    return {
        "superseded": pa.repeat(False, len(automatic)),
        "cited_approval_id": call["approval_id"],
        "approved": pa.array(automatic),
        "approval_verdict": where(automatic, NOT_REQUIRED.verdict.value, NOT_ASKED.verdict.value),
        "approval_reason": where(automatic, NOT_REQUIRED.reason, NOT_ASKED.reason),
        "history_breach": reported(HISTORY_CODES),
        "boundary_breach": first_filled(
            reported(BOUNDARY_CODES), call["boundary_breach"], _agent_breaches(call, policy)
        ),
    }


def _agent_breaches(call: Columns, policy: Policy) -> pa.Array:
    if not policy.agents:
        return pa.nulls(len(call["agent"]), pa.string())

    @cache
    def breach(agent: str, environment: str, tier: str, operations: str, hosts: str) -> str:
        found = Classification(
            Tier(tier),
            target="",
            basis=Basis.BUILTIN,
            reason="",
            operations=tuple(map(Operation, operations.split())),
            hosts=tuple(hosts.split()),
        )
        return next((r.reason for r in agent_refusals(found, policy, agent, environment)), "")

    columns = [call["agent"], call["environment"], call["risk_tier"]]
    columns += [
        pc.binary_join(call[name].cast(pa.list_(pa.string())), " ")
        for name in ("operations", "hosts")
    ]
    return pa.array(map(breach, *(column.to_pylist() for column in columns)), pa.string())
