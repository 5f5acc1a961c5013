r"""Finds the commands and method calls in PowerShell text, in one pass.

Control flow is flattened, since any branch may run. `if (Test-Path a) { rm a,b }` gives the
statements `Test-Path a` and `rm a,b`. `[IO.File]::Delete("a")` gives `[io.file]::delete a`, and
`$file.Delete()` gives `.delete`. Unlike in a POSIX shell, `\` is an ordinary character.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

from tierwatch.classifier.findings import Findings

UNKNOWN_VALUE = "$VALUE"

# PowerShell takes typographic quotes and dashes for plain ones.
_PLAIN = str.maketrans(
    "\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u2013\u2014\u2015\r", "''''\"\"\"---\n"
)
_SPACE = re.compile(r"(?:[^\S\n]++|`\n|<#.*?#>|#[^\n]*+)*+", re.DOTALL)
_SEPARATOR = re.compile(r"&&|\|\||[;\n|)}]|\Z")
_REDIRECT = re.compile(r"[\d*]?>>?(&\d)?|<")
_BARE = re.compile(r"""[^\s;|&(){},'"`$]*""")
_QUOTED = re.compile(r'[^"`$]*')
_SINGLE = re.compile(r"'((?:[^']|'')*+)'")
SPLAT = "$PARAMETERS"
_HERE = re.compile(r"""@(['"])[ \t]*\n(.*?)\n?(?<=\n)\1@""", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:\{([^}]*)\}|(\w+(?::\w+)?|[?$^]))")
_ASSIGNED = re.compile(r"\$(\w+)\s*(?:[-+*/%?]{0,2}=|in\b)", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"[-+*/%?]{0,2}=")
_TYPE = re.compile(r"\[([A-Za-z][\w.]*+)(?:\[[\w., \[\]]*\])?\](?!\w)")
_MEMBER = re.compile(r"(\??\.|::)(\w+|(?=[$'\"(]))")
_OPERATOR = re.compile(r"-[A-Za-z]+|\d\w*(?:\.\d+)?|\.\.|[-+*/%!,\[\]?:]")
_STARTS_EXPRESSION = re.compile(r"""[$(\[@'"{!,+-]|\d[\d.]*(?:[kmgt]b)?(?![\w\\])""", re.IGNORECASE)
_KEY = re.compile(r"[\w.-]+[ \t]*=")
_KEYWORD = re.compile(
    r"(?:if|elseif|else|foreach(?=\s*\()|for|while|do|until|switch|default|try|catch|finally|trap"
    r"|param|begin|process|end|return|throw|exit|break|continue|in)(?![\w.\\/:-])"
    r"|(?:function|filter)\s+(?P<function>[\w:-]+)",
    re.IGNORECASE,
)
_FILE_PROPERTY = re.compile(r"isreadonly|attributes|\w+time(utc)?")


@dataclass(slots=True, eq=False)
class Statement:
    """A command, a method call, or with no name an expression whose value is put out."""

    name: str = ""
    # Each argument is a list, since `a,b` is one argument.
    arguments: list[list[str]] = field(default_factory=list)
    redirects: list[tuple[str, str]] = field(default_factory=list)
    # The environment variables that it uses.
    variables: list[str] = field(default_factory=list)
    upstream: "Statement | None" = None
    is_method: bool = False
    # Whether it is an expression that is more than one string or variable.
    is_computed: bool = False
    # Whether its value goes to a variable, a condition or an argument, and so is not shown.
    is_captured: bool = False


class Parser:
    def __init__(self, text: str, found: Findings) -> None:
        self.faulty = False
        self.statements: list[Statement] = []
        self.functions: set[str] = set()
        # `NAME=value` for each environment variable that is set.
        self.settings: list[str] = []
        self._text, self._at, self._found = text.replace("\r\n", "\n").translate(_PLAIN), 0, found
        self._assignments = Counter(name.lower() for name in _ASSIGNED.findall(text))
        # The text of each variable that is assigned exactly once.
        self._values: dict[str, str] = {}

    def parse(self, closer: str = "", *, captured: bool = False, keys: bool = False) -> str:
        """Read statements up to `closer`. Returns their value, as far as the text shows it."""
        self._found.depth += 1
        upstream: Statement | None = None
        read: list[Statement] = []
        while True:
            self._take(_SPACE)
            if separator := self._take(_SEPARATOR):
                if separator[0] in (closer, ""):
                    self.faulty |= separator[0] != closer
                    break
                self.faulty |= separator[0] in ")}"
                if separator[0] == "|":
                    upstream = read[-1] if read else None
            elif not (keys and self._take(_KEY)):
                read.append(self._statement(Statement(upstream=upstream, is_captured=captured)))
                upstream = None
        self._found.depth -= 1
        return _value_of(read[0]) if len(read) == 1 else UNKNOWN_VALUE

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _next_is(self, *texts: str) -> bool:
        return self._text.startswith(texts, self._at)

    def _has_more(self) -> bool:
        self._found.spend()
        self._take(_SPACE)
        return not _SEPARATOR.match(self._text, self._at)

    def _statement(self, statement: Statement) -> Statement:
        self._found.spend()
        if keyword := self._take(_KEYWORD):
            self.functions.update(filter(None, [(keyword["function"] or "").lower()]))
            # What follows `if` or `while` is a condition, and what follows `return` is a value.
            if self._has_more() and self._next_is("("):
                self._at += 1
                self.parse(")", captured=True)
            return Statement(is_computed=True)
        if self._next_is("&", ". ", ".{", ".(", ".$", ".'", '."'):
            self._at += 1
            if self._has_more() and not self._next_is("{"):
                self._command(statement)
        elif _STARTS_EXPRESSION.match(self._text, self._at):
            self._expression(statement)
        else:
            self._command(statement)
        self.statements.append(statement)
        return statement

    def _command(self, statement: Statement) -> None:
        statement.name = self._word(statement) or UNKNOWN_VALUE
        continues_list = False
        while self._has_more() and not self._next_is("&"):
            if self._next_is(","):
                self._at += 1
                continues_list = bool(statement.arguments)
            elif not self._redirect(statement):
                if not continues_list:
                    statement.arguments.append([])
                statement.arguments[-1].append(self._word(statement))
                continues_list = False

    def _redirect(self, statement: Statement) -> bool:
        redirect = self._take(_REDIRECT)
        if redirect and not redirect[1] and self._has_more():
            statement.redirects.append((redirect[0], self._word(statement)))
        return redirect is not None

    def _expression(self, statement: Statement) -> None:
        """Read operands and operators. A bare word starts the next statement."""
        start = self._at
        while self._has_more():
            if self._redirect(statement):
                continue
            if self._take(_ASSIGNMENT):
                self._assign(self._text[start : self._at].rstrip("= \t").lower())
                statement.is_captured = True
                return
            if self._next_is("$", "(", "@", "'", '"', "{") or _TYPE.match(self._text, self._at):
                statement.is_computed |= bool(statement.arguments)
                statement.arguments.append([self._operand(statement)])
            elif (operator := self._take(_OPERATOR)) is None:
                self.faulty |= self._at == start
                self._at += self._at == start
                return
            else:
                statement.is_computed = True
                # A comparison shows only whether it holds.
                statement.is_captured |= operator[0].lower() in ("-eq", "-ne", "-not", "!")
                self._members(statement, "")

    def _assign(self, target: str) -> None:
        self._found.depth += 1
        value = _value_of(self._statement(Statement(is_captured=True))) if self._has_more() else ""
        self._found.depth -= 1
        if target.startswith("$env:"):
            self.settings.append(f"{target[5:].upper()}={value}")
        elif self._assignments[target[1:]] == 1:
            self._values[target[1:]] = value
        elif target.startswith("${") or _FILE_PROPERTY.fullmatch(target.rpartition(".")[2]):
            # `${C:\a.txt} = 1` writes a file, and `$file.IsReadOnly = 1` changes one.
            self.statements.append(Statement(".set", is_method=True))

    def _operand(self, statement: Statement) -> str:
        if named := self._take(_TYPE):
            owner = f"[{named[1].lower().removeprefix('system.')}]"
            statement.is_captured |= owner == "[bool]"
            self._members(statement, owner)
            return UNKNOWN_VALUE
        value = self._piece(statement)
        return UNKNOWN_VALUE if self._members(statement, "") else value

    def _members(self, statement: Statement, owner: str) -> bool:
        """Read any `.Name` and `.Name(…)` that follow a value, and say whether there were any."""
        start = self._at
        while member := self._take(_MEMBER):
            self._found.spend()
            name = member[2].lower() or self._piece(statement).lower()
            statement.is_captured |= name == "length" and not statement.name
            if self._next_is("(", "{"):
                call = Statement(f"{owner}{member[1].lstrip('?')}{name}", is_method=True)
                first = len(self.statements)
                self._piece(statement)
                given = self.statements[first:][-1:]
                call.arguments = given[0].arguments if given and not given[0].name else []
                self.statements.append(call)
            owner = ""
        return self._at > start

    def _word(self, statement: Statement) -> str:
        """Read one argument of a command."""
        if self._next_is("(", "{", "@(", "@{", "'", '"', "@'", '@"'):
            return self._operand(statement)
        if self._next_is("@") and self._text[self._at + 1 : self._at + 2].isalpha():
            # Splatting takes parameters from a variable.
            self._at += 1
            self._take(_BARE)
            return SPLAT
        start, pieces = self._at, []
        while True:
            self._found.spend()
            bare = self._take(_BARE)
            pieces.append(bare[0] if bare else "")
            if self._next_is("`"):
                pieces.append(self._text[self._at + 1 : self._at + 2].strip("\n"))
                self._at = min(self._at + 2, len(self._text))
            elif self._next_is("$") and self._at == start:
                pieces.append(self._operand(statement))
            elif self._next_is("$", "'", '"') or (pieces[-1][-1:] == "@" and self._next_is("{")):
                pieces.append(self._piece(statement))
            else:
                self._at += self._at == start
                return "".join(pieces)

    def _piece(self, statement: Statement) -> str:
        """Read a string, a variable or a bracketed group, and give its value."""
        if single := self._take(_SINGLE):
            return single[1].replace("''", "'")
        if here := self._take(_HERE):
            return here[2] if here[1] == "'" else self._expand_here_string(here[2], statement)
        if self._next_is("@'\n", '@"\n'):
            # A here-string that is never closed takes the rest of the text.
            self.faulty, self._at = True, len(self._text)
        if variable := self._take(_VARIABLE):
            name = variable[1] or variable[2] or ""
            if name.lower().startswith("env:"):
                statement.variables.append(name[4:])
            return self._values.get(name.lower(), f"${name}")
        for opener in ("$(", "@(", "(", "@{", "{"):
            if self._next_is(opener):
                return self._group(opener, statement)
        mark = self._text[self._at : self._at + 1]
        self._at += len(mark)
        self.faulty |= mark == "'"
        return self._double_quoted(statement) if mark == '"' else mark

    def _group(self, opener: str, statement: Statement) -> str:
        self._at += len(opener)
        first = len(self.statements)
        closer = ")" if opener[-1] == "(" else "}"
        value = self.parse(closer, captured=opener != "{", keys=opener == "@{")
        if opener != "{":
            statement.variables += [v for s in self.statements[first:] for v in s.variables]
        return value if closer == ")" else UNKNOWN_VALUE

    def _double_quoted(self, statement: Statement) -> str:
        pieces = []
        while True:
            self._found.spend()
            run = self._take(_QUOTED)
            pieces.append(run[0] if run else "")
            if self._next_is("`", '""'):
                escaped = self._text[self._at + 1 : self._at + 2]
                pieces.append({"n": "\n", "t": "\t", "r": "\r"}.get(escaped, escaped))
                self._at = min(self._at + 2, len(self._text))
            elif self._next_is("$"):
                pieces.append(self._piece(statement))
            else:
                self.faulty |= not self._next_is('"')
                self._at = min(self._at + 1, len(self._text))
                return "".join(pieces)

    def _expand_here_string(self, body: str, statement: Statement) -> str:
        outer = self._text, self._at
        # In a here-string a quote is an ordinary character, unless it is inside `$(…)`.
        self._text, self._at, pieces = f'{body}"', 0, []
        while self._at < len(self._text):
            pieces.append(self._double_quoted(statement))
        self._text, self._at = outer
        return '"'.join(pieces)


def _value_of(statement: Statement) -> str:
    words = [word for argument in statement.arguments for word in argument]
    if statement.name.lower() in ("join-path", "resolve-path"):
        return "/".join(word for word in words if not word.startswith("-"))
    is_plain = not statement.name and not statement.is_computed and len(words) == 1
    return words[0] if is_plain else UNKNOWN_VALUE
