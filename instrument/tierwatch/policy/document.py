"""Reads YAML or JSON into plain values, and remembers the line of each.

Scalars stay text until a model says what they are, so `no` can be a name and `1e3` a number.
"""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

Location = tuple[str | int, ...]

_LARGEST_FILE = 4 * 1024 * 1024
_DEEPEST = 32
_MOST_VALUES = 200_000
# These characters come from pasted text. They make a name that looks right but matches nothing.
_LOOKALIKES = re.compile("[\\u00a0\\u200b\\u2060\\u202f]|^[\\u2018\\u201c\\u3000]|\\u3000$")
_HAS_LOOKALIKE = "has a special space or a curly quote: type it again"
_NULLS = ("~", "null", "Null", "NULL")


class Problem(NamedTuple):
    file: Path
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"


class PolicyError(ValueError):
    """Everything that is wrong with a file, one problem a line."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(problems)
        self.problems = sorted(set(problems), key=lambda each: (each.file, each.line or 0, each))

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Unquoted(str):
    """A scalar without quotes, which might be meant as a number or a boolean."""


@dataclass
class Document:
    path: Path
    value: Any = None
    places: dict[Location, tuple[Path, int]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def report(self, location: Location, message: str) -> None:
        while location and location not in self.places:
            location = location[:-1]
        file, line = self.places.get(location, (self.path, None))
        self.problems.append(Problem(file, line, message))

    def adopt_places(self, other: "Document", prefix: Location) -> None:
        self.places |= {(*prefix, *location): place for location, place in other.places.items()}


def read_document(path: Path) -> Document:
    """Raises PolicyError if the file cannot be parsed. Smaller faults are listed in `problems`."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        root = _compose(content)
        document = Document(path)
        if root is not None:
            document.places[()] = path, _line(root)
            document.value = _Builder(document).build(root, ())
    except OSError as error:
        raise PolicyError([Problem(path, None, f"cannot be read: {error.strerror}")]) from None
    except yaml.MarkedYAMLError as error:
        raise PolicyError([_syntax_problem(path, content, error)]) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        message = f"not text in UTF-8 ({error.reason}): save the file as UTF-8"
        raise PolicyError([Problem(path, line, message)]) from None
    except ValueError as error:
        raise PolicyError([Problem(path, None, str(error))]) from None
    return document


def _compose(content: bytes) -> yaml.Node | None:
    if len(content) > _LARGEST_FILE:
        raise ValueError("the file is larger than 4 MiB")
    depth = 0
    for event in yaml.parse(content, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise ValueError(f"values are nested more than {_DEEPEST} deep")
    roots = [root for root in yaml.compose_all(content, yaml.CBaseLoader) if not _is_blank(root)]
    if len(roots) > 1:
        raise ValueError(f"a second document starts at line {_line(roots[1])}: remove the `---`")
    return roots[0] if roots else None


def _syntax_problem(path: Path, content: bytes, error: yaml.MarkedYAMLError) -> Problem:
    line = error.problem_mark.line if error.problem_mark else 0
    kind = "JSON" if path.suffix == ".json" else "YAML"
    message = " ".join(filter(None, (f"not valid {kind}:", error.problem, error.context)))
    nearby = b"".join(content.splitlines()[max(line - 1, 0) : line + 1])
    if b"\t" in nearby:
        message += ". Indent with spaces, not tabs"
    elif _LOOKALIKES.search(nearby.decode(errors="replace")):
        message += f". This line or the one before {_HAS_LOOKALIKE}"
    elif b"```" in nearby:
        message += ". Remove the ``` lines"
    elif "alias" in message:
        message += ". Put quotes around a pattern that starts with *"
    return Problem(path, line + 1, message)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _text(node: yaml.Node) -> str:
    """Normalize unquoted text. macOS may save é as e plus an accent, which matches no name."""
    text: str = node.value
    return text if getattr(node, "style", None) else unicodedata.normalize("NFC", text)


def _is_blank(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.value and not node.style


class _Builder:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._values = 0

    def build(self, node: yaml.Node, location: Location, depth: int = 0) -> Any:
        self._values += 1
        if self._values > _MOST_VALUES or depth > _DEEPEST:
            raise ValueError(f"more than {_MOST_VALUES:,} values, or an alias that holds itself")
        if node.tag and not node.tag.startswith("tag:yaml.org,2002:"):
            self._report(node, f"{node.tag} is read as a YAML tag: put quotes around the value")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            items = []
            for index, item in enumerate(node.value):
                self._document.places[*location, index] = self._document.path, _line(item)
                items.append(self.build(item, (*location, index), depth + 1))
            return items
        if getattr(node, "style", None):
            return node.value
        self._refuse_lookalikes(node)
        return None if node.value in _NULLS else Unquoted(_text(node))

    def _mapping(self, node: yaml.MappingNode, location: Location, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key_node, value in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                self._report(key_node, "a key must be text: put quotes around a value with { or [")
            elif (key := _text(key_node)) in lines:
                self._report(key_node, f"`{key}` is given twice, first on line {lines[key]}")
            elif key == "<<" and not key_node.style:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(source, yaml.MappingNode):
                        merged = self.build(source, location, depth) | merged
                    else:
                        self._report(key_node, "`<<` takes an alias of a mapping")
            else:
                self._refuse_lookalikes(key_node)
                lines[key] = _line(key_node)
                self._document.places[*location, key] = self._document.path, lines[key]
                own[key] = self.build(value, (*location, key), depth)
        return merged | own

    def _refuse_lookalikes(self, node: yaml.Node) -> None:
        if _LOOKALIKES.search(node.value):
            self._report(node, f"{node.value[:80]!r} {_HAS_LOOKALIKE}")

    def _report(self, node: yaml.Node, message: str) -> None:
        self._document.problems.append(Problem(self._document.path, _line(node), message))
