"""The text of an error, without the secrets that it repeats from a call's arguments."""

from collections import deque

from tierwatch.decision.assessor import Assessor
from tierwatch.decision.jsonable import error_text
from tierwatch.decision.toolcall import ToolCall

# An exception passes through the outer calls and the run, and each of them records its text.
_recent_failures: deque[ToolCall] = deque(maxlen=32)
_MOST_QUOTED = 4


def error_message(
    error: BaseException | str, assessor: Assessor, trace_id: int, call: ToolCall | None = None
) -> str:
    """Redact the error's text. `call` is the call that failed, or None if a run failed."""
    if call is not None:
        _recent_failures.append(call)
    text = error_text(error)
    of_trace = [each for each in _recent_failures.copy() if each.trace_id == trace_id]
    return assessor.safe_error(text, of_trace[-_MOST_QUOTED:])
