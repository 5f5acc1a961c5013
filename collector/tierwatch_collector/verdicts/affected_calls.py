"""Narrows a replay to the calls that a change bears on, and those that bear on them in turn.

A call whose verdict may move is *open*. A *witness* keeps its verdict, and is needed to judge an
open one. To choose too many of either costs only time. All of this works on whole columns, so a
long run costs little, and does not hold the GIL.
"""

import re
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.digests import canonical_json
from tierwatch.policy.globs import Globs
from tierwatch.policy.model import Policy, Sequence
from tierwatch.vocabulary import ApprovalMode, Outcome, Verdict
from tierwatch_collector.calls.duplicate_calls import pairings
from tierwatch_collector.common.columns import Columns, Mask, Rows, among, filled, mask

_NEVER = np.iinfo(np.int64).max


class Choice(NamedTuple):
    open: Mask
    witnesses: Mask


class AffectedCalls:
    """`calls` has whole runs. A call that was revised is there twice: `gone`, and `new`."""

    def __init__(self, calls: Columns, new: Mask, gone: Mask) -> None:
        self._calls, self._standing = calls, ~gone
        self._time = _microseconds(calls["time"])
        self._run = _groups(calls["agent_run_id"])
        self._agent = _groups(calls["agent"], within=self._run)
        self._ran = ~among(calls["outcome"], [Outcome.BLOCKED])

        # An agent's first call with its token, or the loss of its last, moves it to another circle.
        vouched = mask(calls["vouched"])
        moves = _any(self._agent, vouched & ~new) != _any(self._agent, vouched & ~gone)
        self._changed = new | gone | moves
        self._circle_witnesses = _last(self._agent, self._time, vouched & ~gone)

    def on_repeats(self) -> Choice:
        """For `superseded`. Here the open calls that have a match are among the witnesses too."""
        is_open, matches = self._changed.copy(), []
        for pairing in pairings(self._calls):
            if pairing.lesser.any() and pairing.greater.any():
                group = _groups(*pairing.key, within=self._run)
                lesser = pairing.lesser & _any(group, pairing.greater)
                is_open |= lesser & _any(group, self._changed & (lesser | pairing.greater))
                matches.append((pairing, group, lesser))
        is_open &= self._standing

        witnesses = np.zeros_like(is_open)
        for pairing, group, lesser in matches:
            members = _any(group, lesser & is_open) & self._standing
            greater = members & pairing.greater
            if pairing.kind:
                greater = _last(_groups(*pairing.kind, within=group), self._time, greater)
            witnesses |= greater | (members & lesser)
        if witnesses.any():
            witnesses |= self._circle_witnesses
        return Choice(is_open, witnesses)

    def on_verdicts(self, superseded: Mask, policy: Policy) -> Choice:
        """`superseded` is as it now stands."""
        calls, time, run = self._calls, self._time, self._run
        changed = self._changed | (superseded != mask(calls["superseded"]))
        causes = changed & self._ran
        needs_approval = ~among(calls["approval_mode"], [ApprovalMode.AUTO])
        has_request = filled(calls["request_id"])
        request = _groups(calls["agent"], calls["request_id"])
        began, ended = _microseconds(calls["began_at"]), _microseconds(calls["ended_at"])

        is_open = changed | needs_approval & (time >= _first(run, time, causes & needs_approval))
        is_open |= time >= _first(request, time, causes & has_request)
        for sequence in policy.sequences:
            since = _first(run, ended, causes & self._steps(sequence))
            is_open |= self._guarded(sequence) & (began >= since)
        is_open &= self._standing

        others = self._standing & self._ran & ~superseded & ~is_open
        spent = others & among(calls["approval_verdict"], [Verdict.VERIFIED])
        spent &= _any(run, is_open & needs_approval)
        witnesses = _last(_groups(calls["approval_id"], within=self._agent), -time, spent)
        since = _first(request, time, is_open & has_request)
        witnesses |= _last_before_and_all_after(request, time, others, since)
        for sequence in policy.sequences:
            if (asking := is_open & self._guarded(sequence)).any():
                steps, since = others & self._steps(sequence), _first(run, began, asking)
                # The first one tells a step with other values from no step at all.
                witnesses |= _last(self._agent, -ended, steps & (since < _NEVER))
                values, agree = self._carried(sequence, asking)
                witnesses |= _last_before_and_all_after(values, ended, steps & agree, since)
        return Choice(is_open, witnesses | self._circle_witnesses)

    def _steps(self, sequence: Sequence) -> Mask:
        return self._calls_of(sequence.after) & among(self._calls["outcome"], [Outcome.OK])

    def _guarded(self, sequence: Sequence) -> Mask:
        return self._calls_of(sequence.tool) & self._ran & ~mask(self._calls["admitted"])

    def _calls_of(self, tools: Globs) -> Mask:
        names = self._calls["tool_name"]
        return among(names, filter(tools.match, names.unique().to_pylist()))

    def _carried(self, sequence: Sequence, asking: Mask) -> tuple[Rows, Mask]:
        """Steps grouped by the values that they offer, and those that an `asking` call may want."""
        carried, offers, agree = self._calls["carried"], [], np.ones_like(asking)
        for name, path in sequence.carry.items():
            wanted = _digests(carried.filter(asking), f"arguments.{name}")
            offers.append(offered := _digests(carried, path))
            if not wanted.null_count:
                agree &= mask(pc.is_in(offered, wanted)) | mask(offered.is_null())
        return _groups(*offers, within=self._agent), agree


def _digests(carried: pa.Array, path: str) -> pa.Array:
    """Null where the value was not captured."""
    pattern = f'{re.escape(canonical_json(path))}:"(?P<digest>[^"]*)"'
    return pc.struct_field(pc.extract_regex(carried, pattern), "digest")


def _microseconds(times: pa.Array) -> Rows:
    return np.asarray(times.cast(pa.int64()))


def _groups(*columns: pa.Array, within: Rows | None = None) -> Rows:
    """A number for each row, below the count of rows, that those with equal values share."""

    def numbered(column: pa.Array) -> Rows:
        return np.asarray(column.dictionary_encode("encode").indices, np.int64)

    numbers = [*([] if within is None else [within]), *map(numbered, columns)]
    return reduce(lambda one, other: numbered(pa.array(one * len(one) + other)), numbers)


def _any(group: Rows, chosen: Mask) -> Mask:
    """Whether each row's group has a chosen row."""
    return np.asarray(np.bincount(group[chosen], minlength=len(group))[group] > 0)


def _first(group: Rows, times: Rows, chosen: Mask) -> Rows:
    """For each row, the earliest time of the chosen rows in its group."""
    first = np.full(len(group), _NEVER)
    np.minimum.at(first, group[chosen], times[chosen])
    return first[group]


def _last(group: Rows, times: Rows, chosen: Mask) -> Mask:
    """Of the chosen rows, the latest in each group."""
    return np.asarray(chosen & (-times == _first(group, -times, chosen)))


def _last_before_and_all_after(group: Rows, times: Rows, chosen: Mask, since: Rows) -> Mask:
    chosen = chosen & (since < _NEVER)
    return _last(group, times, chosen & (times < since)) | chosen & (times >= since)
