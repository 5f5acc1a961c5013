"""Matches a path, split into its names, against a pattern that also covers all below it.

Example: `["src", "**", "*.py"]` contains `["src", "app", "main.py"]`. It also overlaps `["src"]`,
because deleting `src` would delete files that match.
"""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

_ANY_FOLDERS = "**"


def contains(pattern: Sequence[str], path: Sequence[str]) -> bool:
    return _reaches(pattern, path, _matches)


def overlap(pattern: Sequence[str], path: Sequence[str]) -> bool:
    """Whether either contains the other. Both may have wildcards, and letter case is ignored."""
    # Only the names before `**` count here: without the disk, deeper folders cannot be known.
    fixed = fixed_depth(pattern)
    holds = len(path) <= len(fixed) and all(map(_may_match, fixed, path))
    return holds or _reaches(pattern, path, _may_match)


def fixed_depth(pattern: Sequence[str]) -> list[str]:
    """The names before any `**`."""
    return list(takewhile(_ANY_FOLDERS.__ne__, pattern))


def _matches(wanted: str, name: str) -> bool:
    return name == wanted or fnmatchcase(name, wanted)


def _may_match(wanted: str, name: str) -> bool:
    wanted, name = wanted.lower(), name.lower()
    return _matches(wanted, name) or fnmatchcase(wanted, name)


def _reaches(pattern: Sequence[str], path: Sequence[str], same: Callable[[str, str], bool]) -> bool:
    # Each depth is a number of the path's names that the pattern can have matched so far.
    depths: Sequence[int] = [0]
    for wanted in pattern:
        if wanted == _ANY_FOLDERS:
            depths = range(depths[0], len(path) + 1)
        elif not (depths := [d + 1 for d in depths if d < len(path) and same(wanted, path[d])]):
            return False
    return True
