r"""Judges PowerShell text, by giving each command to the shell session in a standard spelling.

`ri -r -LiteralPath .\out` becomes `Remove-Item ./out -Recurse`, which the table in
`data/programs/powershell.toml` judges, and which a policy's `command` rules can match.
"""

import re
from functools import cache, partial

from tierwatch.classifier import files
from tierwatch.classifier.code.snippet import FILE_KINDS, Snippet
from tierwatch.classifier.effects import EFFECTS, T4
from tierwatch.classifier.findings import Findings, fingerprint
from tierwatch.classifier.inference import effect_of_words
from tierwatch.classifier.names import words_of
from tierwatch.classifier.rule_data import word_lists, word_set
from tierwatch.classifier.shell.context import Shell
from tierwatch.classifier.shell.programs import PROGRAMS, find_program
from tierwatch.classifier.shell.syntax import Command
from tierwatch.classifier.shell.windows.paths import to_posix
from tierwatch.classifier.shell.windows.powershell_syntax import (
    SPLAT,
    UNKNOWN_VALUE,
    Parser,
    Statement,
)
from tierwatch.vocabulary import Basis

_listed = partial(word_set, "powershell.toml")
_CMDLET = re.compile(r"[A-Z][a-z]+-[A-Z]\w+")
_PARAMETER = re.compile(r"-([A-Za-z]\w*)(?::(.*))?", re.DOTALL)
_INSTALLED = re.compile(r"^\w:/(Program Files|Windows)[^$]*/(?!.*\.ps1)", re.IGNORECASE)
_WEB_PARAMETERS = {"-uri", "-method", "-body", "-outfile", "-infile", "-usebasicparsing"}


def judge(session: Shell, found: Findings, text: str) -> None:
    snippet = Snippet(found, "powershell", "the command", session.judge)
    directory = found.directory
    with snippet.reading(text):
        parser = Parser(text.lstrip("\ufeff"), found)
        parser.parse()
        session.assign(parser.settings)
        reader = _Reader(session, snippet, parser)
        for statement in parser.statements:
            reader.judge(statement)
        if parser.faulty:
            snippet.unknown("is not valid PowerShell")
    found.directory = directory


class _Reader:
    def __init__(self, session: Shell, snippet: Snippet, parser: Parser) -> None:
        self._session, self._snippet, self._found = session, snippet, snippet.found
        self._functions = parser.functions
        self._piped = {statement.upstream for statement in parser.statements}

    def judge(self, statement: Statement) -> None:
        for operator, path in statement.redirects:
            if path.lower() not in ("$null", "nul"):
                self._snippet.touch("read" if operator == "<" else "write", to_posix(path))
        if statement.is_method:
            self._method(statement)
        elif not statement.name:
            if not statement.is_captured and statement not in self._piped:
                self._run(["Write-Output"], statement)
        elif cmdlet := _cmdlet(statement):
            self._cmdlet(cmdlet, statement)
        elif statement.name.lower() not in self._functions or find_program(statement.name):
            self._program(statement)

    def _run(self, words: list[str], statement: Statement) -> None:
        command, source = Command(words, [], statement.variables), statement.upstream
        if source and not source.name and not source.is_computed and source.arguments:
            command.stdin = source.arguments[0][0]
            command.variables = [*command.variables, *source.variables]
        elif source:
            command.upstream = Command([source.name, *map(",".join, source.arguments)])
        if words == ["Write-Output"] or words[0] in _listed("shows"):
            words = ["Write-Output", *(f"${name}" for name in command.variables)]
        self._session.run(words, command)

    def _program(self, statement: Statement) -> None:
        words = [statement.name, *map(",".join, statement.arguments)]
        program, *arguments = (to_posix(word) for word in words if word != "--%")
        self._run([_INSTALLED.sub("", program), *arguments], statement)
        # The verb of a module's cmdlet is reliable, as in `Remove-AzResourceGroup`.
        if _CMDLET.fullmatch(statement.name):
            kind = effect_of_words(words_of(statement.name))
            if kind and EFFECTS[kind].tier >= T4:
                target, subject = f"program:{statement.name}", f"`{statement.name}`"
                self._found.add(kind, target, subject, Basis.INFERRED, words, fingerprint(words))

    def _cmdlet(self, name: str, statement: Statement) -> None:
        operands, flags = _bind(name, statement)
        source = statement.upstream
        if source and name in _listed("takes_piped_paths") and not operands:
            operands = _piped_paths(source)
        elif source and name in ("Copy-Item", "Move-Item", "Rename-Item") and len(operands) == 1:
            operands = [*_piped_paths(source), *operands]
        elif source and name == "Select-String" and _cmdlet(source) == "Get-ChildItem":
            operands += _piped_paths(source)
        paths = [to_posix(operand) for operand in operands]
        variables = [path[4:].lstrip("/") for path in paths if path.lower().startswith("env:")]
        if name in ("Invoke-WebRequest", "Invoke-RestMethod") and [SPLAT] in statement.arguments:
            self._snippet.unknown("takes its request from elsewhere")
        if name == "Invoke-Expression":
            self._invoke(operands or _piped_paths(source, as_text=True))
        elif name == "Start-Process":
            given = " ".join([*operands[1:], *(f[14:] for f in flags if f.startswith("-Argu"))])
            self._run([*paths[:1], *map(to_posix, given.split())], statement)
        elif name == "New-Object":
            kind = "".join(operands[:1]).lower().removeprefix("system.").partition("[")[0]
            self._method(Statement(f"[{kind}]::new"))
        elif name == "ForEach-Object" and paths and paths[0].lower() in _listed("changing_members"):
            self._snippet.cannot_follow(paths[0])
        elif variables and name.startswith("Get-"):
            for variable in variables:
                self._snippet.read_variable(variable.strip("*"), networked=False)
        elif not variables:
            self._run([name, *paths, *flags], statement)

    def _invoke(self, code: list[str]) -> None:
        if "$" in (text := " ".join(code)):
            self._snippet.unknown("runs commands that the call does not show")
        self._found.depth += 1
        judge(self._session, self._found, text)
        self._found.depth -= 1

    def _method(self, call: Statement) -> None:
        kind = self._snippet.kind("methods", call.name)
        texts = [to_posix(argument[0]) for argument in call.arguments[:2]]
        first, second, *_ = [*texts, None, None]
        if kind in FILE_KINDS:
            self._snippet.touch(kind, first, second)
        elif kind == "environment":
            self._snippet.read_variable(None if "$" in (first or "$") else first, networked=False)
        elif kind in ("get", "post"):
            self._snippet.request(kind, first)
        elif not kind:
            self._snippet.cannot_follow(call.name)
        elif kind != "calc":
            self._snippet.add(kind)


def _cmdlet(statement: Statement) -> str:
    """The listed cmdlet that a command's name stands for, or ""."""
    name = statement.name.lower()
    # In Windows PowerShell these two are aliases, and elsewhere they are the programs.
    if name in ("curl", "wget"):
        is_alias = any(argument[0].lower() in _WEB_PARAMETERS for argument in statement.arguments)
        return "Invoke-WebRequest" if is_alias else ""
    return _cmdlets().get(name.rpartition("\\")[2] if name.startswith("microsoft.") else name, "")


@cache
def _cmdlets() -> dict[str, str]:
    named = {name.lower(): name for name in PROGRAMS.names if _CMDLET.fullmatch(name)}
    for name, aliases in word_lists("powershell.toml")["aliases"].items():
        named |= dict.fromkeys((name.lower(), *aliases.split()), name)
    return named


def _bind(cmdlet: str, statement: Statement) -> tuple[list[str], list[str]]:
    """A cmdlet's operands in their usual order, and its other parameters by their full names."""
    named: dict[str, list[str]] = {}
    positional: list[list[str]] = []
    arguments = iter(statement.arguments)
    for argument in arguments:
        parameter = _PARAMETER.fullmatch(argument[0])
        if parameter is None:
            positional.append(argument)
            continue
        name, takes_value = _parameter(parameter[1].lower())
        if parameter[2]:
            if parameter[2].lower() not in ("$false", "0") or takes_value:
                named[name] = [parameter[2], *argument[1:]] if takes_value else []
        else:
            named[name] = next(arguments, []) if takes_value else []
    first = [value for name in _listed("first_operand") for value in named.pop(name, [])]
    operands = [first, *positional] if first else positional
    if cmdlet in _listed("one_operand"):
        operands = operands[:1]
    elif cmdlet == "Select-String":
        operands = [first, *(positional if "Pattern" in named else positional[1:])]
    words = [word for operand in operands for word in operand]
    if cmdlet == "New-Item" and (child := named.pop("Name", [])):
        words = [f"{folder}/{child[0]}" for folder in words or ["."]]
    words += named.pop("Destination", []) or named.pop("NewName", [])
    flags = [f"-{name}={to_posix(v)}" for name, values in named.items() for v in values]
    return words, flags + [f"-{name}" for name, values in named.items() if not values]


def _parameter(typed: str) -> tuple[str, bool]:
    """A parameter's full name, which may be typed in part, and whether it takes a value.

    An unlisted one counts as a switch. Its value is then judged as a path, which errs high.
    """
    switches, valued = sorted(_listed("switches")), sorted(_listed("valued"))
    exact = [name for name in (*switches, *valued) if name.lower() == typed]
    begun = [name for name in ("Recurse", *switches, *valued) if name.lower().startswith(typed)]
    name = next(iter(exact + begun), "Recurse" if typed in ("rf", "fr") else typed)
    return name, name in valued


def _piped_paths(source: Statement | None, *, as_text: bool = False) -> list[str]:
    """Patterns for the paths that a pipeline yields, or with `as_text` the text that it does."""
    while source and source.upstream and _cmdlet(source) in _listed("filters"):
        source = source.upstream
    if source and not source.name and not source.is_computed:
        return [argument[0] for argument in source.arguments]
    name = _cmdlet(source) if source and not as_text else ""
    if source is None or name not in ("Get-ChildItem", "Get-Item"):
        return [UNKNOWN_VALUE if as_text else files.UNKNOWN_PATH]
    roots, flags = _bind(name, source)
    if name == "Get-Item":
        return roots
    names = [f.partition("=")[2] for f in flags if f.startswith(("-Filter=", "-Include="))]
    tails = [f"**/{name}" for name in names] or ["*"]
    paths = []
    for root in (to_posix(root).rstrip("/") for root in roots or ["."]):
        is_file = files.holds_secrets(root) or "*" in root
        paths += [root] if is_file else [f"{root}/{tail}" for tail in tails]
    return paths
