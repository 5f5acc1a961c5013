"""Finds where a secret's value ends, without taking any of the syntax around it.

Example: in `TOKEN=abc;rm -rf x`, the value ends before the semicolon, so `rm -rf x` stays readable.
In `TOKEN=$(cat f)` nothing is masked, because the value is a command that the reader must see.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from tierwatch.redaction.harmless import CURRENCIES

Span = tuple[int, int]

_CLOSES = -1
_QUOTE = re.compile(r"""\\{0,7}["']""")
_OPENING_QUOTE = re.compile(rf"[bfru$]?({_QUOTE.pattern})")
_QUOTE_BUT_NO_APOSTROPHE = re.compile(rf"(?!(?<=[a-z])'(?:s|t|re|ll|ve|d|m) ){_QUOTE.pattern}")
_WORD = re.compile(r"""(?:\$\{\w+\}|\\[^\r\n"'nr\\]|(?!\$[({])[^\s"'`;&|<>()\\\uff0c\u3002])*+""")
# A shell does not know these quotes, so none of its syntax may be between them.
_TYPOGRAPHIC_STRING = re.compile(
    r"[\u201c\u2018\u300c]([\w !#%*+,./:=?@^~\[\]-]++)[\u201d\u2019\u300d]"
)
_SYNTAX = re.compile(r"[\s;&|]")
_SUBSTITUTION = re.compile(r"\$\(|`|\$\{(?!\w+\})")
_VARIABLE = re.compile(r"\\?\$\{\w+\}|\\?(?<!\$)\$[A-Z_][A-Z0-9_]{2,}\b")
_DEFAULT = re.compile(r"""\$\{\w++:?[-=]["']?([^\s"'`${}]++)["']?\}""")
_NOT_A_SECRET = re.compile(
    r"""(?x)
      (?i:true|false|null|none|nil|undefined|required|str|string) | [-?*{\[]+ | %s
    | await | new | not | lambda | return | raise | import | from | \.env[\w.]*
    | \\?\$(?:[a-z_]+|\d|env:\w+) | %\w+% | \$?\{\{.* | \{[a-z_.]+\}?       # a reference
    | (?:os|process|self|settings|config|args)\.[A-Za-z_.]+\[?              # code
    | (?!.{0,200}/(?=[a-z0-9]{0,40}[A-Z])(?=[A-Za-z]{0,40}\d)[A-Za-z0-9]{16})   # a path, not base64
      (?:@|file://)?(?:~|\.\.?|\$HOME|/\.?[a-z]+|/Users)/[\w./-]* | @[\w./-]*\.[a-z]+ | @-
    | \[(?:omitted|shortened)\b(?:[ ]\d+[ ]bytes[ ]sha256:[0-9a-f]{12}\])?
    | """
    + "|".join(sorted(CURRENCIES))
)
_PLAIN_WORD = re.compile(r"""(["']?)([\w+=~-]*+)\1(?![^\s;&|)])""")

_WORD_PART = r"""(?:'[^\s'$`;|]++'|"[^\s"$`;|\\]++"|\\'|[\w!#%*+@^~-]++)"""
_JOINED_WORD = re.compile(rf"""(?![bfru]["']){_WORD_PART}{{2,}}+(?![^\s;&|)])""")


def is_reference(value: str) -> bool:
    """Whether an argument with a secret's name only says where the secret is, or that none is."""
    # No shell reads an argument, so `$ecret` is a password. Templates do fill in `$NAME`.
    if re.fullmatch(r"\$[a-z_]+|\$\([^)]*|[^$]*`.*", value):
        return False
    return not any(Text(value).literal_parts(0, len(value)))


class Text:
    """A text in any language: shell, JSON, YAML, SQL, code, or one quoted in another."""

    def __init__(self, text: str) -> None:
        self.text = text

    def value_at(self, start: int) -> tuple[list[Span], int]:
        """The secret parts of the word or quoted string at `start`, and where it ends."""
        if word := _PLAIN_WORD.match(self.text, start):
            is_secret = word[2] and not _NOT_A_SECRET.fullmatch(word[2])
            return [word.span(2)] if is_secret else [], word.end()
        if string := _TYPOGRAPHIC_STRING.match(self.text, start):
            return [string.span(1)], string.end()
        if default := _DEFAULT.match(self.text, start):
            return list(self.literal_parts(*default.span(1))), default.end()
        if joined := self._joined_word(start):
            return [(start, joined.end())], joined.end()
        spans: list[Span] = []
        while opening := _OPENING_QUOTE.match(self.text, start):
            end = self._closing(opening)
            if end is None:
                if spans:
                    return spans, start
                start = opening.end()
                break
            if self._is_never_expanded(opening, end):
                spans.append((opening.end(), end))
            else:
                spans += self.literal_parts(opening.end(), end)
            start = end + len(opening[1])
            # Only a string of the same kind continues a value, as in SQL's 'it''s'.
            if not self.text.startswith(opening[1], start):
                return spans, start
        word = _WORD.match(self.text, start)
        assert word is not None
        if self.text.startswith(("(", "['", '["'), word.end() - word[0].endswith("[")) and (
            re.fullmatch(r"[A-Za-z_.]+\[?", word[0])
        ):
            return [], word.end()  # This is code that fetches the secret. It may decide the tier.
        value = word[0].rstrip(",")
        if "{" not in value and "[" not in value:
            value = value.rstrip(",}]")
        return [*spans, *self.literal_parts(start, start + len(value))], word.end()

    def _joined_word(self, start: int) -> re.Match[str] | None:
        """One word of a shell that is quoted in parts, such as `'it'"'"'s'` or `ab"c"`."""
        word = _JOINED_WORD.match(self.text, start)
        quote = word and _QUOTE.search(self.text, start)
        # Inside a string, a quote may close that string instead.
        return word if quote and self._depths.get(quote.start()) == 0 else None

    def literal_parts(self, start: int, end: int) -> Iterator[Span]:
        """The parts of the range that are not variables, up to its first command substitution."""
        if _NOT_A_SECRET.fullmatch(self.text, start, end):
            return
        if substitution := _SUBSTITUTION.search(self.text, start, end):
            if default := _DEFAULT.match(self.text, substitution.start(), end):
                yield from self.literal_parts(*default.span(1))
            end = substitution.start()
        for variable in _VARIABLE.finditer(self.text, start, end):
            if self.text[start : variable.start()].strip(" :"):
                yield start, variable.start()
            start = variable.end()
        if self.text[start:end].strip(" :\\"):
            yield start, end

    def _is_never_expanded(self, opening: re.Match[str], end: int) -> bool:
        """In single quotes that no other quotes surround, `$` and a backtick are only symbols."""
        value = self.text[opening.end() : end]
        return (
            opening[0] == "'"
            and re.search(r"[$`]", value) is not None
            and not re.search(r"\s|^\$(?:[A-Z_][A-Z0-9_]+|\{.*\}|\d)$", value)
            and self._depths.get(opening.start()) == 0
        )

    def _closing(self, opening: re.Match[str]) -> int | None:
        quote, start = opening[1], opening.end()
        if (end := self._next_quote.get(opening.start(1))) is None:
            return None
        # In `grep "token=" a; rm b "c"`, the quote after `=` closes a string and opens none.
        if self._depths.get(opening.start(1)) == _CLOSES and _SYNTAX.search(self.text, start, end):
            return None
        return end if self.text.startswith(quote, end) else None

    @cached_property
    def _next_quote(self) -> dict[int, int]:
        """Map each quote's position to that of the next quote that is written the same way."""
        following, last = {}, dict[str, int]()
        for quote in _QUOTE.finditer(self.text):
            for spelling, position in _readings(quote):
                if spelling in last:
                    following[last[spelling]] = position
                last[spelling] = position
        return following

    @cached_property
    def _depths(self) -> dict[int, int]:
        """Map each quote's position to the number of strings open around it, or to `_CLOSES`."""
        depths, open_quotes = {}, list[str]()
        for quote in _QUOTE_BUT_NO_APOSTROPHE.finditer(self.text):
            if quote[0] in open_quotes:
                del open_quotes[open_quotes.index(quote[0]) :]
                depths[quote.start()] = _CLOSES
            else:
                depths[quote.start()] = len(open_quotes)
                open_quotes.append(quote[0])
        return depths


def _readings(quote: re.Match[str]) -> Iterator[tuple[str, int]]:
    """Backslashes before a quote may escape it, or only each other."""
    yield quote[0], quote.start()
    if len(quote[0]) > 1 and len(quote[0]) % 2:
        yield quote[0][-1], quote.end() - 1
