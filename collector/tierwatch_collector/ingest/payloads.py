"""Unwraps a call's result, and prepares arguments that are huge or in another span."""

import json
from typing import Any

from tierwatch.conventions.arguments import parse_json
from tierwatch.redaction.markers import shortening
from tierwatch_collector.receivers.limits import MAX_REDACTED_VALUES


def parse_result(text: str) -> Any:
    """The tool's own result, without the message that a framework put around it."""
    match result := parse_json(text):
        case {"type": "tool", "data": {"content": content}} | {"output": {"content": content}}:
            return content
        case {"type": "text", "text": content} | [{"text": content}]:
            return content
    return result


def without_huge_values(arguments: Any) -> Any:
    """Replaces each list or map that is too large to redact in time with its size."""
    left = MAX_REDACTED_VALUES

    def reduced(value: Any) -> Any:
        nonlocal left
        if not isinstance(value, dict | list):
            return value
        if len(value) > left:
            return shortening(len(value), "items")
        left -= len(value)
        if isinstance(value, list):
            return list(map(reduced, value))
        return {key: reduced(item) for key, item in value.items()}

    return reduced(arguments)


def announced_call(text: str) -> tuple[str, str] | None:
    """The tool and arguments in the input of LangGraph's `tools` node, if it holds one call."""
    match parse_json(text):
        case [{"type": "tool_call", "name": str(tool), "args": dict(arguments)}]:
            return tool, json.dumps(arguments)
    return None
