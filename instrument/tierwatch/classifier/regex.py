"""Regular expressions that are compiled when they are first used.

A hook is a new process for each call, and one call needs few of the classifier's expressions.
"""

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        # Python only comes here for a missing attribute, so each method is fetched once.
        value = getattr(re.compile(*self._source), name)
        setattr(self, name, value)
        return value


def lazy_regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Use it through its methods, as in `pattern.sub(…)`. The functions of `re` do not take it."""
    return cast(re.Pattern[str], _LazyPattern(pattern, flags))
