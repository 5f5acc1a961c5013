"""Selects the calls to replay, so that one more call costs no more in a long run than in a short.

A call is *dirty* if a change may alter its verdict. A *dependency* keeps its verdict, but is needed
to judge a dirty call. For example, `refund` must follow `get_order`, and a `get_order` span arrives
late. Each `refund` that began after it is dirty. The earlier `get_order` calls that those refunds
may rely on are dependencies.

This module decides no verdict. If it selects too many calls, the replay only takes longer.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.digests import canonical_json
from tierwatch.policy.globs import Globs
from tierwatch.policy.model import Policy, Sequence
from tierwatch.vocabulary import ApprovalMode, Outcome, Verdict
from tierwatch_collector.calls.groups import NEVER, group_numbers, latest_in_group, least_in_group
from tierwatch_collector.calls.stored_calls import RevisedRuns
from tierwatch_collector.common.columns import Columns, Mask, Rows, among, as_numbers, filled, mask


class _Influence(NamedTuple):
    """In each `group`, a call in `causes` can alter the verdict of a later call in `judged`."""

    group: Rows
    causes: Mask
    cause_time: Rows
    judged: Mask
    judged_time: Rows
    # Takes the dirty calls. Returns the causes that can matter to them, and the columns that make
    # two causes differ. Of an agent's equal causes before all dirty calls, the last one is enough.
    relevant: Callable[[Mask], tuple[Mask, list[pa.Array]]]


def _influences(runs: RevisedRuns, ran: Mask, policy: Policy) -> Iterator[_Influence]:
    calls, run, time = runs.calls, runs.run, runs.time
    # A call uses up its approval.
    asks = ~among(calls["approval_mode"], [ApprovalMode.AUTO])
    spent = among(calls["approval_verdict"], [Verdict.VERIFIED])
    yield _Influence(run, asks, time, asks, time, lambda _: (spent, [calls["approval_id"]]))
    # A call uses up its request id, in every run of its agent.
    request, has_id = (
        group_numbers(calls["agent"], calls["request_id"]),
        filled(calls["request_id"]),
    )
    yield _Influence(request, has_id, time, has_id, time, lambda _: (has_id, []))
    # A successful step of a sequence permits the calls that begin after its end.
    began, ended = as_numbers(calls["began_at"]), as_numbers(calls["ended_at"])
    for sequence in policy.sequences:
        steps = _calls_of(sequence.after, calls) & among(calls["outcome"], [Outcome.OK])
        guarded = _calls_of(sequence.tool, calls) & ran & ~mask(calls["admitted"])
        yield _Influence(run, steps, ended, guarded, began, partial(_carrying, sequence, calls))


def affected_calls(runs: RevisedRuns, superseded: Mask, policy: Policy) -> tuple[Mask, Mask]:
    """Returns the dirty calls and their dependencies. `superseded` is that column's new value."""
    changed = runs.changed | (superseded != mask(runs.calls["superseded"]))
    ran = ~among(runs.calls["outcome"], [Outcome.BLOCKED])
    influences = list(_influences(runs, ran, policy))

    dirty = changed.copy()
    for each in influences:
        since = least_in_group(each.group, each.cause_time, each.causes & changed & ran)
        dirty |= each.judged & (each.judged_time >= since)
    dirty &= runs.current

    dependencies = runs.token_evidence.copy()
    for group, causes, time, judged, judged_time, relevant in influences:
        since = least_in_group(group, judged_time, judged & dirty)
        needed = causes & (since < NEVER) & runs.current & ran & ~superseded & ~dirty
        if needed.any():
            agent = group_numbers(runs.calls["agent"], within=group)
            # A refusal says whether there was no step at all, or only a step with other values.
            dependencies |= latest_in_group(agent, -time, needed)
            matters, differences = relevant(judged & dirty)
            needed &= matters
            alike = group_numbers(*differences, within=agent)
            dependencies |= latest_in_group(alike, time, needed & (time < since))
            dependencies |= needed & (time >= since)
    return dirty, dependencies


def _calls_of(tools: Globs, calls: Columns) -> Mask:
    return among(calls["tool_name"], filter(tools.match, calls["tool_name"].unique().to_pylist()))


def _carrying(sequence: Sequence, calls: Columns, dirty: Mask) -> tuple[Mask, list[pa.Array]]:
    """Marks the steps that may carry a value which a dirty call needs, and lists their values."""
    matters, values = np.ones_like(dirty), []
    for name, path in sequence.carry.items():
        wanted = _digests(calls["carried"].filter(dirty), f"arguments.{name}")
        values.append(offered := _digests(calls["carried"], path))
        if not wanted.null_count:
            matters &= mask(pc.is_in(offered, wanted)) | mask(offered.is_null())
    return matters, values


def _digests(carried: pa.Array, path: str) -> pa.Array:
    """The digest of one carried value in each row. It is null if the value was not captured."""
    pattern = f'{re.escape(canonical_json(path))}:"(?P<digest>[^"]*)"'
    return pc.struct_field(pc.extract_regex(carried, pattern), "digest")
