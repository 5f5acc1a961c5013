"""The names by which a file may call each fact about a call."""

import re
from functools import lru_cache

from tierwatch.conventions import attributes

_OTHER_NAMES = {
    "tool": (attributes.TOOL_NAME, attributes.GEN_AI_TOOL_NAME),
    "server": ("server_id", "mcp_server"),
    "arguments": ("args", "input", "tool_input", "parameters", attributes.ARGUMENTS),
    "command": (),
    "annotations": (),
    "result": ("output", "tool_response", attributes.RESULT),
    "time": ("timestamp", "datetime", "start_time", "started_at", "created_at", "ts"),
    "date": (),
    "duration_ms": (),
    "agent": ("agent_name", attributes.AGENT),
    "run": ("run_id", attributes.AGENT_RUN_ID, "session_id", "conversation_id"),
    "user": (attributes.USER,),
    "environment": ("env",),
    "outcome": ("status",),
    "errored": ("is_error", "failed"),
    "success": (),
    "error": ("error_message",),
    "approval_id": (),
    "risk_tier": ("tier",),
    "target": (),
    "repository": (attributes.REPOSITORY,),
    "workspace": ("project_dir", attributes.WORKSPACE),
    "cwd": ("working_directory",),
    "call_id": ("tool_call_id", "tool_use_id", attributes.TOOL_CALL_ID),
    "trace_id": (),
    "span_id": (),
    "calls": ("items",),
}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_FIELDS = {
    _letters(name): field for field, others in _OTHER_NAMES.items() for name in (field, *others)
}


@lru_cache(maxsize=1024)
def field_named(name: str) -> str | None:
    """`Tool Name`, `toolName` and `tool_name` are one name."""
    return _FIELDS.get(_letters(name))
