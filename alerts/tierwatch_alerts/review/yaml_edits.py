"""Small edits to YAML text that keep every other byte, including comments.

The parser is used only to find positions. For example, `set_scalar(text, ("rules", 0, "tier"),
"T4")` turns `- {tool: x, tier: T3}  # why` into `- {tool: x, tier: T4}  # why`.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from tierwatch.policy.document import Location


class CannotEdit(Exception):
    pass


def set_scalar(text: str, location: Location, value: str) -> str:
    node = _find(text, location)
    quote = getattr(node, "style", None) or ""
    return text[: node.start_mark.index] + quote + value + quote + text[node.end_mark.index :]


def insert_item(text: str, key: str, index: int, item: dict[str, str], comment: str) -> str:
    """Inserts an item into the list under a top-level key, and creates the list if needed."""
    root = yaml.compose(text, yaml.BaseLoader)
    line = f"- {_flow(item)}  # {comment}"
    pair = next((pair for pair in _pairs(root) if pair[0].value == key), None)
    if pair is None:
        if getattr(root, "flow_style", False):
            return _first_in_flow(text, root, f"{json.dumps(key)}: [{json.dumps(item)}]")
        return _after_line(text, len(text.rstrip()), f"{key}:", f"  {line}")
    heading, items = pair
    if not isinstance(items, yaml.SequenceNode):
        text = text[: items.start_mark.index] + text[items.end_mark.index :]
        return _after_line(text, heading.end_mark.index, f"  {line}")
    if items.flow_style:
        if index == 0:
            return _first_in_flow(text, items, json.dumps(item))
        end = items.value[index - 1].end_mark.index
        return f"{text[:end]}, {json.dumps(item)}{text[end:]}"
    previous = _end(items.value[index - 1]) if index else heading.end_mark.index
    return _after_line(text, previous, " " * items.start_mark.column + line)


def insert_pair(
    text: str, location: Location, key: str, value: dict[str, str], comment: str
) -> str:
    mapping = _find(text, location)
    if getattr(mapping, "flow_style", False):
        return _first_in_flow(text, mapping, f"{json.dumps(key)}: {json.dumps(value)}")
    indent = " " * mapping.value[0][0].start_mark.column
    return _after_line(text, _end(mapping), f"{indent}{_scalar(key)}: {_flow(value)}  # {comment}")


def _find(text: str, location: Location) -> Any:
    node = yaml.compose(text, yaml.BaseLoader)
    for step in location:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
        elif (node := next((v for k, v in _pairs(node) if k.value == step), None)) is None:
            raise CannotEdit(f"`{step}` is not written out where it applies")
    return node


def _pairs(node: Any) -> Iterator[tuple[Any, Any]]:
    return iter(node.value if isinstance(node, yaml.MappingNode) else ())


def _end(node: Any) -> int:
    """Where a node's last value ends. A block's `end_mark` is after the comments that follow it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return int(node.end_mark.index) - 1
    return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])


def _after_line(text: str, index: int, *lines: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    if "\n" not in text[index:] and text:
        text += newline
    start = text.find("\n", index) + 1
    return text[:start] + "".join(line + newline for line in lines) + text[start:]


def _first_in_flow(text: str, node: Any, addition: str) -> str:
    inside = node.start_mark.index + 1
    return text[:inside] + addition + (", " if node.value else "") + text[inside:]


def _flow(mapping: dict[str, str]) -> str:
    return "{" + ", ".join(f"{key}: {_scalar(value)}" for key, value in mapping.items()) + "}"


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z][\w.-]*", text, re.ASCII) and text.lower() != "null"
    return text if plain else json.dumps(text, ensure_ascii=False)
