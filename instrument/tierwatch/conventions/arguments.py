"""Parses a call's arguments from the many shapes in which instrumenters write them.

For example, each of these texts gives `{"path": "a.txt"}`:

    {"path": "a.txt"}                            JSON
    {'path': 'a.txt'}                            the repr of a Python dict
    {"args": [], "kwargs": {"path": "a.txt"}}    OpenLLMetry's wrapper
    {"path": "a.txt                              JSON that a length limit cut short
"""

import ast
import json
import re
from typing import Any

from pydantic_core import from_json

# What OpenInference and Strands write when they are told to hide a value.
HIDDEN = ("__REDACTED__", "[REDACTED]")
_MAX_PYTHON_LITERAL = 100_000
_USUAL_LENGTH_LIMITS = frozenset(
    (*(2**power for power in range(8, 21)), 500, 1_000, 2_000, 4_000, 4_095, 5_000, 10_000)
)
# Python's parser, and code that walks its result, fail on much deeper nesting or longer numbers.
_DEEPEST, _MOST_DIGITS = 128, 1_000
_STRING_OR_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]+|[\]}]+', re.DOTALL)
_OBJECT = re.compile(r"<[\w.<>]+ object at 0x[0-9a-fA-F]+>")
_DECODER = json.JSONDecoder(
    parse_constant=str, parse_int=lambda text: int(text) if len(text) <= _MOST_DIGITS else text
)


def parse_json(text: str) -> Any:
    """Returns the JSON value, or the text itself if it is not JSON."""
    bare = _without_deep_values(text).strip(" \t\r\n")
    try:
        value, end = _DECODER.raw_decode(bare)
    except (ValueError, RecursionError):
        return text
    return value if end == len(bare) else text


def json_object(text: str | None) -> dict[str, Any]:
    value = parse_json(text) if text else None
    return value if isinstance(value, dict) else {}


def _without_deep_values(text: str) -> str:
    """Replaces values that are nested too deeply with null, so the others can still be read."""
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
    if text is None or text in HIDDEN:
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
    # A single argument comes without its key, so `true` or `1` may be a shell command.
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
    elif isinstance(start, dict) and next(iter(start), "") == "input_str":
        start = _from_input_text(start["input_str"])
    return start or text, start is not None


def _python_literal(text: str) -> Any:
    if len(text) > _MAX_PYTHON_LITERAL:
        return None
    try:
        return json.loads(json.dumps(ast.literal_eval(text), default=str))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _partial_json(text: str) -> Any:
    """Parses the start of a JSON value. Returns None if the text does not begin like JSON."""
    try:
        return from_json(
            _without_deep_values(text), allow_inf_nan=False, allow_partial="trailing-strings"
        )
    except (ValueError, TypeError):
        return None


def _unwrapped(arguments: dict[str, Any]) -> Any:
    """OpenLLMetry wraps the arguments in its own record of the Python call."""
    match arguments:
        case {"input_str": text, "kwargs": dict()}:
            inputs = arguments.get("inputs")
            return _from_input_text(text) if inputs is None else inputs
        case {"args": [], "kwargs": dict(named)} if len(arguments) == 2:
            return named
        case {"args": [lone], "kwargs": {} as named} if len(arguments) == 2 and not named:
            return lone
        case {"args": list(given), "kwargs": dict(named)} if len(arguments) == 2:
            return _with_positional(given, named) or arguments
    return arguments


def _from_input_text(text: Any) -> Any:
    """LangChain's `input_str` is a lone argument, or the repr of all the arguments."""
    is_repr = isinstance(text, str) and text.startswith("{'")
    return _encoded_object(text)[0] if is_repr else text


def _with_positional(given: list[Any], named: dict[str, Any]) -> dict[str, Any] | None:
    """Positional values have no names. A single text among them is taken for the main input."""
    texts = [value for value in given if isinstance(value, str) and not _OBJECT.fullmatch(value)]
    if len(texts) > 1 or named.keys() & {"input", "positional"}:
        return None
    others = [value for value in given if value not in texts]
    return (
        named | ({"input": texts[0]} if texts else {}) | ({"positional": others} if others else {})
    )
