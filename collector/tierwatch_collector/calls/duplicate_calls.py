"""Calls of one run that are the same call, though no parent link joins their spans."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tierwatch.conventions.sources import Source
from tierwatch.vocabulary import Basis, Decision, Outcome
from tierwatch_collector.calls.links import NOTE_LAYERS
from tierwatch_collector.calls.stored_calls import StoredCall
from tierwatch_collector.calls.tool_names import same_tool
from tierwatch_collector.common.columns import (
    Columns,
    Mask,
    among,
    filled,
    first_filled,
    mask,
    row_of,
)

_FOREIGN = ("", Source.HOST_LOG)
_DOWNSTREAM = ("intent", "proxy", "mcp-server")


def superseded(calls: Sequence[StoredCall]) -> set[int]:
    """The places, in a list sorted by time, of the calls that another one stands for."""
    return {*_resumed(calls), *_twins(calls), *_early_views(calls)}


class Pairing(NamedTuple):
    """A `greater` call can stand for a `lesser` one only if they share a run and a `key`."""

    key: list[pa.Array]
    lesser: Mask
    greater: Mask
    # If given, the latest greater call with these values stands for all that earlier ones do.
    kind: list[pa.Array]


def pairings(calls: Columns) -> tuple[Pairing, Pairing, Pairing]:
    """Where each of the three searches below can find anything."""
    layer, digest, call_id = calls["layer"], calls["arguments_digest"], calls["tool_call_id"]
    ran, foreign = ~among(calls["outcome"], [Outcome.BLOCKED]), among(layer, _FOREIGN)
    held = ~filled(layer) & among(calls["outcome"], [Outcome.UNKNOWN])
    held |= among(calls["refusal_decision"], [Decision.NEEDS_APPROVAL])
    view = ~filled(layer) | among(layer, _DOWNSTREAM) & ran & ~mask(calls["admitted"])
    alike = [calls[name] for name in ("agent", "tool_name", "layer")]
    unclear_ids = call_id.filter(held & ran & filled(call_id)).unique()
    # Ids matter only to the calls with no result. Here 1 is any other id, and 0 is none.
    ids = pa.array(
        np.where((found := row_of(call_id, unclear_ids)) >= 0, found + 2, filled(call_id))
    )
    return (
        Pairing(
            [first_filled(digest, call_id)],
            held,
            ran & ~held,
            [*alike, calls["cited_approval_id"], ids],
        ),
        Pairing([call_id], foreign, ~foreign & filled(call_id), []),
        Pairing([calls["trace_id"], digest], view, among(layer, NOTE_LAYERS) & filled(digest), []),
    )


def _resumed(calls: Sequence[StoredCall]) -> Iterator[int]:
    """A call that was held and later ran counts as run."""
    waiting: dict[str, list[int]] = defaultdict(list)
    for place, call in enumerate(calls):
        key = call.arguments_digest or call.tool_call_id
        if _may_be_held(call):
            waiting[key].append(place)
        elif call.outcome != Outcome.BLOCKED and key and key in waiting:
            resumed = {held for held in waiting[key] if _resumes(call, calls[held])}
            waiting[key] = [held for held in waiting[key] if held not in resumed]
            yield from resumed


def _may_be_held(call: StoredCall) -> bool:
    unclear = not call.layer and call.outcome == Outcome.UNKNOWN
    return unclear or call.refusal_decision == Decision.NEEDS_APPROVAL


def _resumes(call: StoredCall, held: StoredCall) -> bool:
    approvals = {call.approval_id, held.approval_id} - {""}
    alike = (held.agent, held.tool_name) == (call.agent, call.tool_name)
    if call.layer and not held.layer:  # A framework has its own names for the agent and the tool.
        alike = same_tool(held.tool_name, call.tool_name)
    # A call with no result may have run, so a later one with another id is a second call.
    if held.outcome == Outcome.UNKNOWN and len({call.tool_call_id, held.tool_call_id} - {""}) > 1:
        return False
    return alike and held.time <= call.time and len(approvals) <= 1


def _twins(calls: Sequence[StoredCall]) -> Iterator[int]:
    """A framework's record of a call that our own layer recorded under the same call id.

    A model may repeat an id, so each of our records stands for one call of each other layer.
    """
    ours = [call for call in calls if call.layer not in _FOREIGN and call.tool_call_id]
    for layer in _FOREIGN:
        theirs = {place: call for place, call in enumerate(calls) if call.layer == layer}
        by_id: dict[str, list[StoredCall]] = defaultdict(list)
        for own in ours:
            # `host_logs` has already joined the log to the hook, on better evidence.
            if not (layer and own.layer in ("hook", Source.PRE_HOOK)):
                by_id[own.tool_call_id].append(own)
        unpaired = {call_id: own.copy() for call_id, own in by_id.items()}
        # The surest pairs are made first, so that a doubtful one takes no other call's partner.
        for agree in (_same_at_once, _same_arguments, _may_be_same):
            for place, call in list(theirs.items()):
                free = unpaired.get(call.tool_call_id, [])
                fitting = (own for own in free if agree(own, call) and _stands_for(own, call))
                if twin := next(fitting, None):
                    free.remove(twin)
                    del theirs[place]
                    yield place
        # Two instrumenters may each have recorded the call while it ran.
        for place, call in theirs.items():
            with_id = by_id.get(call.tool_call_id, ())
            if any(_same_at_once(own, call) and _stands_for(own, call) for own in with_id):
                yield place


def _same_arguments(own: StoredCall, other: StoredCall) -> bool:
    return own.arguments_digest == other.arguments_digest


def _overlap(own: StoredCall, other: StoredCall) -> bool:
    return own.time <= other.ended_at and other.time <= own.ended_at


def _same_at_once(own: StoredCall, other: StoredCall) -> bool:
    return _same_arguments(own, other) and _overlap(own, other)


def _may_be_same(own: StoredCall, other: StoredCall) -> bool:
    """A framework may fill in defaults or leave arguments out, and a host's log cuts them short."""
    comparable = own.arguments_digest and other.arguments_digest and not other.layer
    return not comparable or _overlap(own, other)


def _early_views(calls: Sequence[StoredCall]) -> Iterator[int]:
    """Another layer's record that came before our span, which would have tied it to our note."""
    notes: dict[tuple[bytes, str], list[StoredCall]] = defaultdict(list)
    for call in calls:
        if call.layer in NOTE_LAYERS and call.arguments_digest:
            notes[call.trace_id, call.arguments_digest].append(call)
    for place, call in enumerate(calls):
        unpaired = notes.get((call.trace_id, call.arguments_digest), [])
        seen = (each for each in unpaired if not call.layer or _observes_admitted(call, each))
        if note := next((each for each in seen if _stands_for(each, call)), None):
            unpaired.remove(note)
            yield place


def _observes_admitted(call: StoredCall, note: StoredCall) -> bool:
    """A second call by the layer that asked the gate would have been put to the gate too."""
    unasked = not call.admitted and call.outcome != Outcome.BLOCKED
    return note.admitted and unasked and call.layer in _DOWNSTREAM


def _stands_for(own: StoredCall, other: StoredCall) -> bool:
    no_riskier = other.risk_tier <= own.risk_tier or Basis(other.basis).unclassified
    return no_riskier and same_tool(own.tool_name, other.tool_name)
