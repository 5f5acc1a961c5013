"""Finds the calls of a run that duplicate another call, although no parent link joins them.

For example, the library blocks `deploy(v2)` until a person approves it, and the agent then calls
`deploy(v2)` again in a new trace. The first call is marked `superseded`, and one call is counted.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tierwatch.conventions.sources import Source
from tierwatch.vocabulary import Decision, Outcome
from tierwatch_collector.calls.duplicates.matching import conflict, no_riskier, same_tool
from tierwatch_collector.calls.groups import any_in_group, group_numbers, latest_in_group
from tierwatch_collector.calls.precedence import DECISION_SOURCES, THIRD_PARTIES
from tierwatch_collector.calls.stored_calls import RevisedRuns, StoredCall, order, stored_calls
from tierwatch_collector.calls.trust_domains import split_runs
from tierwatch_collector.common.columns import (
    Columns,
    Mask,
    Rows,
    among,
    filled,
    first_filled,
    mask,
    row_of,
)

Calls = list[StoredCall]
# These sources see a call after the library has asked the gate about it.
_AFTER_THE_GATE = (Source.INTENT, Source.PROXY, Source.MCP_SERVER)
_COMPARED_WITH_HELD = ("agent", "tool_name", "layer", "cited_approval_id")


class _Pattern(NamedTuple):
    """One way in which a call is reported twice. Only calls with equal `key`s are compared."""

    key: list[pa.Array]
    may_be_duplicate: Mask
    may_be_original: Mask
    # Takes the possible duplicates and originals, each sorted by time, and yields true duplicates.
    match: Callable[[Calls, Calls], Iterator[StoredCall]]
    # Of the originals that are equal in these columns, the latest matches all that the others do.
    interchangeable: tuple[pa.Array, ...] = ()


def _patterns(calls: Columns) -> tuple[_Pattern, ...]:
    source, digest, call_id = calls["layer"], calls["arguments_digest"], calls["tool_call_id"]
    ran, held = ~among(calls["outcome"], [Outcome.BLOCKED]), _may_be_held(calls)
    third_party, identifier = among(source, THIRD_PARTIES), first_filled(digest, call_id)
    not_admitted = among(source, _AFTER_THE_GATE) & ran & ~mask(calls["admitted"])
    # `_resumes` compares an id only with those of held calls that may have run. All the other ids
    # become 1 here, and a missing id becomes 0, so that more calls are interchangeable.
    found = row_of(call_id, call_id.filter(held & ran & filled(call_id)).unique())
    ids = pa.array(np.where(found >= 0, found + 2, filled(call_id)))
    return (
        _Pattern(
            key=[identifier],
            may_be_duplicate=held,
            may_be_original=ran & ~held & filled(identifier),
            match=_held_and_then_run,
            interchangeable=(*(calls[name] for name in _COMPARED_WITH_HELD), ids),
        ),
        _Pattern(
            key=[call_id],
            may_be_duplicate=third_party,
            may_be_original=~third_party & filled(call_id),
            match=_same_call_id,
        ),
        _Pattern(
            key=[calls["trace_id"], digest],
            may_be_duplicate=~filled(source) | not_admitted,
            may_be_original=among(source, DECISION_SOURCES) & filled(digest),
            match=_arrived_before_link,
        ),
        _Pattern(
            key=[digest],
            may_be_duplicate=among(source, [Source.HOST_LOG]) & ~filled(call_id),
            may_be_original=filled(call_id) & filled(digest),
            match=_read_from_script,
        ),
    )


def may_have_duplicate(calls: Columns) -> Mask:
    """A run in which no call is marked here fits none of the patterns, and need not be searched."""
    has_our_id = filled(calls["layer"]) & filled(calls["tool_call_id"])
    return _may_be_held(calls) | has_our_id | among(calls["layer"], DECISION_SOURCES)


def find_superseded(runs: RevisedRuns) -> Mask:
    """The new `superseded` column. Only the calls that a change can affect are compared again."""
    # A call is dirty if it changed, or if a call with which it would be compared changed.
    dirty, pairs = runs.changed.copy(), []
    for pattern in _patterns(runs.calls):
        if pattern.may_be_duplicate.any() and pattern.may_be_original.any():
            group = group_numbers(*pattern.key, within=runs.run)
            duplicates = pattern.may_be_duplicate & any_in_group(group, pattern.may_be_original)
            changed = runs.changed & (duplicates | pattern.may_be_original)
            dirty |= duplicates & any_in_group(group, changed)
            pairs.append((pattern, group, duplicates))
    dirty &= runs.current

    # Only the groups with a dirty call are turned into objects and compared.
    superseded = np.zeros_like(dirty)
    for pattern, group, duplicates in pairs:
        members = any_in_group(group, duplicates & dirty) & runs.current
        originals = members & pattern.may_be_original
        if pattern.interchangeable:
            alike = group_numbers(*pattern.interchangeable, within=group)
            originals = latest_in_group(alike, runs.time, originals)
        if members.any():
            superseded[_matches(runs, pattern, group, members & duplicates, originals)] = True
    return np.where(dirty, superseded, mask(runs.calls["superseded"]))


def _matches(
    runs: RevisedRuns, pattern: _Pattern, group: Rows, duplicates: Mask, originals: Mask
) -> list[int]:
    """The rows of those `duplicates` that match one of the `originals` in their trust domain."""
    rows = np.flatnonzero(duplicates | originals | runs.token_evidence)
    calls = stored_calls(pa.table(runs.calls).take(rows))
    row_by_order = dict(zip(map(order, calls), rows.tolist(), strict=True))
    groups = defaultdict(list)
    for domain, places in enumerate(split_runs(calls)):
        for place in places:
            groups[domain, group[rows[place]]].append(place)
    found = []
    for places in groups.values():
        sides = ([calls[at] for at in places if side[rows[at]]] for side in (duplicates, originals))
        found += [row_by_order[order(call)] for call in pattern.match(*sides)]
    return found


def _may_be_held(calls: Columns) -> Mask:
    """A framework's span with no outcome may be a call that waits for approval."""
    unclear = ~filled(calls["layer"]) & among(calls["outcome"], [Outcome.UNKNOWN])
    return unclear | among(calls["refusal_decision"], [Decision.NEEDS_APPROVAL])


def _held_and_then_run(held_calls: Calls, ran: Calls) -> Iterator[StoredCall]:
    """A call that was held for approval is replaced by the later call that ran."""
    for held in held_calls:
        if any(_resumes(call, held) for call in ran[bisect(ran, order(held), key=order) :]):
            yield held


def _resumes(call: StoredCall, held: StoredCall) -> bool:
    # A call with no outcome may have run, so a later call with another id is a second call.
    if held.outcome == Outcome.UNKNOWN and conflict(call.tool_call_id, held.tool_call_id):
        return False
    if conflict(call.approval_id, held.approval_id):
        return False
    if held.source == Source.FRAMEWORK and call.source != Source.FRAMEWORK:
        # A framework has its own names for the agent and the tool.
        return same_tool(held.tool_name, call.tool_name)
    return (held.agent, held.tool_name) == (call.agent, call.tool_name)


def _same_call_id(others: Calls, ours: Calls) -> Iterator[StoredCall]:
    """A framework or a host's log reported a call that tierwatch reported under the same call id.

    A model may reuse an id, so each of our calls replaces only one call from each of the two.
    """
    # `host_logs` has already joined the log to the hook's calls, on better evidence.
    without_hooks = [own for own in ours if own.source not in (Source.HOOK, Source.PRE_HOOK)]
    for source, originals in ((Source.FRAMEWORK, ours), (Source.HOST_LOG, without_hooks)):
        left, unpaired = [call for call in others if call.source == source], originals.copy()
        # The surest pairs are made first, so that a doubtful pair takes no other call's partner.
        for agree in (_same_arguments_and_time, _same_arguments, _may_be_same):
            paired, left = _pair_off(left, unpaired, agree)
            yield from paired
        # Two instrumenters may each have recorded the call while it ran.
        for call in left:
            if any(_same_arguments_and_time(own, call) and _covers(own, call) for own in originals):
                yield call


def _arrived_before_link(others: Calls, decisions: Calls) -> Iterator[StoredCall]:
    """Another source's span arrived before the library's, which will link it to a decision span."""

    def agree(decision: StoredCall, call: StoredCall) -> bool:
        # If this were a second call, the library would have asked the gate about it too.
        return call.source == Source.FRAMEWORK or decision.admitted

    yield from _pair_off(others, decisions.copy(), agree)[0]


def _read_from_script(without_id: Calls, with_id: Calls) -> Iterator[StoredCall]:
    """A Codex transcript may show a call only in a script's text, without the id that it got."""
    yield from _pair_off(without_id, with_id.copy(), _overlap)[0]


def _pair_off(
    calls: Calls, unpaired: Calls, agree: Callable[[StoredCall, StoredCall], bool]
) -> tuple[Calls, Calls]:
    """Returns the calls that found a partner, and the others. Each partner leaves `unpaired`."""
    paired, left = [], []
    for call in calls:
        if partner := next((o for o in unpaired if agree(o, call) and _covers(o, call)), None):
            unpaired.remove(partner)
            paired.append(call)
        else:
            left.append(call)
    return paired, left


def _same_arguments(own: StoredCall, other: StoredCall) -> bool:
    return own.arguments_digest == other.arguments_digest


def _overlap(own: StoredCall, other: StoredCall) -> bool:
    return own.time <= other.ended_at and other.time <= own.ended_at


def _same_arguments_and_time(own: StoredCall, other: StoredCall) -> bool:
    return _same_arguments(own, other) and _overlap(own, other)


def _may_be_same(own: StoredCall, other: StoredCall) -> bool:
    """A framework may fill in defaults or leave arguments out, and a host's log cuts them short."""
    comparable = own.arguments_digest and other.arguments_digest
    # The gate's answer is one moment, so it does not overlap the call that follows it.
    follows_gate = own.source == Source.GATE and own.admitted and own.trace_id == other.trace_id
    in_time = own.time <= other.ended_at if follows_gate else _overlap(own, other)
    return not comparable or other.source == Source.HOST_LOG or in_time


def _covers(own: StoredCall, other: StoredCall) -> bool:
    is_same_tool = same_tool(own.tool_name, other.tool_name)
    return is_same_tool and no_riskier(other.risk_tier, other.basis, than=own.risk_tier)
