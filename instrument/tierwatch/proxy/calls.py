"""The library's call, as the proxy sees it."""

from contextlib import suppress
from typing import Any

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tierwatch.api.gate import GateAnswer
from tierwatch.conventions import attributes as names
from tierwatch.conventions.sources import Source
from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.decision.toolcall import ToolCall
from tierwatch.errors import Denied
from tierwatch.library.calls import Call
from tierwatch.library.scope import Inside, Scope
from tierwatch.proxy.messages import Message, object_at, read_leniently, text_at
from tierwatch.vocabulary import Outcome

_PROPAGATOR = TraceContextTextMapPropagator()
# A longer result is not parsed as JSON for the values that sequences compare.
_LONGEST_RECORD = 1 << 20


class ProxiedCall(Call):
    source = Source.PROXY

    def __init__(self, stated: ToolCall, params: Message, defaults: Scope) -> None:
        super().__init__(stated)
        self._traceparent = text_at(params.get("_meta"), "traceparent")
        context = _PROPAGATOR.extract({"traceparent": self._traceparent})
        parent = trace.get_current_span(context)
        self._has_parent = parent.get_span_context().is_valid
        self._caller_scope = Inside(defaults, parent)
        self._unstated = [name for name in ("agent", "run_id", "user") if not getattr(stated, name)]

    async def decide(self) -> None:
        """Raises Denied if the call must not reach the server."""
        with self._caller_scope:
            await self.begin_async()

    def refuse(self, reason: str) -> None:
        with self._caller_scope, suppress(Denied):
            enforcement = self._prepare()
            assert enforcement is not None, "an observer refuses nothing"
            self._start(enforcement.context.refuse(Refusal(Code.UNCLASSIFIED, reason)))

    def as_parent(self, raw: bytes) -> bytes:
        """Put our span in the request's trace context, so that the server's span joins it."""
        if not self._has_parent or self._traceparent in repr(self.stated.arguments):
            return raw
        fields = self._traceparent.split("-")
        fields[2] = f"{self.stated.span_id:016x}"
        return raw.replace(f'"{self._traceparent}"'.encode(), f'"{"-".join(fields)}"'.encode())

    async def answered(self, response: Message) -> None:
        result = object_at(response, "result")
        if response.get("result") is None:
            await self.finish_async(text_at(response.get("error"), "message") or "no result")
        elif result.get("isError"):
            await self.finish_async(_text(result) or "the tool reported an error")
        elif "task" in result or result.get("resultType") == "task":
            self.end_unknown()
        else:
            self.set_result(_value(result))
            await self.finish_async()

    def end_unknown(self) -> None:
        """End the span with an unknown outcome: the server has the call, but will not answer."""
        if self.is_open and self._span is not None:
            self.is_open = False
            self._span.end(self._attributes | {names.OUTCOME: str(Outcome.UNKNOWN)})

    def _record_start(self, answer: GateAnswer | None) -> None:
        # In observe mode these stay empty, and the collector takes them from the caller's trace.
        if self._has_parent and self._enforcement is None:
            for name in self._unstated:
                setattr(self.stated, name, "")
        super()._record_start(answer)


def _text(result: Message) -> str:
    content = result.get("content")
    blocks = content if isinstance(content, list) else []
    return "\n".join(filter(None, (text_at(block, "text") for block in blocks)))


def _value(result: Message) -> Any:
    """What the tool returned, so that `result.id` in a sequence means what it does elsewhere."""
    if result.get("structuredContent") is not None:
        return result["structuredContent"]
    text = _text(result)
    if text.startswith("{") and len(text) <= _LONGEST_RECORD:
        return next(iter(read_leniently(text.encode(errors="replace")).items), text)
    return text or result.get("content")
