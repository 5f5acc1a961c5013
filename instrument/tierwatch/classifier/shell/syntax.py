"""Finds the simple commands in shell text, in one pass and in linear time.

Control flow is flattened, since any branch may run. Faulty text is read as far as it can be,
because a shell runs the lines before a syntax error. For example, `if a; then b $(c) | d; fi` gives
`[a, [c], b, d]`, where `d.upstream` is `b`.
"""

import codecs
import re
from dataclasses import dataclass, field
from typing import TypeAlias

from tierwatch.classifier.findings import Findings

_TOKEN = re.compile(
    r"""(?:[ \t\r]++|\\\r?\n)*+(?:\#[^\n]*+)?+(?:
        (?P<plain>[^ \t\r\n;&|()<>'"\\$`]++(?![(<>'"\\$`]))
      | (?P<redirect>\d*+(?:<<<|<<-?|&>>?|>>|>\||[<>]&|<>|[<>](?!\()))
      | (?P<operator>&&|\|[|&]?|;;&?|;&?|[&\n()]|\Z)
      | (?:'(?P<single>[^']*+)'|"(?P<double>[^"\\$`]*+)")(?![^ \t\r\n;&|)])
      | (?P<word>)
    )""",
    re.VERBOSE,
)
# Most arguments are plain words, and a run of them can be taken in one match.
_PLAIN_RUN = re.compile(r"(?: [\w./:=@%+,~*-]++(?![^ \n;&|)])){1,64}")
_UNQUOTED = re.compile(r"""[^ \t\r\n;&|()<>'"\\$`]*""")
_QUOTED = re.compile(r"""[^"\\$`]*""")
_BRACED = re.compile(r"""[^}"\\$`]*""")
_BODY = re.compile(r"[^\\$`]*")
_ARITHMETIC = re.compile(r"\((?:[^()`$]++|\$(?!\()|\([^()`]*+\))*+\)\)")
_VARIABLE = re.compile(r"\{?(\w+)(:?\+)?")
_COUNTER = re.compile(r"(?i)\b(pass)=0\b")
_EMPTY_PARENTHESES = re.compile(r"[ \t]*\)")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(?:\[[^\]]*\])?\+?=")

# How each reserved word changes the number of open blocks.
_RESERVED = {"if": 1, "do": 1, "{": 1, "fi": -1, "done": -1, "}": -1, "esac": -1}
_RESERVED |= dict.fromkeys(("then", "elif", "else", "while", "until", "!", "coproc"), 0)
# After these words, a later word may be reserved too.
_HEADS = {"case", "function", "time", "for", "select", "[["}
_IN_TESTS = ("&&", "||", "|", "(", ")", "<", ">", "\n")


@dataclass(slots=True, eq=False)
class Command:
    """Words are unquoted. What the shell would expand is left as written."""

    words: list[str] = field(default_factory=list)
    redirects: list[tuple[str, str]] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    # The text of a here-document or here-string.
    stdin: str | None = None
    upstream: "Command | None" = None
    downstream: "Command | None" = None
    # Where the standard output is redirected to: a path, or a descriptor such as `2`.
    output: str = ""
    # The command whose `$(…)` this one is in.
    captured_by: "Command | None" = None


# A nested list is a subshell or a substitution.
Script: TypeAlias = "list[Command | Script]"


class Parser:
    # `parse` replaces this with the command that it is reading.
    _command = Command()

    def __init__(self, text: str, found: Findings) -> None:
        self.faulty = False
        self.functions: set[str] = set()
        # Variables whose values the text spells out, so that their names say nothing of secrets.
        self._spelled_out: set[str] = set()
        self._text, self._at, self._found = text, 0, found
        self._script: Script = []
        self._heredocs: list[tuple[Command, str, bool, bool]] = []

    def parse(self, closer: str = "") -> Script:
        outer = self._script, self._command
        self._found.depth += 1
        script = self._script = []
        self._command = Command([], [], [])
        blocks, in_pattern, wants_command, after_block = 0, False, False, False
        while True:
            kind, text = self._token()
            words = self._command.words
            if words and words[0] == "[[" and (text in _IN_TESTS or text == "]]"):
                if text == "]]":
                    words.clear()
                    after_block = True
            elif kind == "redirect":
                self._redirect(text)
            elif kind != "operator":
                if text in _RESERVED and _ends_before_block(words):
                    words.clear()
                if words == ["function"]:
                    self.functions.add(text)
                    words.clear()
                elif kind == "plain" and not words and text in _RESERVED:
                    blocks += _RESERVED[text]
                    after_block, in_pattern = _RESERVED[text] < 0, in_pattern and text != "esac"
                elif text == "in" and len(words) == 2 and words[0] == "case":
                    blocks, in_pattern = blocks + 1, True
                    words.clear()
                elif not in_pattern:
                    words.append(text)
                    if words[0] not in _HEADS and (run := _PLAIN_RUN.match(self._text, self._at)):
                        words += run[0].split()
                        self._at = run.end()
            elif text and in_pattern:
                in_pattern = text != ")"
            elif text == "(":
                after_block = self._parenthesis()
            else:
                present = bool(words or self._command.redirects or after_block)
                if not present and text == "\n" and wants_command:
                    self._read_heredocs()
                    continue
                self.faulty |= not present and (wants_command or text in {"|", "&&", "||", "&"})
                self._finish(piped=text in {"|", "|&"})
                wants_command, after_block = text in {"|", "|&", "&&", "||"}, False
                in_pattern = blocks > 0 and text.startswith((";;", ";&"))
                if text == "\n":
                    self._read_heredocs()
                elif text in (closer, ""):
                    self.faulty |= text != closer or blocks != 0
                    break
                self.faulty |= text == ")" or (text == ";;" and not in_pattern)
        self._script, self._command = outer
        self._found.depth -= 1
        return script

    def _token(self) -> tuple[str, str]:
        self._found.spend()
        token = _TOKEN.match(self._text, self._at)
        assert token and token.lastgroup  # The last choice matches anywhere.
        self._at = token.end()
        kind = token.lastgroup
        return kind, self._word() if kind == "word" else token[kind]

    def _finish(self, *, piped: bool) -> None:
        command = self._command
        if command.words and command.words[0] in {"for", "select", "[["}:
            self.faulty |= command.words[0] == "[["
            is_computed = command.variables or re.search(r"\$[(@*{]|`", "".join(command.words))
            if command.words[2:] and not is_computed:
                self._spelled_out.add(command.words[1])
            command.words.clear()
        elif command.words and command.words[0].endswith("=0"):
            self._spelled_out.update(_COUNTER.findall(" ".join(command.words[:8])))
        if command.words or command.redirects:
            self._script.append(command)
        self._command = Command([], [], [], None, command if piped else None)
        if piped:
            command.downstream = self._command

    def _parenthesis(self) -> bool:
        """Read what `(` opens, and say whether it was a command."""
        words = self._command.words
        if skipped := _ARITHMETIC.match(self._text, self._at):
            self._at = skipped.end()
        elif words and words[-1].endswith("="):
            while self._token() not in (("operator", ")"), ("operator", "")):
                pass
        elif len(words) < 2 and (empty := _EMPTY_PARENTHESES.match(self._text, self._at)):
            self._at = empty.end()
            self.functions.update(words)
            words.clear()
            return False
        else:
            self.faulty |= words not in ([], ["time"])
            self._script.append(self.parse(")"))
        return True

    def _redirect(self, written: str) -> None:
        start, operator = self._at, written.lstrip("0123456789")
        kind, text = self._token()
        if written.startswith((">", "1>", "&>")):
            self._command.output = text
        if kind in ("operator", "redirect"):
            self.faulty, self._at = True, start
        elif operator == "<<<":
            self._command.stdin = text
        elif operator.startswith("<<"):
            expands = self._text[start : self._at].strip() == text
            self._heredocs.append((self._command, text, operator == "<<-", expands))
        elif not (operator.endswith("&") and (text.isdigit() or text == "-")):
            self._command.redirects.append((operator, text))

    def _read_heredocs(self) -> None:
        for command, delimiter, indented, expands in self._heredocs:
            self._found.spend(10 + len(delimiter))
            indent = r"\t*" if indented else ""
            # Inside `$(…)`, the closing parenthesis may share the delimiter's line.
            last_line = re.compile(rf"\n{indent}{re.escape(delimiter)}\r?(?=\n|\Z|\)\"?$)", re.M)
            end = last_line.search(self._text, self._at - 1)
            command.stdin = self._text[self._at : end.start() if end else None]
            self._at = end.end() if end else len(self._text)
            if end and self._text.startswith("\n", self._at):
                self._at += 1
            if expands:
                body = Parser(command.stdin, self._found)
                body._script, body._command = self._script, command
                body._expanding(_BODY)
                self.faulty |= body.faulty
        self._heredocs.clear()

    def _word(self) -> str:
        text, pieces = self._text, []
        while True:
            pieces.append(self._expanding(_UNQUOTED))
            start = self._at
            if text.startswith("'", start):
                end = text.find("'", start + 1)
                self.faulty |= end < 0
                self._at = len(text) if end < 0 else end + 1
                pieces.append(text[start + 1 : end])
            elif text.startswith('"', start):
                pieces.append(self._enclosed(_QUOTED, '"'))
            elif text.startswith(("<(", ">("), start):
                self._at += 2
                self._script.append(self.parse(")"))
                pieces.append("/dev/fd/63")
            else:
                return "".join(pieces)

    def _enclosed(self, literal: re.Pattern[str], closer: str) -> str:
        self._at += 1
        self._found.depth += 1
        text = self._expanding(literal)
        while closer == "}" and self._text.startswith('"', self._at):
            text += self._enclosed(_QUOTED, '"') + self._expanding(literal)
        self._found.depth -= 1
        self.faulty |= not self._text.startswith(closer, self._at)
        self._at = min(self._at + 1, len(self._text))
        return text

    def _expanding(self, literal: re.Pattern[str]) -> str:
        """Read text in which backslashes, `$` and backticks are live."""
        text, pieces = self._text, []
        while True:
            self._found.spend()
            run = literal.match(text, self._at)
            assert run  # It matches the empty string too.
            pieces.append(run[0])
            start = self._at = run.end()
            mark, following = text[start : start + 1], text[start + 1 : start + 2]
            if mark == "\\":
                self._at = min(start + 2, len(text))
                kept = literal is not _UNQUOTED and following not in '$`"\\\n'
                pieces.append(mark + following if kept else following.strip("\n"))
            elif mark == "$" and following == "'" and literal is _UNQUOTED:
                self._at += 1
                pieces.append(re.sub(r"\\(x\w\w?|u\w{4}|[0-7]{1,3}|.)", _decode, self._up_to("'")))
            elif mark == "$" and following == '"' and literal is _UNQUOTED:
                self._at += 1
            elif mark in ("$", "`"):
                self._expansion(mark, following)
                pieces.append(text[start : self._at])
            else:
                return "".join(pieces)

    def _expansion(self, mark: str, following: str) -> None:
        if mark == "`":
            inner = Parser(re.sub(r"\\([`$\\])", r"\1", self._up_to("`")), self._found)
            self._capture(inner.parse())
            self.faulty |= inner.faulty
            return
        self._at += 1
        # `${TOKEN:+set}` shows only whether there is a value.
        variable = _VARIABLE.match(self._text, self._at)
        if variable and not variable[2] and variable[1] not in self._spelled_out:
            self._command.variables.append(variable[1])
        if following == "{":
            self._enclosed(_BRACED, "}")
        elif following == "(" and (sum_ := _ARITHMETIC.match(self._text, self._at + 1)):
            self._at = sum_.end()
        elif following == "(":
            self._at += 1
            self._capture(self.parse(")"))
        elif following in ("$", "#"):
            self._at += 1

    def _capture(self, substitution: Script) -> None:
        self._script.append(substitution)
        for item in substitution:
            if isinstance(item, Command):
                item.captured_by = self._command

    def _up_to(self, quote: str) -> str:
        escaped = re.compile(rf"((?:[^{quote}\\]++|\\.)*+){quote}", re.DOTALL)
        match = escaped.match(self._text, self._at + 1)
        self.faulty |= match is None
        text = match[1] if match else self._text[self._at + 1 :]
        self._at = match.end() if match else len(self._text)
        self._found.spend(text.count("\\"))
        return text


def _ends_before_block(words: list[str]) -> bool:
    """`time { …; }`, `for name do` and `for ((…)) do` need no semicolon."""
    return words == ["time"] or (0 < len(words) < 3 and words[0] in ("for", "select"))


def _decode(escape: re.Match[str]) -> str:
    known = re.fullmatch(r"""\\([abfnrtv'"\\]|[0-3]?[0-7]{1,2}|x\w\w|u\w{4})""", escape[0])
    return codecs.decode(escape[0].encode(), "unicode_escape", "replace") if known else escape[0]
