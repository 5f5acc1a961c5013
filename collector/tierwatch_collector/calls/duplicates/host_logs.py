"""Finds the call that each event in a coding agent's log is about.

The hook and the log put all calls with one session and one call id in one trace. A model may give
that id to many calls, so the events are told apart by their time and by what they say. For example,
the hook reports `ls` and then `rm -r build`, both as `call_1`. A logged result for `call_1` with
the command `rm -r build` joins the second call. So does a call in an imported transcript.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

from tierwatch.conventions.arguments import parse_json
from tierwatch.conventions.sources import (
    LOGGED_RESULT_SCOPE,
    TRACED_CALL_SCOPE,
    TRANSCRIPT_SCOPE,
    Source,
)
from tierwatch.vocabulary import Outcome
from tierwatch_collector.calls.duplicates.matching import same_tool
from tierwatch_collector.common.columns import Columns, Mask, Rows, among, records

# An event is compared with this many calls on each side of it, which bounds a long session's cost.
_NEARBY = 32
# The hook and the log cut and mask a command differently, so only the text before that is compared.
_INTACT_START = re.compile(r"[^\[<…]{0,120}")


class _Span(NamedTuple):
    time: datetime
    ended_at: datetime
    tool_name: str
    arguments: str
    risk_tier: str
    outcome: str
    scope: str

    @property
    def is_result(self) -> bool:
        return self.scope == LOGGED_RESULT_SCOPE or self.outcome in (Outcome.OK, Outcome.ERROR)

    @property
    def is_traced(self) -> bool:
        return self.scope.startswith(TRACED_CALL_SCOPE)

    @property
    def origin(self) -> str:
        if self.is_traced:
            return "traces"
        return "transcript" if self.scope == TRANSCRIPT_SCOPE else "log"


@dataclass
class _Call:
    head: int
    began: datetime
    spans: list[_Span] = field(default_factory=list)
    commands: set[str] = field(default_factory=set)
    logged: list[_Span] = field(default_factory=list)

    def add(self, span: _Span) -> None:
        self.spans.append(span)
        self.commands |= {_command(span)} - {""}

    def logged_like(self, event: _Span) -> list[_Span]:
        """The log, the traces and the transcript each tell of a call, whatever the others say."""
        return [each for each in self.logged if each.origin == event.origin]

    def may_have(self, event: _Span, command: str) -> bool:
        logged = self.logged_like(event)
        # A call's traced spans overlap, so they come in no order. It has one of each kind.
        if any(each.scope == event.scope if event.is_traced else each.is_result for each in logged):
            return False
        # Only a failure can follow a refusal: Codex logs a call that its user turned down as one.
        refused = any(each.outcome == Outcome.BLOCKED for each in logged)
        if refused and (event.outcome == Outcome.OK or not (event.is_result or event.is_traced)):
            return False
        if command and self.commands:
            return any(_start_alike(command, each) for each in self.commands)
        # The hook and the log name some tools differently. That must not hide a riskier call.
        return not event.arguments or any(
            same_tool(event.tool_name, each.tool_name) or event.risk_tier <= each.risk_tier
            for each in self.spans
        )

    def fit(self, event: _Span, command: str) -> tuple[bool, ...]:
        """How well the event fits this call, as a tuple that has the strongest evidence first."""
        refused = all(each.outcome == Outcome.BLOCKED for each in self.spans)
        return (
            self.began <= event.ended_at,
            command in self.commands
            or any(event.arguments == each.arguments != "" for each in self.spans),
            any(same_tool(event.tool_name, each.tool_name) for each in self.spans),
            event.outcome == Outcome.BLOCKED or not refused,
            event.is_result or not self.logged_like(event),
        )


def with_log_events(spans: Columns, trace: Rows, head: Rows, is_tool: Mask) -> Rows:
    """Returns `head` with each log event joined to its call. An event may start a new call."""
    is_event = is_tool & among(spans["layer"], [Source.HOST_LOG])
    if not is_event.any():
        return head
    rows = np.flatnonzero(is_tool & np.isin(trace, trace[is_event]))
    calls: dict[int, dict[int, _Call]] = defaultdict(dict)
    events = defaultdict(list)
    for row, span in zip(rows.tolist(), records(_Span, spans, rows), strict=True):
        if is_event[row]:
            events[trace[row]].append((row, span))
        else:
            calls[trace[row]].setdefault(head[row], _Call(head[row], span.time)).add(span)
    head = head.copy()
    for each in events:
        for row, call in _matches(list(calls[each].values()), events[each]):
            head[row] = call.head
    return head


def _matches(calls: list[_Call], events: list[tuple[int, _Span]]) -> Iterator[tuple[int, _Call]]:
    """Yields each event's row with its call. `calls` must be sorted by when they began."""
    for row, event in sorted(events, key=lambda pair: (pair[1].ended_at, pair[1].is_result)):
        command = _command(event)
        place = bisect_right(calls, event.ended_at, key=lambda call: call.began)
        # Of calls that fit equally well, `max` takes the first: here, the last to have begun.
        nearby = calls[max(place - _NEARBY, 0) : place][::-1] + calls[place : place + _NEARBY]
        possible = [call for call in nearby if call.may_have(event, command)]
        call = max(possible, key=lambda call: call.fit(event, command), default=None)
        if call is None:
            calls.insert(place, call := _Call(row, event.ended_at))
        call.add(event)
        call.logged.append(event)
        yield row, call


def _command(span: _Span) -> str:
    match parse_json(span.arguments):
        case {"command": str(command)} | {"cmd": str(command)}:
            return command
    return ""


def _start_alike(one: str, other: str) -> bool:
    """Whether two commands are equal up to the place where one of them was cut or masked."""
    return one == other or any(
        (start := _INTACT_START.findall(text)[0]) != text and whole.startswith(start)
        for text, whole in ((one, other), (other, one))
    )
