"""The ways in which a secret is found in text. `secrets.py` lists what to look for."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from tierwatch.classifier.secret_names import is_credential_name
from tierwatch.policy.globs import compile_re2
from tierwatch.redaction.markers import MASK
from tierwatch.redaction.values import Span, Text

_FLAGS = re.ASCII | re.DOTALL
_REST_OF_COMMAND = r"""(?:[^\n;|&"'\\]|\\.|"[^"]*+"|'[^']*+'|["'])*+"""


@dataclass(frozen=True, eq=False)
class Finder:
    """Masks each match of `pattern`, or its group when it has one."""

    keywords: str
    """Every match contains one of these lower-case words. Without one, the pattern is not run."""
    pattern: str
    """The syntax is RE2's, plus possessive repeats and lookarounds that hold no group."""
    check: Callable[[str], bool] = bool
    needs: str = field(default="", kw_only=True)
    """A short pattern that every match also contains. It helps where the keywords are common."""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern, _FLAGS)

    @cached_property
    def prefilter_regex(self) -> re.Pattern[bytes]:
        import re2

        regex: re.Pattern[bytes] = re2.compile(f"(?s){self.prefilter}".encode())
        return regex

    @property
    def prefilter(self) -> str:
        """The pattern, simplified for RE2. It may match more than the original, but never less."""
        pattern = re.sub(r"\(\?<?[=!](?:\\.|[^()\\])*\)", "", self.pattern)
        pattern = re.sub(r"(?<!\\)([*+?}])\+", r"\1", pattern)
        # Long counted repeats multiply the states of RE2's automaton.
        pattern = re.sub(r"\{0,\d\d+\}", "*", pattern)
        return re.sub(r"\{(?:\d\d+(?:,\d*)?|[1-9],\d\d+)\}", "+", pattern)

    def find(self, text: Text) -> Iterator[Span]:
        for match in self.regex.finditer(text.text):
            if self.check(match[match.lastindex or 0]):
                yield match.span(match.lastindex or 0)


class Literal(Finder):
    """Masks the group, except for the references to variables in it."""

    def find(self, text: Text) -> Iterator[Span]:
        for span in super().find(text):
            yield from text.literal_parts(*span)


@dataclass(frozen=True, eq=False)
class After(Finder):
    """Masks the word or quoted string after each match."""

    unless: Callable[[re.Match[str]], bool] | None = None

    @cached_property
    def regex(self) -> re.Pattern[str]:
        # The regex engine passes over a value that is already masked more quickly than Python.
        return re.compile(rf"(?>{self.pattern})(?!{re.escape(MASK)}(?![^\s;&|]))", _FLAGS)

    def find(self, text: Text) -> Iterator[Span]:
        return self._find_between(text, 0, len(text.text))

    def _find_between(self, text: Text, start: int, end: int) -> Iterator[Span]:
        while match := self.regex.search(text.text, start, end):
            start = match.end()
            if self.check(match[match.lastindex or 0]) and not (self.unless and self.unless(match)):
                spans, start = text.value_at(start)
                yield from spans


@dataclass(frozen=True, eq=False)
class Option(After):
    """Like `After`, but only in a command of `program`: `-p` is a password for few programs."""

    program: str = ""

    @cached_property
    def _command(self) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{self.program})\b{_REST_OF_COMMAND}", _FLAGS)

    @property
    def prefilter(self) -> str:
        return rf"(?:{self.program}).*{super().prefilter}"

    def find(self, text: Text) -> Iterator[Span]:
        for command in self._command.finditer(text.text):
            yield from self._find_between(text, *command.span())


class Cookies(Finder):
    """Masks the value of each `name=value` in the group, and leaves the semicolons."""

    def find(self, text: Text) -> Iterator[Span]:
        for start, end in super().find(text):
            for value in re.compile(r"=([^;]+)").finditer(text.text, start, end):
                yield from text.literal_parts(*value.span(1))


class Default(Finder):
    """Masks what follows each match, up to the brace that closes a variable with a default."""

    def find(self, text: Text) -> Iterator[Span]:
        default = re.compile(r"""(["']?)([^\n"'{}]*+)\1\}""")
        for match in self.regex.finditer(text.text):
            if self.check(match[1]) and (value := default.match(text.text, match.end())):
                yield from text.literal_parts(*value.span(2))


class Heredoc(Finder):
    """Masks the lines that follow each match, up to the delimiter in its group."""

    def find(self, text: Text) -> Iterator[Span]:
        position = 0
        while match := self.regex.search(text.text, position):
            position = text.text.find(f"\n{match[match.lastindex or 0]}", match.end() - 1)
            if position < 0:
                return
            yield from text.literal_parts(match.end(), max(position, match.end()))


class InsertedRows(Finder):
    """Masks the strings that SQL inserts into those columns of the group that hold secrets."""

    def find(self, text: Text) -> Iterator[Span]:
        cell = re.compile(r"""\s*+((?:'[^']*+'|\((?:'[^']*+'|[^'()])*+\)|[^'(),])*+)(,|\))""")
        position = 0
        while insert := self.regex.search(text.text, position):
            secret = [is_credential_name(column) for column in insert[1].split(",")]
            position, column = insert.end(), 0
            while any(secret) and (value := cell.match(text.text, position)):
                string = re.compile(r"'((?:[^']|'')++)'").search(text.text, *value.span(1))
                if string and column < len(secret) and secret[column]:
                    yield from text.literal_parts(*string.span(1))
                position, column = value.end(), column + 1
                if value[2] == ")":
                    if not (row := re.compile(r"\s*+,\s*+\(").match(text.text, position)):
                        break
                    position, column = row.end(), 0


class Custom(Finder):
    """A pattern from the policy. RE2 runs it, so no pattern can stall an agent."""

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return compile_re2(self.pattern)

    @property
    def prefilter(self) -> str:
        return f"(?-s:{self.pattern})"

    def find(self, text: Text) -> Iterator[Span]:
        # RE2 reads UTF-8, which has no lone surrogates. One `?` for each keeps the offsets.
        return super().find(Text(text.text.encode(errors="replace").decode()))
