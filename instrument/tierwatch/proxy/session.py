"""Decides what passes between one client and the server, and matches answers to calls.

Example: the client sends a batch with calls 1 and 2, and the gate refuses call 2. Only call 1 is
forwarded. The refusal is kept until the server answers call 1, and the client gets both together.
"""

import asyncio
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tierwatch.errors import Denied
from tierwatch.library.runtime import current_runtime
from tierwatch.log import logger
from tierwatch.proxy import messages
from tierwatch.proxy.calls import ProxiedCall
from tierwatch.proxy.messages import Frame, Message, RequestId, id_of, method_of, object_at
from tierwatch.proxy.upstream import Upstream


class Forwarding(NamedTuple):
    """What to send to the server and to the client, for one message from the client."""

    to_server: bytes = b""
    to_client: bytes = b""
    # The requests that the server now has to answer.
    request_ids: tuple[RequestId, ...] = ()


@dataclass
class _Request:
    message: Message
    call: ProxiedCall | None = None
    # This task is deciding the call. Cancelling it withdraws the call.
    deciding: asyncio.Task[Any] | None = None
    # Refusals from the same batch, which must be answered as one.
    refusals: list[Message] = field(default_factory=list)


class _Verdict(NamedTuple):
    passes: bool
    answer: Message | None = None
    call: ProxiedCall | None = None


class Session:
    """Only a batch, or a call that needs the gate, waits. Other messages keep their order."""

    def __init__(self, upstream: Upstream, default_run: str) -> None:
        self._upstream = upstream
        self._default_run = default_run
        self._runtime = current_runtime()
        self._requests: dict[RequestId, _Request] = {}

    @property
    def is_idle(self) -> bool:
        return not self._requests

    async def from_client(self, raw: bytes, ambiguity: str = "") -> Forwarding:
        """`ambiguity` is the transport's own reason why a server might read this differently."""
        frame = messages.read_strictly(raw)
        ambiguity = frame.ambiguity or ambiguity
        if not frame.items:
            if not (ambiguity and self._runtime.enforcing and raw.strip()):
                return Forwarding(raw)
            error = messages.failure(None, messages.PARSE_ERROR, _unreadable(ambiguity))
            return Forwarding(to_client=messages.encode(error))
        if frame.is_batch:
            verdicts = await self._judge_batch(frame.items, ambiguity)
        else:
            verdicts = [await self._judge(frame.items[0], ambiguity)]
        return self._forwarding(raw, frame, verdicts)

    async def from_server(self, raw: bytes) -> bytes:
        """Return the bytes for the client. They change only if part of a batch was refused."""
        if self.is_idle:
            return raw
        frame, refusals = messages.read_leniently(raw), []
        for item in frame.items:
            request_id = id_of(item)
            if request_id is None or "method" in item:
                continue
            if (request := self._requests.get(request_id)) and request.deciding is None:
                del self._requests[request_id]
                refusals += request.refusals
                await self._handle_response(request, item)
        return frame.encode([*frame.items, *refusals]) if refusals else raw

    async def give_up(self, error: str | None, only: tuple[RequestId, ...] | None = None) -> None:
        """Stop waiting for answers. Without an `error`, the outcome is recorded as unknown."""
        for request_id in list(self._requests) if only is None else only:
            if (request := self._requests.pop(request_id, None)) is None:
                continue
            if request.deciding is not None:
                request.deciding.cancel()
            elif request.call is not None and error is None:
                request.call.end_unknown()
            elif request.call is not None:
                await request.call.finish_async(error)

    def withdraw_undecided(self) -> None:
        """Cancel the undecided calls. Their client has left, so an approval must not run them."""
        for request in self._requests.values():
            if request.deciding is not None:
                request.deciding.cancel()

    async def _judge_batch(self, items: list[Any], ambiguity: str) -> list[_Verdict]:
        try:
            verdicts = await asyncio.gather(*(self._judge(item, ambiguity) for item in items))
        except asyncio.CancelledError:
            await self.give_up(
                "the client left before the call was sent", messages.request_ids(items)
            )
            raise
        # A call that was allowed may have been cancelled while it waited for the others.
        return [
            _Verdict(False)
            if self._runtime.enforcing and each.call and not each.call.is_open
            else each
            for each in verdicts
        ]

    async def _judge(self, item: Any, ambiguity: str) -> _Verdict:
        method, request_id = method_of(item), id_of(item)
        if ambiguity := ambiguity or messages.ambiguity_of(item) or self._session_ambiguity(item):
            if self._runtime.enforcing:
                return self._refuse_unreadable(item, ambiguity)
            logger().warning("a message may be recorded wrongly, because %s", ambiguity)
        if not method:
            return _Verdict(True)
        if method == messages.CANCELLED:
            if (cancelled := id_of(item.get("params"), "requestId")) is not None:
                await self.give_up("the client cancelled the call", (cancelled,))
            return _Verdict(True)
        request = _Request(item)
        if request_id is not None:
            await self.give_up(None, (request_id,))
            self._requests[request_id] = request
        return await self._decide(request) if method == messages.CALL else _Verdict(True)

    async def _decide(self, request: _Request) -> _Verdict:
        message, request_id = request.message, id_of(request.message)
        if resumed := self._upstream.resume(message):
            request.call = resumed
            return _Verdict(True)
        request.call = call = self._upstream.new_call(message, self._default_run)
        request.deciding = asyncio.current_task()
        try:
            await call.decide()
        except Denied as denied:
            assert request_id is not None, "only an observer lets a call without an id get here"
            return _Verdict(False, messages.refusal(request_id, denied.reason))
        except asyncio.CancelledError:
            return _Verdict(False)
        finally:
            request.deciding = None
            if not call.is_open and request_id is not None:
                self._requests.pop(request_id, None)
        if request_id is None:
            call.end_unknown()
        return _Verdict(True, call=call)

    def _session_ambiguity(self, message: Message) -> str:
        if method_of(message) and id_of(message) in self._requests:
            return "its id belongs to a request that has not been answered"
        if method_of(message) != messages.CALL:
            return ""
        arguments = object_at(message["params"], "arguments")
        schema = object_at(self._upstream.definition_of(message), "inputSchema")
        declared = object_at(schema, "properties")
        if not arguments.keys() <= declared.keys() and messages.differ_only_in_case(arguments):
            return "two of its arguments differ only in letter case"
        return ""

    def _refuse_unreadable(self, item: Any, ambiguity: str) -> _Verdict:
        reason, request_id = _unreadable(ambiguity), id_of(item)
        logger().warning("refused a message, because %s", ambiguity)
        if method_of(item) == messages.CALL:
            self._upstream.new_call(item, self._default_run).refuse(reason)
            if request_id is not None:
                return _Verdict(False, messages.refusal(request_id, reason))
        # A message with no method is an answer to the server, so the error must not use its id.
        answered = request_id if method_of(item) else None
        return _Verdict(False, messages.failure(answered, messages.INVALID_REQUEST, reason))

    def _forwarding(self, raw: bytes, frame: Frame, verdicts: list[_Verdict]) -> Forwarding:
        judged = zip(frame.items, verdicts, strict=True)
        passing = [item for item, verdict in judged if verdict.passes]
        answers = [verdict.answer for verdict in verdicts if verdict.answer]
        request_ids = tuple(filter(self._requests.__contains__, messages.request_ids(passing)))
        if len(passing) < len(frame.items):
            raw = frame.encode(passing) if passing else b""
        elif not frame.is_batch and (call := verdicts[0].call):
            raw = call.as_parent(raw)
        if answers and request_ids:
            self._requests[request_ids[0]].refusals, answers = answers, []
        return Forwarding(raw, frame.encode(answers) if answers else b"", request_ids)

    async def _handle_response(self, request: _Request, response: Message) -> None:
        result = object_at(response, "result")
        if request.call is None:
            if method_of(request.message) == messages.LIST:
                self._upstream.record_listing(request.message, result)
        elif result.get("resultType") == "input_required":
            self._upstream.pause(request.call, request.message, result)
        else:
            await request.call.answered(response)


def _unreadable(ambiguity: str) -> str:
    return f"tierwatch cannot be sure how the server would read this message: {ambiguity}."
