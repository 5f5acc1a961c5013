"""Printing. Much of what is printed was written by an agent, so it always stays plain text."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from tierwatch.plain_text import printable

if TYPE_CHECKING:
    from pydantic import BaseModel

TIER_STYLES = {"T3": "yellow", "T4": "bold red", "T5": "bold reverse red"}


def print_line(text: object = "") -> None:
    print(printable(text))


def print_error(message: str) -> None:
    for line in message.split("\n"):
        print(f"tierwatch: {printable(line)}", file=sys.stderr)


def print_json(value: Any) -> None:
    """Print the value as one line of ASCII JSON."""
    print(json.dumps(value, default=str))


def print_model(item: "BaseModel") -> None:
    print_json(item.model_dump(mode="json"))


def print_fields(fields: Mapping[str, object]) -> None:
    """One thing's details, a line each. Empty ones are left out."""
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        if value not in (None, ""):
            print_line(f"{name:{width}}  {value}")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Folds long cells on a terminal. In a pipe, each row is one whole line."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    lines = [[printable(cell) for cell in row] for row in (headings, *rows)]
    if not sys.stdout.isatty():
        widths = [min(max(map(cell_len, column)), 60) for column in zip(*lines, strict=True)]
        for line in lines:
            cells = zip(line, widths, strict=True)
            print(
                "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip()
            )
        return
    columns = (Column(Text(heading), overflow="fold") for heading in lines[0])
    table = Table(*columns, box=None, pad_edge=False)
    for line in lines[1:]:
        table.add_row(*(Text(cell, TIER_STYLES.get(cell, "")) for cell in line))
    Console().print(table)


def stamp(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z" if time else ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
