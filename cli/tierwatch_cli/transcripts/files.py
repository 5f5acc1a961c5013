"""Finds transcripts, and parses their lines."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from tierwatch.hooks.hosts import CLAUDE_CODE, CODEX
from tierwatch_cli.transcripts import claude_code, codex

# Titles, summaries and snapshots may stand before the first message.
_LINES_BEFORE_MESSAGE = 200
_RECORD_START = re.compile(rb'\{"(?:parentUuid|timestamp)":')


def usual_folders() -> list[Path]:
    claude_home, codex_home = (host.settings_folder(None) for host in (CLAUDE_CODE, CODEX))
    return [claude_home / "projects", codex_home / "sessions", codex_home / "archived_sessions"]


def files_in(paths: Iterable[Path], problems: list[OSError]) -> Iterator[Path]:
    """Each given file, and the JSON lines files in each given folder, at any depth."""
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        for folder, _, names in os.walk(path, onerror=problems.append):
            problems += (
                OSError(0, "it is compressed, so unpack it first", str(Path(folder, name)))
                for name in names
                if re.search(r"(?i)\.jsonl\.(?:zst|gz|xz|bz2|zip)$", name)
            )
            files = (Path(folder, name) for name in names if name.lower().endswith(".jsonl"))
            # Reading a named pipe would wait for ever.
            yield from filter(os.path.isfile, files)


def is_transcript(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        records = filter(None, map(parse_line, islice(file, _LINES_BEFORE_MESSAGE)))
        # A file of calls may have any other fields, but it has a name for the tool.
        return any(codex.wrote(r) or (claude_code.wrote(r) and "tool" not in r) for r in records)


def parse_line(line: bytes) -> dict[str, Any] | None:
    """The line's record, or None if the line is torn."""
    try:
        record = from_json(line, cache_strings="keys")
    except ValueError:
        # The quick parser refuses a byte order mark, and half of a surrogate pair.
        try:
            record = json.loads(line.decode("utf-8-sig", errors="replace"))
        except (ValueError, RecursionError):
            return None
    return record if isinstance(record, dict) else None


def record_after_tear(line: bytes) -> dict[str, Any] | None:
    """A host that died in the middle of a line starts its next record on that same line."""
    starts = islice(_RECORD_START.finditer(line, 1), 3)
    return next(filter(None, (parse_line(line[start.start() :]) for start in starts)), None)
