"""One row for a call, out of all the spans that reported it."""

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
from tierwatch_collector.calls.forest import best_in_group
from tierwatch_collector.calls.links import NOTE_LAYERS, SpanLinks
from tierwatch_collector.common.columns import (
    EMPTY,
    Columns,
    Mask,
    Rows,
    among,
    filled,
    first_filled,
    mask,
    where,
)
from tierwatch_collector.ingest.classification import ClassifiedCall

_OWN = ("time", "ended_at", "trace_id", "span_id")
_READING = (*ClassifiedCall._fields, "policy_version")
_WITH_OUTCOME = ("outcome", "refusal_decision", "refusal_code", "refusal_reason")
_FROM_ANY = (
    "approval_id",
    "request_id",
    "tool_call_id",
    "definition_digest",
    "error",
    "repository",
)


class _Layers:
    """The tool spans of some calls, grouped by call."""

    def __init__(self, spans: Columns, links: SpanLinks, rows: Rows) -> None:
        self._spans, self._links, self.rows = spans, links, rows
        self.call = np.searchsorted(rows, links.head[rows])
        self.is_head = self.call == np.arange(len(rows))
        layer = self["layer"]
        self.is_gate = among(layer, ["gate"])
        # Our library, proxy or hook, reporting what it saw happen.
        self.is_witness = filled(layer) & ~among(layer, NOTE_LAYERS)
        self.is_pre_hook = among(layer, [Source.PRE_HOOK])
        self.is_host_log = among(layer, [Source.HOST_LOG])
        self.trust = (filled(layer) & ~self.is_host_log).astype(np.int64) + self.is_witness

    def __getitem__(self, name: str) -> pa.Array:
        return self.pick(name, slice(None))

    def pick(self, name: str, chosen: Rows | slice) -> pa.Array:
        rows = self.rows[chosen]
        return self._spans[name].take(self._links.described_by[rows] if name in _READING else rows)

    def best(self, merit: Rows | Mask) -> Rows:
        return best_in_group(self.call, merit)


def merge_calls(spans: Columns, links: SpanLinks, chosen: Mask, policy: Policy) -> pa.Table:
    """A row for each chosen tool span. `chosen` must hold whole calls."""
    layers = _Layers(spans, links, np.flatnonzero(chosen))
    reader, witness = layers.best(_evidence(layers)), layers.best(_authority(layers))
    # An MCP server knows its own name, and not the agent or the run that called it.
    knows_caller = ~among(layers["layer"], ["mcp-server"])
    namer = layers.best(4 * layers.trust + 2 * knows_caller + layers.is_head)

    call = {name: layers[name] for name in _OWN}
    call |= {name: layers.pick(name, reader) for name in (*_READING, "imported")}
    call |= {name: layers.pick(name, witness) for name in _WITH_OUTCOME}
    call |= {name: column.take(layers.rows[namer]) for name, column in links.identity.items()}
    for name in _FROM_ANY:
        column = layers[name]
        call[name] = column.take(layers.best(filled(column) * (1 + layers.trust)))
    carried = layers["carried"]
    # The layer that saw the most values. An inner MCP span sees none.
    call["carried"] = carried.take(layers.best(np.asarray(pc.binary_length(carried))))
    call["attested"] = layers["attested"].take(layers.best(mask(layers["attested"])))
    # Of its first layer, so that a later one does not put the call back among the stragglers.
    arrival = np.unique(np.asarray(layers["received_at"]), return_inverse=True)[1]
    call["received_at"] = layers["received_at"].take(layers.best(len(arrival) - arrival))
    call["layer"] = layers["layer"].take(namer)
    call["outermost"] = pa.array(layers.is_head & ~links.echo[layers.rows])
    call["vouched"] = layers["vouched"].take(layers.best(mask(layers["vouched"])))
    call |= _admission(layers, call)
    return pa.table(call | _first_judgement(call, policy))


def _evidence(layers: _Layers) -> Rows:
    """The highest tier wins, among the layers that had something to go on."""
    tier = np.asarray(pc.index_in(layers["risk_tier"], pa.array(list(Tier), pa.string())), np.int64)
    has_arguments = filled(layers["arguments_digest"])
    classified = ~among(layers["basis"], [Basis.INFERRED, Basis.UNKNOWN])
    strength = np.where(classified & (has_arguments | (tier >= 3)), 2, has_arguments)
    merit = ((strength * 6 + tier) * 2 + has_arguments) * 3 + layers.trust
    # A coding agent's log cuts arguments short, and does not say where the project is.
    first_hand = has_arguments & ~layers.is_host_log
    return np.where(layers.is_host_log & first_hand[layers.best(first_hand)], 0, merit + 1)


def _authority(layers: _Layers) -> Rows:
    """Whose word on the outcome counts. Frameworks report a refused call as a success."""
    blocked, error, unknown = (
        among(layers["outcome"], [outcome])
        for outcome in (Outcome.BLOCKED, Outcome.ERROR, Outcome.UNKNOWN)
    )

    def outdated(notes: Mask) -> Mask:
        return np.asarray(notes & (layers.best(notes) != np.arange(len(layers.rows))))

    ranking = {
        0: outdated(layers.is_gate) | outdated(layers.is_pre_hook),
        1: unknown,
        10: layers.is_witness & blocked,
        9: layers.is_witness & error,
        8: layers.is_witness,
        # Codex logs a call that its user turned down as a failure too, so only success is proof.
        7: layers.is_host_log & ~blocked & ~error,
        6: layers.is_pre_hook,
        5: layers.is_gate,
        4: layers.is_host_log & blocked,
        3: error,
    }
    return np.select(list(ranking.values()), list(ranking), 2)


def _admission(layers: _Layers, call: Columns) -> Columns:
    """A call begins when the gate admits it, or else when its last layer starts."""
    last_word = layers.best(layers.is_gate)
    let_through = layers.is_gate & ~among(layers["outcome"], [Outcome.BLOCKED])
    same = mask(pc.equal(layers["arguments_digest"].take(last_word), call["arguments_digest"]))
    admitted = let_through[last_word] & same
    return {
        "admitted": pa.array(admitted),
        "began_at": layers["time"].take(layers.best(admitted & let_through)),
    }


def _first_judgement(call: Columns, policy: Policy) -> Columns:
    """All that can be said without the run's other calls. `replay` says the rest."""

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
