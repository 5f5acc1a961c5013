"""The events of many spans."""

import json
from collections.abc import Callable, Mapping, Set

import numpy as np
import pyarrow as pa

from tierwatch.conventions.stock_spans import ARGUMENTS_EVENT, ARGUMENTS_EVENT_KEY
from tierwatch_collector.common.columns import among, map_distinct, take, to_text
from tierwatch_collector.ingest.attributes import Attributes
from tierwatch_collector.ingest.redaction import ColumnRedactor
from tierwatch_collector.receivers.otlp.decode import children


class Events:
    def __init__(self, spans: pa.StructArray, redaction: ColumnRedactor, bodies: Set[str]) -> None:
        self._events, self._owner = children(spans.field("events"))
        self._none = pa.nulls(len(spans), pa.string())
        if len(self._events):
            lists = self._events.field("attributes")
            self._attributes = Attributes(lists, redaction, bodies | {ARGUMENTS_EVENT_KEY})
            self._names = map_distinct(to_text(self._events.field("name")), redaction.built_in.name)

    def arguments(self) -> pa.Array:
        """For each span, the tool arguments that one of its events may hold, not redacted."""
        return self._last(ARGUMENTS_EVENT, ARGUMENTS_EVENT_KEY)

    def exception_types(self) -> pa.Array:
        return self._last("exception", "exception.type")

    def exception_messages(self) -> pa.Array:
        """Not redacted."""
        return self._last("exception", "exception.message")

    def _last(self, name: str, key: str) -> pa.Array:
        """For each span, the value in the last of its events that has this name and key."""
        if not len(self._events):
            return self._none
        holders = np.flatnonzero(among(self._names, [name]) & self._attributes.has(key))
        holder_of = np.full(len(self._none), -1)
        holder_of[self._owner[holders]] = holders
        return take(self._attributes.raw(key), holder_of)

    def redact_errors(self, redactors: Mapping[int, Callable[[str], str]]) -> None:
        """Like `Attributes.redact_errors`, with a function for some of the spans."""
        if len(self._events):
            self._attributes.redact_errors(self._by_event(redactors))

    def redact_rest(self, redactors: Mapping[int, Callable[[str], str]]) -> None:
        if len(self._events):
            self._attributes.redact_rest(self._by_event(redactors))

    def _by_event(
        self, by_span: Mapping[int, Callable[[str], str]]
    ) -> dict[int, Callable[[str], str]]:
        owners = enumerate(self._owner.tolist())
        return {event: by_span[span] for event, span in owners if span in by_span}

    def as_json(self) -> pa.Array:
        """For each span, its redacted events."""
        if not len(self._events):
            return self._none
        listed: list[list[dict[str, object]]] = [[] for _ in range(len(self._none))]
        details = self._names, self._events.field("time_unix_nano"), self._attributes.rest()
        rows = zip(self._owner, *(column.to_pylist() for column in details), strict=True)
        for span, name, time, pairs in rows:
            listed[span].append({"name": name, "time_unix_nano": time, "attributes": dict(pairs)})
        return pa.array([json.dumps(each) if each else None for each in listed], pa.string())
