"""Text that an agent wrote, made safe for a person to read or to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

# Python calls these printable, but they show as nothing: fillers, joiners, variation selectors
# and the empty Braille cell. Text can be smuggled in them.
_INVISIBLE = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    r"\U000e0100-\U000e01ef]"
)
_BLANK_LINES = re.compile(r"\n(?: *+\n){4,}")


def printable(value: object) -> str:
    """One line, with terminal escapes, line breaks and invisible characters spelled out."""
    text = "" if value is None else str(value)
    if not text.isascii():
        text = _INVISIBLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def arguments_text(arguments: Any, indent: int | None = None) -> str:
    """A lone command as it was typed, and anything else as JSON."""
    match arguments:
        case None:
            return ""
        case {"command": str(command), **others} if not others:
            return command
    return json.dumps(arguments, ensure_ascii=False, indent=indent)


def argument_fields(arguments: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Each value under its path, such as `message.to[0]`, so that a long text reads as a text."""
    if arguments and isinstance(arguments, dict):
        for key, item in arguments.items():
            name = key if key.isidentifier() else json.dumps(key, ensure_ascii=False)
            yield from argument_fields(item, f"{path}.{name}" if path else name)
    elif isinstance(arguments, list) and any(map(_needs_own_field, arguments)):
        for index, item in enumerate(arguments):
            yield from argument_fields(item, f"{path}[{index}]")
    elif isinstance(arguments, str) and arguments.strip():
        # A reader could take many blank lines for the end of the text, so they are counted.
        yield path, _BLANK_LINES.sub(_counted, arguments)
    else:
        yield path, json.dumps(arguments, ensure_ascii=False)


def _needs_own_field(item: Any) -> bool:
    return isinstance(item, dict | list) or (isinstance(item, str) and "\n" in item)


def _counted(gap: re.Match[str]) -> str:
    blank = gap[0].count("\n") - 1
    return f"\n[{blank} blank lines]\n"


def place_text(environment: str, repository: str) -> str:
    return ", ".join(filter(None, (environment, repository)))


def command_text(stored: str) -> str:
    """`arguments_text`, for arguments as a call or an alert keeps them."""
    try:
        return arguments_text(json.loads(stored))
    except ValueError:
        return stored


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    file = io.StringIO()
    # Quoted, so that a spreadsheet that splits on semicolons finds no formula inside a cell.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return file.getvalue()


def _cell(value: Any) -> object:
    if isinstance(value, int | float):
        return value
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
