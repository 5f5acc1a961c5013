"""Turns calls into spans whose ids depend only on what the calls say.

Example: a file has the same row twice. The span ids come from (row, 1) and (row, 2), so two calls
are stored. A second import gives the same two ids, so the server stores nothing new.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from tierwatch.conventions import attributes as names
from tierwatch.digests import canonical_json, digest
from tierwatch.export.otlp import encode_request, encode_resource, encode_span
from tierwatch.vocabulary import Outcome
from tierwatch_cli.importing.calls import ImportedCall, outcome_of, text_of, tier_of
from tierwatch_cli.importing.requests import Request, checked_size
from tierwatch_cli.importing.times import EPOCH, TimeReader, read_milliseconds

_MICROSECOND = timedelta(microseconds=1)
_RESOURCE = encode_resource({"service.name": "imported"})


@dataclass
class SpanMaker:
    times: TimeReader
    decimal_mark: str | None
    agent: str
    undated_at: datetime
    requests: list[Request] = field(default_factory=list)
    undated: int = 0
    _alike: Counter[str] = field(default_factory=Counter)
    _first_with_id: dict[str, str] = field(default_factory=dict)
    _at_once: Counter[tuple[str, datetime]] = field(default_factory=Counter)

    def add(self, call: ImportedCall) -> None:
        attributes = _attributes(call, call.agent or self.agent)
        stated = self._time(call.fields)
        self.undated += stated is None
        content = digest([attributes, str(stated)])
        self._alike[content] += 1
        own_id = digest([content, self._alike[content]])
        run = attributes.get(names.AGENT_RUN_ID)
        trace_id = digest([attributes.get(names.AGENT), run]) if run else own_id

        # Calls of one run with the same time are set a microsecond apart, to keep the file's order.
        start = stated or self.undated_at
        self._at_once[trace_id, start] += 1
        start += _MICROSECOND * (self._at_once[trace_id, start] - 1)
        duration = read_milliseconds(text_of(call.fields, "duration_ms"), self.decimal_mark)
        failed = attributes[names.OUTCOME] is Outcome.ERROR
        span_id = _given_id(call.fields, "span_id", 16)
        # The server would merge rows with equal ids and arguments, so later rows get new ids.
        given_trace = text_of(call.fields, "trace_id") or trace_id
        alike = digest([given_trace, span_id, call.tool, call.arguments])
        if span_id and self._first_with_id.setdefault(alike, content) != content:
            span_id = None
        span = encode_span(
            f"execute_tool {call.tool}",
            trace_id=int(_given_id(call.fields, "trace_id", 32) or trace_id, 16),
            span_id=int(span_id or own_id[:16], 16),
            start_ns=nanoseconds(start),
            end_ns=nanoseconds(start + duration),
            attributes=attributes,
            error=str(call.fields.get("error", "")) if failed else None,
        )
        self.requests.append(Request(checked_size(encode_request(_RESOURCE, [span])), 1))

    def _time(self, fields: dict[str, Any]) -> datetime | None:
        date, time = text_of(fields, "date"), text_of(fields, "time")
        text = f"{date} {time}" if re.match(r"\d\d?:", time) else time or date
        try:
            return self.times.read(text) if text else None
        except ValueError as error:
            raise ValueError(f"time: {error}") from error


def _attributes(call: ImportedCall, agent: str) -> dict[str, Any]:
    result = call.fields.get("result")
    attributes = {
        names.OPERATION: "execute_tool",
        names.TOOL_NAME: call.tool,
        names.GEN_AI_TOOL_NAME: call.tool,
        names.ARGUMENTS: call.arguments is not None and canonical_json(call.arguments),
        names.ANNOTATIONS: call.annotations and canonical_json(call.annotations),
        names.RESULT: result if isinstance(result, str | None) else canonical_json(result),
        names.AGENT: agent,
        names.AGENT_RUN_ID: text_of(call.fields, "run"),
        names.ENVIRONMENT: call.environment,
        names.WORKSPACE: call.workspace,
        names.USER: text_of(call.fields, "user"),
        names.APPROVAL_ID: text_of(call.fields, "approval_id"),
        names.TARGET: text_of(call.fields, "target"),
        names.REPOSITORY: text_of(call.fields, "repository"),
        names.TOOL_CALL_ID: text_of(call.fields, "call_id"),
        names.RISK_TIER: tier_of(call.fields),
        names.OUTCOME: outcome_of(call.fields),
    }
    return {name: value for name, value in attributes.items() if value}


def _given_id(fields: dict[str, Any], name: str, digits: int) -> str | None:
    """An OpenTelemetry id is kept, so that the same call sent both ways counts once."""
    text = text_of(fields, name)
    return text if re.fullmatch(rf"(?!0+$)[0-9a-fA-F]{{{digits}}}", text) else None


def nanoseconds(time: datetime) -> int:
    return (time - EPOCH) // _MICROSECOND * 1000
