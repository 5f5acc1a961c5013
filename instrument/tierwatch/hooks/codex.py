"""Makes up for what Codex leaves out of its hook's events."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

# Codex joins a tool's namespace to its name, as in `clocksleep`.
_NAMESPACE = (
    r"^(collaboration|multi_agent_v\d|clock|goals|message_user|skills|web(?=run$))(?=[a-z])"
)
# A command's entry is among the last in the transcript, and holds up to a megabyte of output.
_TAIL_BYTES = 4 * 2**20


def with_namespace_apart(tool: str) -> str:
    """`clocksleep` gives `clock.sleep`, as the tool is named from Codex's log."""
    return re.sub(_NAMESPACE, r"\1.", tool)


def command_failure(transcript: str, call_id: str) -> str | None:
    """The event after a command looks the same if it failed. The transcript has its exit code."""
    with suppress(OSError, ValueError, RecursionError), Path(transcript).open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        tail = file.read()
        if (place := tail.rfind(f'"CommandExecution","id":"{call_id}"'.encode())) >= 0:
            line = tail[tail.rfind(b"\n", 0, place) + 1 :].partition(b"\n")[0]
            match json.loads(line):
                case {"payload": {"item": {"exit_code": int(code)}}} if code:
                    return f"Exit code {code}"
    return None
