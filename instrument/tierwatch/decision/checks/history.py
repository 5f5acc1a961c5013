"""Checks of a call against those that came before it.

Example: a sequence says that `refund` must follow `get_order`, with the same order id. `Steps`
records when each successful `get_order` ended, and a digest of its id. It refuses a `refund` if no
`get_order` with that digest had ended before the refund began.
"""

from __future__ import annotations

from bisect import bisect_right, insort
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import takewhile
from typing import TYPE_CHECKING

from tierwatch.decision.checks.call import CallFacts
from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.durations import format_duration
from tierwatch.vocabulary import Outcome

if TYPE_CHECKING:
    from tierwatch.policy.model import Policy, Sequence

# This marks a value that was not captured. It cannot prove a violation, so it matches any value.
UNSEEN = "*"
REQUEST_ID_LIFETIME = timedelta(hours=24)

Values = tuple[str, ...]
# A shape says, for each value, whether it was captured.
Shape = tuple[bool, ...]


class _StepEndTimes:
    """When the steps of one sequence ended, to be looked up by the values that they carry."""

    def __init__(self, width: int) -> None:
        self._steps: list[tuple[Values, datetime]] = []
        self._shapes: set[Shape] = set()
        # There is an index for each shape of lookup. The two that the gate uses are built at once.
        self._indexes: dict[Shape, dict[Values, list[datetime]]] = {
            (seen,) * width: defaultdict(list) for seen in (True, False)
        }

    def add(self, values: Values, end: datetime) -> None:
        self._steps.append((values, end))
        self._shapes.add(_shape(values))
        for shape, index in self._indexes.items():
            insort(index[_only(values, shape)], end)

    def latest(self, wanted: Values, by: datetime) -> datetime | None:
        if (asked := _shape(wanted)) not in self._indexes:
            index = self._indexes[asked] = defaultdict(list)
            for values, end in self._steps:
                insort(index[_only(values, asked)], end)
        matches = (self._indexes[asked].get(_only(wanted, shape), ()) for shape in self._shapes)
        return max(
            (ends[at - 1] for ends in matches if (at := bisect_right(ends, by))), default=None
        )


def _shape(values: Values) -> Shape:
    return tuple(value != UNSEEN for value in values)


def _only(values: Values, shape: Shape) -> Values:
    return tuple(value if seen else UNSEEN for value, seen in zip(values, shape, strict=True))


class Steps:
    """The successful calls of one run that a sequence may rely on. They can come in any order."""

    def __init__(self, policy: Policy) -> None:
        self._sequences = policy.sequences
        self._ends = {each.name: _StepEndTimes(len(each.carry)) for each in policy.sequences}

    def record(self, call: CallFacts) -> None:
        if call.outcome != Outcome.OK:
            return
        for sequence in self._sequences:
            if sequence.after.match(call.tool_name):
                values = tuple(call.carried.get(path, UNSEEN) for path in sequence.carry.values())
                # An instantaneous call must not count as its own earlier step.
                margin = timedelta.resolution * sequence.tool.match(call.tool_name)
                self._ends[sequence.name].add(values, call.ended_at + margin)

    def refusal(self, call: CallFacts) -> Refusal | None:
        for sequence in self._sequences:
            if sequence.tool.match(call.tool_name) and (fault := self._fault(sequence, call)):
                return Refusal(Code.SEQUENCE, f"{fault} (rule {sequence.name})")
        return None

    def _fault(self, sequence: Sequence, call: CallFacts) -> str:
        step, ends = " or ".join(sequence.after), self._ends[sequence.name]
        wanted = tuple(call.carried.get(f"arguments.{name}", UNSEEN) for name in sequence.carry)
        latest = None if "" in wanted else ends.latest(wanted, call.began_at)
        if latest is None:
            if ends.latest((UNSEEN,) * len(wanted), call.began_at) is None:
                return f"{call.tool_name} needs a successful {step} first. Call {step}, then retry."
            needs = " and ".join(f"{name} = {path}" for name, path in sequence.carry.items())
            return f"No earlier {step} in this run has {needs}. Copy the value exactly from {step}."
        if sequence.within is not None and call.began_at - latest > sequence.within:
            return f"The {step} is over {format_duration(sequence.within)} old. Call {step} again."
        return ""


class RequestIds:
    """The request ids that each agent has used. Record calls in the order of their times."""

    def __init__(self) -> None:
        self._spent: dict[tuple[str, str], datetime] = {}

    def record(self, agent: str, request_id: str, time: datetime) -> None:
        if request_id:
            self._spent[agent, request_id] = max(time, self._spent.pop((agent, request_id), time))

    def refusal(self, call: CallFacts) -> Refusal | None:
        spent = self._spent.get((call.agent, call.request_id))
        if spent is None or call.time - spent > REQUEST_ID_LIFETIME:
            return None
        return Refusal(
            Code.REPEATED_REQUEST,
            f"Request {call.request_id} was already carried out. Do not send it again.",
        )

    def give_back(self, agent: str, request_id: str) -> None:
        self._spent.pop((agent, request_id), None)

    def forget_before(self, time: datetime) -> None:
        # The ids are in order of time, so this stops at the first one that must be kept.
        for key in list(takewhile(lambda key: self._spent[key] < time, self._spent)):
            del self._spent[key]
