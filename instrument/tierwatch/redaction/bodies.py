"""Omits the file contents that are inside a patch or a here-document."""

import re
from collections.abc import Callable
from itertools import groupby

Omit = Callable[[str], str]

_PATCH = re.compile(r"\s*+(?:\*\*\* Begin Patch|diff --git |--- [^\n]*+\n\+\+\+ |Index: )")
_HEADER = re.compile(
    r"\*\*\* (?:Begin Patch|End Patch|(?:Add|Update|Delete) File: |Move to: )|diff --git |Index: "
    r"|(?:new|deleted) file mode |(?:old|new) mode |(?:rename|copy) (?:from|to) "
)
_HUNK_LINE = re.compile(r"[-+ @\\]|\r?$|index |\*\*\* |=====")
_PATH = r"""["']?(?!/dev/|/proc/)[\w./~-]++["']?"""
_HEREDOC = re.compile(
    rf"(?:^|&& |; )(?:cat >>? ?(?P<before>{_PATH})|tee (?:-a )?(?P<tee>{_PATH})|cat|apply_patch)"
    rf""" ?<< ?(?P<quote>["']?)(?P<end>\w++)(?P=quote)(?: ?>>? ?(?P<after>{_PATH}))?\n""",
    re.MULTILINE,
)
_MOST_HEREDOCS = 32
# A patch as a JavaScript string. Its line breaks are escaped, unless it is in backticks.
_QUOTED_PATCH = re.compile(
    r"""(?P<quote>["']|(?P<template>`))"""
    r"(?P<patch>\*\*\* Begin Patch(?:\\.|(?!(?P=quote))(?(template)(?!\$\{))[^\\])*+)",
    re.DOTALL,
)


def is_patch(text: str) -> bool:
    return _PATCH.match(text) is not None


def without_hunks(patch: str, omit: Omit, may_run: bool = False) -> str:
    """Keep the lines that name files. With `may_run`, also keep the lines outside any hunk."""
    lines = patch.split("\n")

    def is_header(index: int) -> bool:
        line = lines[index]
        if line.startswith(("--- ", "+++ ")):
            old = index - line.startswith("+")
            return [line[:4] for line in lines[old : old + 2]] == ["--- ", "+++ "]
        return bool(_HEADER.match(line) or (may_run and not _HUNK_LINE.match(line)))

    parts = []
    for header, indexes in groupby(range(len(lines)), is_header):
        part = "\n".join(lines[index] for index in indexes)
        parts.append(part if header or not part.strip() else omit(part))
    return "\n".join(parts)


def without_quoted_hunks(script: str, omit: Omit) -> str:
    """For JavaScript that holds patches, as in `tools.apply_patch("*** Begin Patch\\n...")`."""

    def cleaned(found: re.Match[str]) -> str:
        line_break = "\n" if "\n" in found["patch"] else "\\n"
        patch = without_hunks(found["patch"].replace(line_break, "\n"), omit)
        return found["quote"] + patch.replace("\n", line_break)

    return _QUOTED_PATCH.sub(cleaned, script)


def without_heredocs(command: str, omit: Omit) -> str:
    """Omit a here-document that is only written to a file. One that might run is kept."""
    position = 0
    for _ in range(_MOST_HEREDOCS):
        if not (start := _HEREDOC.search(command, position)):
            break
        end = re.compile(rf"\n{start['end']}$", re.MULTILINE).search(command, start.end() - 1)
        if end is None:
            break
        head, tail = command[: start.end()], command[end.start() :]
        body = command[start.end() : end.start()]
        # Inside quotes or another heredoc, these lines may not be what they seem.
        if re.search(r"""["'`#]|<<""", command[position : start.start()]):
            break
        if body and (start["quote"] or not re.search(r"[$`]", body)):
            path = (start["before"] or start["tee"] or start["after"] or "").strip("\"'")
            if "apply_patch" in start[0] and is_patch(body):
                body = without_hunks(body, omit)
            elif path and path.rpartition("/")[2] not in tail:
                body = omit(body)
        command = head + body + tail if end.start() >= start.end() else command
        position = len(head) + len(body) + len(end[0]) - 1
    return command
