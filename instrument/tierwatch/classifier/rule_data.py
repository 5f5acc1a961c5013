"""Loads the shipped rules in `data/`, and matches their patterns.

A data file is TOML with one table for each group of names. Only the table that a call needs is
parsed, which keeps the start of a hook process short however much the data grows.
"""

import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from tierwatch.classifier.effects import EFFECTS, T3

DATA = Path(__file__).with_name("data")
_HEADER = re.compile(r'\n\["?([^"\]\n]+)"?\](?=\n)')

T = TypeVar("T")


class RuleTables(Generic[T]):
    """Tables by name. A header lists every name that shares the table."""

    def __init__(self, files: str, build: Callable[[str, dict[str, Any]], T]) -> None:
        self._sources: dict[str, tuple[str, str]] = {}
        for path in sorted(DATA.glob(files)):
            _, *pieces = _HEADER.split(path.read_text("utf-8"))
            for header, body in zip(pieces[::2], pieces[1::2], strict=True):
                names = header.split()
                self._sources.update(dict.fromkeys(names, (names[0], body)))
        self.names = self._sources.keys()
        self._load = cache(lambda name, body: build(name, tomllib.loads(body)))
        self._loaded: dict[str, T] = {}

    def get(self, name: str) -> T | None:
        if name not in self._loaded and name in self._sources:
            self._loaded[name] = self._load(*self._sources[name])
        return self._loaded.get(name)


@cache
def word_lists(file: str) -> dict[str, Any]:
    return tomllib.loads((DATA / file).read_text("utf-8"))


@cache
def word_set(file: str, name: str) -> frozenset[str]:
    return frozenset(word_lists(file)["lists"][name].split())


class Choices:
    """Words to match. A `*` in one stands for any text."""

    def __init__(self, choices: Iterable[str]) -> None:
        choices = set(choices)
        self.exact = frozenset(choice for choice in choices if "*" not in choice)
        self._globs = tuple(c for c in choices if "*" in c[1:-1])
        loose = choices.difference(self.exact, self._globs)
        self._starts = tuple(c[:-1] for c in loose if c[0] != "*")
        self._ends = tuple(c[1:] for c in loose if c[-1] != "*")
        self._within = tuple(c[1:-1] for c in loose if c[0] == c[-1] == "*")
        self.loose = bool(loose or self._globs)

    def __contains__(self, word: str) -> bool:
        if word in self.exact or not self.loose:
            return word in self.exact
        if self._globs and any(fnmatchcase(word, glob) for glob in self._globs):
            return True
        is_affixed = word.startswith(self._starts) or word.endswith(self._ends)
        return is_affixed or any(map(word.__contains__, self._within))

    def has_any(self, words: Collection[str]) -> bool:
        if self.loose:
            return any(map(self.__contains__, words))
        return not self.exact.isdisjoint(words)


class Pattern(NamedTuple):
    """Operands in order, where None skips any number of them, and flags in any order."""

    kind: str
    operands: tuple[Choices | None, ...]
    flags: tuple[Choices, ...]
    rank: tuple[int, int, str]
    # How many of the last operands may be anything, and so are values and not subcommands.
    free: int = 0

    def consumed(self, operands: Sequence[str], flags: Collection[str]) -> int | None:
        """How many operands the pattern covers, or None if it does not match."""
        at, skipping = 0, False
        for choices in self.operands:
            if choices is None:
                skipping = True
                continue
            while skipping and at < len(operands) and operands[at] not in choices:
                at += 1
            if at == len(operands) or operands[at] not in choices:
                return None
            at, skipping = at + 1, False
        for choices in self.flags:
            if not choices.has_any(flags):
                return None
        return at


NO_MATCH = Pattern("", (), (), (0, 0, ""))


class Patterns:
    """Patterns by kind. With `read = "stash list"` and `stage = "stash"`, `stash list` is a read.

    The pattern with the most words wins, then the one with the most `*`, then the riskiest.
    """

    def __init__(self, table: Mapping[str, str]) -> None:
        patterns = [
            _pattern(kind, terms)
            for kind, text in table.items()
            for terms in map(str.split, re.split(", |\n", text))
            if terms
        ]
        self.kinds = table.keys()
        self._general: list[Pattern] = []
        self._by_first: dict[str, list[Pattern]] = {}
        for pattern in sorted(patterns, key=lambda pattern: pattern.rank, reverse=True):
            first = pattern.operands[0] if pattern.operands else None
            if first is None or first.loose:
                for bucket in (self._general, *self._by_first.values()):
                    bucket.append(pattern)
            else:
                for word in first.exact:
                    self._by_first.setdefault(word, self._general.copy()).append(pattern)

    def kind(self, *operands: str) -> str:
        return self.match(operands)[0].kind

    def match(self, operands: Sequence[str], flags: Collection[str] = ()) -> tuple[Pattern, int]:
        """The winning pattern, and how many operands it covers. With none, its kind is ""."""
        for pattern in self._by_first.get(operands[0] if operands else "", self._general):
            if (consumed := pattern.consumed(operands, flags)) is not None:
                return pattern, consumed
        return NO_MATCH, 0


def _pattern(kind: str, terms: list[str]) -> Pattern:
    operands = [None if t == "..." else Choices(t.split("|")) for t in terms if t[0] != "-"]
    flags = [Choices(term.split("|")) for term in terms if term[0] == "-"]
    weight = sum(term not in ("*", "...") for term in terms)
    tier = EFFECTS[kind].tier if kind in EFFECTS else T3
    free = len(list(takewhile("*".__eq__, (term for term in reversed(terms) if term[0] != "-"))))
    return Pattern(kind, tuple(operands), tuple(flags), (weight, terms.count("*"), tier), free)
