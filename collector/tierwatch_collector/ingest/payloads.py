"""A call's arguments and result, out of the shapes in which instrumenters send them."""

import json
from typing import Any

from tierwatch.conventions.tool_spans import parse_arguments as parse_arguments
from tierwatch.conventions.tool_spans import parse_json as parse_json
from tierwatch.redaction.markers import shortening
from tierwatch_collector.receivers.limits import MAX_REDACTED_VALUES


def json_object(text: str | None) -> dict[str, Any]:
    value = parse_json(text) if text else None
    return value if isinstance(value, dict) else {}


def parse_result(text: str) -> Any:
    """The tool's own result, without the message that a framework put around it."""
    match result := parse_json(text):
        case {"type": "tool", "data": {"content": content}} | {"output": {"content": content}}:
            return content
        case {"type": "text", "text": content} | [{"text": content}]:
            return content
    return result


def thinned(arguments: Any) -> Any:
    """With a mark for each list or map that would take too long to redact, and is never stored."""
    left = MAX_REDACTED_VALUES

    def thin(value: Any) -> Any:
        nonlocal left
        if not isinstance(value, dict | list):
            return value
        if len(value) > left:
            return shortening(len(value), "items")
        left -= len(value)
        if isinstance(value, list):
            return list(map(thin, value))
        return {key: thin(item) for key, item in value.items()}

    return thin(arguments)


def announced_call(text: str) -> tuple[str, str] | None:
    """The tool and arguments in the input of LangGraph's `tools` node, if it holds one call."""
    match parse_json(text):
        case [{"type": "tool_call", "name": str(tool), "args": dict(arguments)}]:
            return tool, json.dumps(arguments)
    return None
