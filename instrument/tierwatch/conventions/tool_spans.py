"""How to know a tool call in another instrumenter's span, and to read its arguments.

The collector and the tagging span processor share this. In each list, the first key present wins.
"""

import ast
import json
import re
from typing import Any

from pydantic_core import from_json

from tierwatch.conventions import attributes as ours

# A span is a tool call if it has one of these keys with this value, or a key from `TOOL_ONLY`.
TOOL_MARKERS = {
    ours.OPERATION: "execute_tool",
    "mcp.method.name": "tools/call",
    "openinference.span.kind": "TOOL",
    "traceloop.span.kind": "tool",
    "langsmith.span.kind": "tool",
}
TOOL_ONLY = (ours.TOOL_NAME, "ai.toolCall.name")
TOOL_NAME = (*TOOL_ONLY, ours.GEN_AI_TOOL_NAME, "tool.name", "traceloop.entity.name")
ARGUMENTS = (
    ours.ARGUMENTS,
    "ai.toolCall.args",
    "tool_arguments",
    "input.value",
    "gen_ai.prompt",
    "traceloop.entity.input",
)
# Strands puts a call's arguments in an event.
ARGUMENTS_EVENT, ARGUMENTS_EVENT_KEY = "gen_ai.tool.message", "content"
# What OpenInference writes when it is told to hide a value.
HIDDEN = "__REDACTED__"
SESSION = (
    "gen_ai.conversation.id",
    "session.id",
    "langsmith.metadata.thread_id",
    "mcp.session.id",
)

_MAX_PYTHON_LITERAL = 100_000
_USUAL_LENGTH_LIMITS = frozenset(
    (*(2**power for power in range(8, 21)), 500, 1_000, 2_000, 4_000, 4_095, 5_000, 10_000)
)
# Python's parser, and whatever walks its result, gives up on text far deeper or numbers longer.
_DEEPEST, _MOST_DIGITS = 128, 1_000
_STRING_OR_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]+|[\]}]+', re.DOTALL)
_DECODER = json.JSONDecoder(
    parse_constant=str, parse_int=lambda text: int(text) if len(text) <= _MOST_DIGITS else text
)


def parse_json(text: str) -> Any:
    """The value, or the text itself where it is not JSON."""
    bare = _without_depths(text).strip(" \t\r\n")
    try:
        value, end = _DECODER.raw_decode(bare)
    except (ValueError, RecursionError):
        return text
    return value if end == len(bare) else text


def _without_depths(text: str) -> str:
    """Puts null for what lies too deep, so that padding cannot hide the arguments beside it."""
    if len(text) <= _DEEPEST or text.count("[") + text.count("{") <= _DEEPEST:
        return text
    kept, resume, depth = list[str](), 0, 0
    for token in _STRING_OR_BRACKETS.finditer(text):
        start, end = token.span()
        if text[start] in "[{":
            if depth <= _DEEPEST < depth + end - start:
                kept += text[resume : start + _DEEPEST - depth], "null"
                resume = len(text)
            depth += end - start
        elif text[start] in "]}":
            if depth - (end - start) <= _DEEPEST < depth:
                resume = start + depth - _DEEPEST
            depth -= end - start
    return "".join(kept) + text[resume:]


def parse_arguments(text: str | None) -> tuple[Any, bool]:
    """The arguments (None if they were not captured), and whether their end was cut off."""
    if text is None or text == HIDDEN:
        return None, False
    value = parse_json(text)
    if isinstance(value, dict):
        return _unwrapped(value) if "kwargs" in value else value, False
    if isinstance(value, str) and value.startswith("{"):
        return _encoded_object(value)
    if value is text:
        if text.startswith(('"{', '["', "[{")) and (start := _partial_json(text)) is not None:
            return parse_arguments(start)[0] if isinstance(start, str) else start, True
        # Bare text has no closing bracket to miss. Only its length shows that it may be cut.
        return text, len(text) in _USUAL_LENGTH_LIMITS
    # A lone argument comes bare, so `true` or `1` may well be a command.
    return (value if value is None or isinstance(value, str | list) else text), False


def _encoded_object(text: str) -> tuple[Any, bool]:
    """JSON that was encoded twice, a Python repr, or either one cut short by a length limit."""
    if isinstance(value := parse_json(text), dict):
        return value, False
    if text.startswith("{'"):
        for ending in ("", "'}", '"}', "}", "'}}", "']}"):
            if (value := _python_literal(text + ending)) is not None:
                return value, bool(ending)
        return text, True
    start = _partial_json(text)
    if isinstance(start, dict) and "kwargs" in start:
        start = _unwrapped(start)
    return start or text, start is not None


def _python_literal(text: str) -> Any:
    if len(text) > _MAX_PYTHON_LITERAL:
        return None
    try:
        return json.loads(json.dumps(ast.literal_eval(text), default=str))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _partial_json(text: str) -> Any:
    """As much as is there of a JSON value, or None if the text does not begin like one."""
    try:
        return from_json(
            _without_depths(text), allow_inf_nan=False, allow_partial="trailing-strings"
        )
    except (ValueError, TypeError):
        return None


def _unwrapped(arguments: dict[str, Any]) -> Any:
    """OpenLLMetry wraps the arguments in its own record of the Python call."""
    match arguments:
        case {"input_str": text, "kwargs": dict()}:
            return arguments.get("inputs") or text
        case {"args": [], "kwargs": dict(named)} if len(arguments) == 2:
            return named
        case {"args": [lone], "kwargs": {} as named} if len(arguments) == 2 and not named:
            return lone
    return arguments
