"""Asks the gate about each tool call, and asks a person through a LangGraph interrupt.

Example: the gate holds `refund`, so `interrupt` pauses the graph. On resume, the node runs again
from its start. `_Attempt` repeats the interrupt to read the answer, and then asks the gate again.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command, interrupt
from pydantic.alias_generators import to_camel

from tierwatch.adapters._shared import FrameworkCall, Recent
from tierwatch.adapters.langchain.questions import QUESTION_TYPE, paused_checkpoint, questions_in
from tierwatch.adapters.langchain.runs import in_instrumenters_trace, messages_of, run_of
from tierwatch.adapters.langchain.tokens import counted
from tierwatch.errors import ApprovalRequired, Denied

Reply = ToolMessage | Command[Any]
Middleware = AgentMiddleware[Any, Any, Any]

# A resumed node starts again from its top, and must read its answers in the order it asked.
_ASKED = Recent[list[dict[str, Any]]]()


class GateMiddleware(Middleware):
    def __init__(
        self,
        prompts: Sequence[HumanInTheLoopMiddleware[Any, Any, Any]] = (),
        shares_a_task: bool = False,
    ) -> None:
        self._prompts = prompts
        self._shares_a_task = shares_a_task

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]
    ) -> Reply:
        attempt = self._attempt(request)
        if checkpoint := attempt.checkpoint_to_read():
            attempt.recall(attempt.checkpointer.get_tuple(checkpoint))
        while call := attempt.next_call():
            try:
                with in_instrumenters_trace():
                    call.begin()
            except Denied as refusal:
                attempt.refused(refusal)
                continue
            try:
                with _running(call):
                    return _with_result(call, handler(request))
            finally:
                call.finish()
        return attempt.refusal

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        attempt = self._attempt(request)
        if checkpoint := attempt.checkpoint_to_read():
            attempt.recall(await attempt.checkpointer.aget_tuple(checkpoint))
        while call := attempt.next_call():
            try:
                with in_instrumenters_trace():
                    await call.begin_async()
            except Denied as refusal:
                attempt.refused(refusal)
                continue
            try:
                with _running(call):
                    return _with_result(call, await handler(request))
            finally:
                await call.finish_async()
        return attempt.refusal

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return counted(request, handler(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return counted(request, await handler(request))

    def _attempt(self, request: ToolCallRequest) -> "_Attempt":
        # A call gets here past a prompt only if the answer was to approve it or to edit it.
        rules = [prompt.interrupt_on.get(request.tool_call["name"]) for prompt in self._prompts]
        attested = any(rule and ("when" not in rule or rule["when"](request)) for rule in rules)
        resumable = request.runtime.config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER)
        # On a resume the whole task runs again, and with it any other call of the same turn.
        turn = [getattr(message, "tool_calls", ()) for message in messages_of(request.state)[-1:]]
        alone = not self._shares_a_task or [*map(len, turn)] == [1]
        return _Attempt(request, attested, may_interrupt=bool(resumable) and alone)


class _Attempt:
    """One run of a tool call's node. It asks the gate and a person in turn."""

    refusal: ToolMessage

    def __init__(self, request: ToolCallRequest, attested: bool, may_interrupt: bool) -> None:
        self._request, self._attested, self._may_interrupt = request, attested, may_interrupt
        self._run_id = run_of(request.runtime.execution_info, messages_of(request.state))
        self._key = getattr(request.runtime.execution_info, "task_id", ""), request.tool_call["id"]
        self._unread = list(_ASKED.get(self._key) or ())
        self._is_refused = False

    @property
    def checkpointer(self) -> Any:
        return self._request.runtime.config["configurable"][CONFIG_KEY_CHECKPOINTER]

    def checkpoint_to_read(self) -> RunnableConfig | None:
        return paused_checkpoint(self._request) if self._may_interrupt else None

    def recall(self, saved: CheckpointTuple | None) -> None:
        """Load the questions that another process asked, so that their answers are read here."""
        questions = questions_in(saved, self._key[0])
        if len(questions) > len(self._unread):
            _ASKED.put(self._key, questions)
            self._unread = questions.copy()

    def next_call(self) -> FrameworkCall | None:
        while self._unread:
            self._read_answer(interrupt(self._unread.pop(0)))
        if self._is_refused:
            return None
        asked, tool = self._request.tool_call, self._request.tool
        origin = ((tool and tool.metadata) or {}).get("mcp") or {}
        hints = origin.get("tool", {}).get("annotations", {})
        return FrameworkCall(
            asked["name"],
            asked["args"],
            run_id=self._run_id,
            call_id=asked["id"],
            attested=self._attested,
            server=origin.get("server", {}).get("name"),
            annotations={to_camel(name): hint for name, hint in hints.items()},
        )

    def refused(self, refusal: Denied) -> None:
        if isinstance(refusal, ApprovalRequired) and self._may_interrupt:
            asked = self._request.tool_call
            question = {
                "type": QUESTION_TYPE,
                "tool_call_id": asked["id"],
                "name": asked["name"],
                "args": asked["args"],
                "description": refusal.reason,
                "approval_id": refusal.approval_id,
            }
            _ASKED.put(self._key, [*(_ASKED.get(self._key) or ()), question])
            self._unread.append(question)
        else:
            self._refuse(refusal.reason)

    def _read_answer(self, answer: Any) -> None:
        match answer:
            case True | {"type": "approve"}:
                self._attested = True
            case {"message": str(message)}:
                self._refuse(f"A person rejected this call: {message}")
            case _:
                self._refuse("A person rejected this call. Do not repeat it.")

    def _refuse(self, reason: str) -> None:
        asked, self._is_refused = self._request.tool_call, True
        self.refusal = ToolMessage(
            reason, name=asked["name"], tool_call_id=asked["id"], status="error"
        )


@contextmanager
def _running(call: FrameworkCall) -> Iterator[None]:
    try:
        with call.inside():
            yield
    except GraphInterrupt:
        call.set_paused()
        raise
    except GraphBubbleUp:  # The tool steers the graph, which is no failure.
        raise
    except BaseException as error:
        call.set_error(error)
        raise


def _with_result(call: FrameworkCall, reply: Reply) -> Reply:
    if isinstance(reply, ToolMessage):
        if reply.status == "error":
            call.set_error(reply.text)
        else:
            call.set_result(reply.content)
    return reply
