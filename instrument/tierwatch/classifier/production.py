"""Tells whether the names in a call point at production."""

import re
from collections.abc import Iterable

from tierwatch.classifier.names import MAX_NAME_CHARS, words_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.policy.globs import Globs

DEFAULT_MARKS = Globs(("prod", "production", "prd", "live"))

_DENIAL = lazy_regex(r"(?:non|pre|not)[-_]?prod(?:uction)?", re.IGNORECASE)


class Production:
    def __init__(self, marks: Globs) -> None:
        self.marks = marks
        # A name can only match a pattern if it holds the pattern's longest literal piece.
        literals = (max(re.split(r"\[.*\]|[*?]", mark), key=len) for mark in marks)
        self._hint = re.compile("|".join(map(re.escape, literals)), re.IGNORECASE)

    def is_named_in(self, places: Iterable[str]) -> bool:
        """Whether a mark matches one of the names, a segment of it, or a whole word in it."""
        for place in places:
            if self._hint.search(place, 0, MAX_NAME_CHARS):
                name = _DENIAL.sub("", place[:MAX_NAME_CHARS])
                if any(map(self.marks.match, [name, *re.split("[/:@=,]", name), *words_of(name)])):
                    return True
        return False
