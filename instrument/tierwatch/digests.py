"""Canonical JSON and its digests. Equal values always give the same text and digest."""

import hashlib
import json
from typing import Any

_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False)
# Arguments in which a coding agent explains a command to its user. Nothing runs or sends them, and
# a model rewords them when it retries.
_REMARKS = dict.fromkeys(
    ("bash", "powershell", "monitor", "shell", "shell_command", "exec_command"),
    ("description", "justification"),
)


def canonical_json(value: Any) -> str:
    return _ENCODER.encode(value)


def text_digest(text: str) -> str:
    """128 bits of SHA-256, in hex."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def digest(value: Any) -> str:
    return text_digest(canonical_json(value))


def value_digest(value: Any) -> str:
    """A digest that is equal for numbers that JSON spells differently, such as `25` and `25.0`."""
    text = canonical_json(value)
    may_have_whole_floats = ".0" in text or "e+" in text
    return digest(_with_integers(value)) if may_have_whole_floats else text_digest(text)


def arguments_digest(tool: str, arguments: Any) -> str:
    """A digest of a call's arguments, leaving out those that only explain the call."""
    if isinstance(arguments, dict) and (remarks := _REMARKS.get(tool.lower())):
        arguments = {key: value for key, value in arguments.items() if key not in remarks}
    return value_digest(arguments)


def _with_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_integers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
