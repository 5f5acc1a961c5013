"""The patterns that a policy may hold: lists of shell-style globs, and RE2 expressions."""

import fnmatch
import re
from functools import cached_property


class Globs(tuple[str, ...]):
    @property
    def spellings(self) -> tuple[str, ...]:
        """Every pattern that is tried."""
        return self

    def match(self, text: str) -> bool:
        """Whether any pattern matches all of `text`, in any letter case."""
        if self._names is not None and text.isascii():
            return text.lower() in self._names
        return self._regex.match(text) is not None

    @cached_property
    def _names(self) -> frozenset[str] | None:
        """The patterns as a set, if none has a wildcard. The hook then compiles no regex."""
        patterns = "".join(self.spellings)
        is_plain = patterns.isascii() and set("*?[").isdisjoint(patterns)
        return frozenset(map(str.lower, self.spellings)) if is_plain else None

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        patterns = map(fnmatch.translate, self.spellings)
        return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


class ToolGlobs(Globs):
    """Patterns for tools. Codex spells `my-db` as `my_db`, so a `-` matches that too."""

    @property
    def spellings(self) -> tuple[str, ...]:
        respelled = (re.sub(r"(\[.+?\])|-", lambda found: found[1] or "_", each) for each in self)
        return tuple(dict.fromkeys((*self, *respelled)))


def compile_re2(pattern: str) -> re.Pattern[str]:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        regex: re.Pattern[str] = re2.compile(pattern, options)
    except re2.error as error:
        problem = error.args[0].decode(errors="replace")
        raise ValueError(f"not a regular expression in RE2's syntax: {problem}") from None
    return regex
