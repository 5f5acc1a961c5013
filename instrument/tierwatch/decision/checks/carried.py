"""Digests of the values that a sequence carries from one call to a later one."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from tierwatch.digests import value_digest

if TYPE_CHECKING:
    from tierwatch.policy.model import Policy

ABSENT: Any = object()


def carried_paths(tool: str, policy: Policy) -> list[str]:
    """The `arguments.…` and `result.…` paths of `tool` that some sequence compares."""
    paths = []
    for sequence in policy.sequences:
        if sequence.tool.match(tool):
            paths += [f"arguments.{name}" for name in sequence.carry]
        if sequence.after.match(tool):
            paths += sequence.carry.values()
    return paths


def carried_values(paths: list[str], arguments: Any, result: Any = ABSENT) -> dict[str, str]:
    """Return a digest for each path. The digest is empty if the call has no value there."""
    call = {"arguments": arguments, "result": result}
    values = ((path, value_at(call, path)) for path in paths)
    return {path: "" if value is ABSENT else value_digest(value) for path, value in values}


def value_at(value: Any, path: str) -> Any:
    """Follow a dotted path through JSON. Tools often return JSON as text, so read that too."""
    for step in path.split("."):
        value = parsed_json(value)
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return ABSENT
    return value


def parsed_json(value: Any) -> Any:
    """The object or list that a text holds as JSON. Any other value stays as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value
