r"""Judges a cmd.exe command line, by giving its built-in commands the names of cmdlets.

`cd /d C:\src & rd /s /q out` becomes `Set-Location C:/src` and `Remove-Item out -Recurse`.
"""

import re

from tierwatch.classifier import files
from tierwatch.classifier.findings import Findings, fingerprint
from tierwatch.classifier.rule_data import word_lists
from tierwatch.classifier.shell.context import Shell
from tierwatch.classifier.shell.syntax import Command
from tierwatch.classifier.shell.windows.paths import to_posix

_TOKEN = re.compile(
    r'(?P<redirect>\d?>>?(?:&\d)?|<)|(?P<separator>[&|\n()])|(?:\^.|"[^"\n]*"?|[^\s&|<>()"^])+',
    re.DOTALL,
)
_VARIABLE = re.compile(r"%(\w+)[^%\s]*%|!(\w+)!|%%?~?(\w)\b")
_SWITCHES = re.compile(r"(?:/[A-Za-z?-](?::\S*)?)+")
_CONDITION = re.compile(r"(?:/i )?(?:not )?(?:(?:exist|defined|errorlevel) \S+|\S+==\S+)", re.I)


def judge(session: Shell, found: Findings, text: str) -> None:
    directory = found.directory
    words: list[str] = []
    redirect = ""
    for token in _TOKEN.finditer(f"{text}\n"):
        found.spend()
        word = _VARIABLE.sub(lambda name: f"${name[name.lastindex or 0]}", token[0])
        word = to_posix(re.sub(r'\^(.)|"', r"\1", word))
        if token["separator"]:
            _run(session, found, words)
            words = []
        elif token["redirect"]:
            redirect = "" if "&" in word else word
        elif not redirect:
            words.append(word)
        else:
            if word.lower() != "nul":
                (files.read if redirect == "<" else files.write)(found, word, "a redirection")
            redirect = ""
    found.directory = directory


def _run(session: Shell, found: Findings, words: list[str]) -> None:
    while words and (skipped := _leading_words(words)):
        found.spend()
        words = words[skipped:]
    if not words:
        return
    # A switch needs no space before it, as in `rd/s`.
    name, slash, attached = words[0].lstrip("@").lower().partition("/")
    cmdlet = word_lists("powershell.toml")["cmd"].get(name.rstrip("."), "")
    given = [slash + attached, *words[1:]] if slash else words[1:]
    operands = [word for word in given if not _SWITCHES.fullmatch(word)]
    command = Command(words, [], re.findall(r"\$(\w+)", " ".join(words)))
    if name == "set":
        is_assignment = "=" in "".join(operands)
        session.run([" ".join(operands)] if is_assignment else ["printenv", *operands], command)
    elif name in ("for", "if"):
        found.unknown("shell:unparsed", f"`{name}`", "cannot be followed", fingerprint(words))
    elif cmdlet:
        is_recursive = any("/s" in word.lower() for word in given if word not in operands)
        operands = operands or (["."] if cmdlet == "Set-Location" else [])
        session.run([cmdlet, *operands, *["-Recurse"] * is_recursive], command)
    else:
        session.run([words[0].lstrip("@"), *words[1:]], command)


def _leading_words(words: list[str]) -> int:
    """How many words only lead to a command, as `call` and `if exist out` do."""
    name = words[0].lstrip("@").lower()
    if name == "if":
        shapes = " ".join(word.replace(" ", "_") for word in words[1:6])
        condition = _CONDITION.match(shapes)
        return 1 + len(condition[0].split()) if condition else 0
    return int(name in ("call", "do", "else", "start", "", "/b", "/wait", "/min"))
