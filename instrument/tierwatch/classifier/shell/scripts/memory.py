"""Remembers what a script was found to do, since an agent runs the same few scripts all day.

An entry is found by the script's text, and is used only if each script that it runs is unchanged
too. So remembering never changes an answer.
"""

from collections.abc import Hashable
from dataclasses import fields
from operator import attrgetter
from typing import NamedTuple

from tierwatch.classifier.findings import Findings, Part
from tierwatch.classifier.script_texts import Script, ScriptName

_MOST_REMEMBERED = 128
_values_of = attrgetter(*(field.name for field in fields(Part)))


class Judged(NamedTuple):
    """What one script does, and the state in which it left its `ScriptFollower`."""

    found: Findings
    # The other scripts that it runs, with their texts at the time.
    asked: list[tuple[ScriptName, Script | None]]
    is_whole: bool
    versions: list[str]
    written: set[str]
    removed: list[tuple[list[Part], list[str]]]
    steps_left: int

    def add_to(self, found: Findings) -> None:
        own = self.found
        found.parts += copied(own.parts)
        found.operations |= own.operations
        found.hosts |= own.hosts
        found.reads |= own.reads
        found.writes |= own.writes
        found.viewed += own.viewed


_remembered: dict[Hashable, Judged] = {}


def recall(found: Findings, key: Hashable) -> Judged | None:
    known, texts = _remembered.get((key, *_surroundings(found))), found.scripts
    if known and texts is not None and all(texts.get(name) == was for name, was in known.asked):
        return known
    return None


def remember(found: Findings, key: Hashable, judged: Judged) -> None:
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    judged.found.scripts = None
    _remembered[key, *_surroundings(found)] = judged


def blank_copy(found: Findings, parts: list[Part]) -> Findings:
    """Findings in the same surroundings, with nothing in them but `parts`."""
    blank = Findings(found.production, found.environment, found.workspace)
    blank.workspace_is_assumed, blank.depth = found.workspace_is_assumed, found.depth
    blank.scripts, blank.parts = found.scripts, copied(parts)
    return blank


def copied(parts: list[Part]) -> list[Part]:
    """A policy's rules change parts in place."""
    return [Part(*_values_of(part)) for part in parts]


def _surroundings(found: Findings) -> tuple[Hashable, ...]:
    place = found.workspace, found.workspace_is_assumed
    return found.production, found.environment, place, found.depth
