"""Which run a callback of the SDK belongs to."""

import weakref
from typing import Any

from agents import RunContextWrapper, get_current_trace

from tierwatch.adapters._shared import Recent, run_or
from tierwatch.decision.jsonable import to_jsonable
from tierwatch.digests import digest
from tierwatch.library.scope import new_run_id

_UNTRACED = "no-op"


class ByCall:
    """A value for each call. Some models use one call id in every run, so arguments count too."""

    def __init__(self) -> None:
        self._values = Recent[str]()

    def put(self, call_id: str, arguments: Any, value: str) -> None:
        self._values.put((call_id, digest(to_jsonable(arguments))), value)
        self._values.put(call_id, value)

    def get(self, call_id: str | None, arguments: Any) -> str | None:
        """Fall back to the id alone for the SDK's built-in tools, whose input varies in shape."""
        return self._values.get((call_id, digest(to_jsonable(arguments)))) or self._values.get(
            call_id
        )


# With tracing off a run has no id. Its contexts share one `Usage`, and a resume keeps call ids.
_RUN_OF_USAGE: dict[int, str] = {}
RUN_OF_CALL = ByCall()


def run_of(
    context: RunContextWrapper[Any], call_id: str | None = None, arguments: Any = None
) -> str:
    trace = get_current_trace()
    if named := run_or(trace.trace_id if trace and trace.trace_id != _UNTRACED else None):
        return named
    if (key := id(context.usage)) not in _RUN_OF_USAGE:
        _RUN_OF_USAGE[key] = RUN_OF_CALL.get(call_id, arguments) or new_run_id("run")
        weakref.finalize(context.usage, _RUN_OF_USAGE.pop, key, None)
    return _RUN_OF_USAGE[key]
