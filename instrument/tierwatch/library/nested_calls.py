"""Records a call once when an adapter and `@tierwatch.tool` both see it.

Example: an adapter begins a call of `refund`, and the framework then runs the decorated function.
The decorator finds the open call with the same tool and arguments, and claims that call.
"""

import weakref
from typing import Any, Self

from tierwatch.api.gate import GateAnswer
from tierwatch.decision.jsonable import to_jsonable
from tierwatch.decision.toolcall import ToolCall
from tierwatch.library.calls import Call
from tierwatch.library.scope import Inside, current_scope

# These open calls were begun in a callback, so their tools will run in another context.
_DETACHED: weakref.WeakValueDictionary[int, "ExplicitCall"] = weakref.WeakValueDictionary()


class ExplicitCall(Call):
    """A call that one decorated function can claim. A recursive call is recorded separately."""

    def __init__(self, stated: ToolCall, approval_timeout: float | None) -> None:
        super().__init__(stated, approval_timeout)
        self._unclaimed = [True]

    def inside(self, as_current_span: bool = True) -> Inside:
        _DETACHED.pop(id(self), None)
        return super().inside(as_current_span)

    def claim(self, inner: ToolCall) -> bool:
        name, inner_name = self.stated.tool, inner.tool
        same_tool = name == inner_name or (
            name.startswith("mcp.") and name.endswith(f".{inner_name}")
        )
        if not (self.is_open and self._unclaimed and same_tool):
            return False
        arguments = to_jsonable(inner.arguments)
        seen = ToolCall(
            name, arguments, inner.declared_tier, inner.declared_target, self.stated.annotations
        )
        if not (_agree(self.stated.arguments, arguments) and self.take_declaration(seen)):
            return False
        _DETACHED.pop(id(self), None)
        try:
            return self._unclaimed.pop()  # `pop` is atomic, so only one thread can claim the call.
        except IndexError:
            return False

    def _start(self, answer: GateAnswer | None) -> Self:
        super()._start(answer)
        _DETACHED[id(self)] = self
        return self


def is_already_recorded(inner: ToolCall) -> bool:
    scope = current_scope()
    if isinstance(scope.call, ExplicitCall) and scope.call.claim(inner):
        return True
    if not _DETACHED:
        return False
    candidates = filter(None, (reference() for reference in _DETACHED.valuerefs()))
    return any(
        scope.run_id in ("", outer.stated.run_id) and outer.claim(inner) for outer in candidates
    )


def _agree(stated: Any, received: Any) -> bool:
    """Whether the arguments are equal, apart from defaults and types that a framework changes."""
    if isinstance(stated, dict) and isinstance(received, dict):
        return all(_agree(stated[key], received[key]) for key in stated.keys() & received.keys())
    if isinstance(stated, list) and isinstance(received, list):
        return len(stated) == len(received) and all(map(_agree, stated, received))
    if isinstance(received, dict) and not isinstance(stated, dict | list):
        return stated is None or stated in received.values()
    return bool(stated == received) or str(stated) == str(received)
