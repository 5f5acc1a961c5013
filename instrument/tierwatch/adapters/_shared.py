"""What every adapter does with a tool call and with a model's tokens."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Generic, Self, TypeVar

from tierwatch.api.gate import GateAnswer
from tierwatch.classifier import canonical_tool_name
from tierwatch.decision.definitions import definition_digest
from tierwatch.decision.jsonable import to_jsonable
from tierwatch.decision.toolcall import ToolCall
from tierwatch.digests import digest
from tierwatch.errors import Denied
from tierwatch.library.nested_calls import ExplicitCall
from tierwatch.library.runs import record_usage
from tierwatch.library.runtime import current_runtime
from tierwatch.library.scope import current_scope
from tierwatch.log import logger
from tierwatch.vocabulary import Decision, Tier

V = TypeVar("V")

_REMEMBERED = 10_000


class Recent(Generic[V]):
    """A bounded map for values that one callback leaves for a later one, which may never come."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, V] = OrderedDict()
        self._lock = threading.Lock()

    def put(self, key: Hashable, value: V) -> None:
        with self._lock:
            self._values[key] = value
            self._values.move_to_end(key)
            if len(self._values) > _REMEMBERED:
                self._values.popitem(last=False)

    def get(self, key: Hashable) -> V | None:
        return self._values.get(key)

    def take(self, key: Hashable) -> V | None:
        with self._lock:
            return self._values.pop(key, None)


# The approvals of calls that the gate admitted, and whose tools then paused to ask something.
_PAUSED = Recent[str]()


class FrameworkCall(ExplicitCall):
    def __init__(
        self,
        tool: str,
        arguments: Any,
        *,
        run_id: str | None,
        call_id: str | None = None,
        attested: bool = False,
        server: str | None = None,
        definition: Mapping[str, Any] | None = None,
        annotations: Mapping[str, Any] | None = None,
    ) -> None:
        """`definition` is an MCP tool's whole entry in `tools/list`, with its annotations."""
        annotations = annotations or (definition or {}).get("annotations") or {}
        stated = ToolCall(
            canonical_tool_name(tool, server),
            arguments,
            annotations={k: v for k, v in to_jsonable(annotations).items() if v is not None}
            or None,
            run_id=run_or(run_id),
            tool_call_id=call_id or "",
            definition_digest=definition_digest(definition) if definition else "",
            attested=attested,
        )
        super().__init__(stated, approval_timeout=None)

    def begin(self) -> Self:
        return self.begin_undecided() if self._continues() else super().begin()

    async def begin_async(self) -> Self:
        return self.begin_undecided() if self._continues() else await super().begin_async()

    def set_paused(self) -> None:
        """The tool asks a person something, and will be called again under the same approval."""
        self.set_blocked("The tool waits for a person's answer.", Decision.NEEDS_APPROVAL)
        if self.approval_id:
            _PAUSED.put(self._identity(), self.approval_id)

    def _end(self, error: BaseException | str | None) -> Callable[[], None] | None:
        was_open, report = self.is_open, super()._end(error)
        if was_open and self.risk_tier >= Tier.T4:
            _send_now()
        return report

    def _start(self, answer: GateAnswer | None) -> Self:
        try:
            return super()._start(answer)
        except Denied:
            _send_now()
            raise

    def _continues(self) -> bool:
        approval_id = _PAUSED.take(self._identity()) if is_enforcing() else None
        self.stated.approval_id = approval_id or self.stated.approval_id
        return bool(approval_id)

    def _identity(self) -> Hashable:
        call = self.stated
        arguments = digest(to_jsonable(call.arguments))
        return call.run_id, call.tool, call.tool_call_id, call.definition_digest, arguments


def is_enforcing() -> bool:
    return current_runtime().enforcing


def run_or(frameworks_run: str | None) -> str:
    """The id of the enclosing `tierwatch.run`, or else the framework's own id for the run."""
    return current_scope().run_id or str(frameworks_run or "")


def record_hosted_call(
    tool: str, arguments: Any, *, run_id: str | None, call_id: str | None, server: str | None = None
) -> None:
    """A call that the model's provider has made, and that nothing here could have stopped."""
    call = FrameworkCall(tool, arguments, run_id=run_id, call_id=call_id, server=server)
    call.begin_undecided().finish()


def count_tokens(
    model: str | None, input_tokens: int, output_tokens: int, *, run_id: str | None, **more: Any
) -> None:
    """Record token usage. Invalid numbers from a provider are logged, and do not fail the run."""
    try:
        if input_tokens or output_tokens:
            record_usage(model or "", input_tokens, output_tokens, run_id=run_or(run_id), **more)
    except ValueError as error:
        logger().warning("tierwatch could not count a model response: %s", error)


def _send_now() -> None:
    """Export at once. Until our span arrives, an instrumenter's span looks unapproved."""
    current_runtime().tracing.processor.force_flush(0)
