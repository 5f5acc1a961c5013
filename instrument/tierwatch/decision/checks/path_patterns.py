"""Matches paths, given as lists of names, against patterns that cover all that is under them."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

_ANY_FOLDERS = "**"


def contains(pattern: Sequence[str], path: Sequence[str]) -> bool:
    return _reaches(pattern, path, _matches)


def overlap(pattern: Sequence[str], path: Sequence[str]) -> bool:
    """Whether either holds the other. Both may have wildcards, and some disks ignore context."""
    # Past `**` only the disk can tell a folder that holds a match from any other path.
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
    # How many of the path's names the pattern so far can stand for.
    depths: Sequence[int] = [0]
    for wanted in pattern:
        if wanted == _ANY_FOLDERS:
            depths = range(depths[0], len(path) + 1)
        elif not (depths := [d + 1 for d in depths if d < len(path) and same(wanted, path[d])]):
            return False
    return True
