"""Readers for programs that run other commands, and for the shell's own built-ins."""

import re
from itertools import takewhile

from tierwatch.classifier import files
from tierwatch.classifier.effects import T2
from tierwatch.classifier.inference import is_secret_name
from tierwatch.classifier.shell.step import Step, expand_path
from tierwatch.classifier.shell.syntax import ASSIGNMENT, Command
from tierwatch.vocabulary import Basis

_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_FILTER = re.compile(r"-(i?(name|path|regex)|[amc](time|min)|newer|size|empty|user|perm)")
_PRINTS_INPUT = ("cat", "tee", "base64", "head", "tail", "cut", "tr", "rev", "xxd", "sed", "awk")
_CLOUD_PREFIX = re.compile("aws|azure|gcp|google|openai|anthropic|stripe|git(hub|lab)|key|db", re.I)


def wrap(step: Step) -> None:
    call, program, found = step.call, step.call.program, step.found
    if program.also:
        step.add(program.also)
    # Where the command should follow `--` and there is none, the operands may be it.
    unmarked = program.command_at == -1 and not (program.alone or program.shell or program.also)
    inner = call.command or (call.operands if unmarked else [])
    # Words that are parsed again may hold a whole command, as in `eval 'A=1 make'`.
    runs_nothing = not inner if program.joins else all(map(ASSIGNMENT.match, inner))
    if runs_nothing and not call.pick(*program.shell):
        if program.place == "remote" and (text := step.stdin()) is not None:
            inner = ["sh", "-c", text]
        else:
            step.add("secret" if program.alone == "variables" else program.alone or "calc")
            return
    start, outside = len(found.parts), (found.directory, found.elsewhere)
    if program.place:
        found.directory, found.elsewhere = "", f"{step.target()} {found.elsewhere}"
        step.session.settings += [word for word in step.words[1 : -len(inner)] if " " not in word]
        for text in call.pick(*program.shell):
            step.session.script(text)
    if program.joins and inner is call.command:
        step.session.script(" ".join(inner))
    else:
        step.session.run(inner, step.command)
    if program.place:
        found.directory, found.elsewhere = outside
    if program.place == "remote":
        parts = found.parts[start:]
        changes = any(part.tier >= T2 and part.basis is not Basis.UNKNOWN for part in parts)
        fed = step.command.upstream or any(op == "<" for op, _ in step.command.redirects)
        step.add("operate" if changes else "send" if fed else "query")


def trap(step: Step) -> None:
    step.add("calc")
    for action in step.call.operands[:-1][:1]:
        step.session.script("" if action == "-" else action)


def shell(step: Step) -> None:
    """`sh -c TEXT`, `sh FILE`, or a shell that reads its input."""
    call = step.call
    if call.has("-n") and not call.has("-c"):
        step.add("check")
    elif call.has("-c", "-Command", "-command") and call.command:
        text, *arguments = call.command
        if len(arguments) > 1:
            text = re.sub(r'"?\$[@*]"?', lambda _: " ".join(arguments[1:]), text, count=1)
        step.session.script(text)
    elif call.command and not call.has("-s") and not call.command[0].startswith(("/dev/", "-")):
        step.session.run(call.command, step.command, script=True)
    elif (fed := step.stdin()) is not None:
        step.session.script(fed)
    else:
        step.unknown("runs commands that the call does not show")


def source(step: Step) -> None:
    path = step.call.command[0] if step.call.command else ""
    if files.holds_secrets(path):
        files.read(step.found, expand_path(path)[0], step.subject, contents=False)
        step.add("login", f"file:{path}")
    elif re.search(r"(^|/)(activate(\.\w+)?|\.(bashrc|zshrc|profile)|nvm\.sh|\.cargo/env)$", path):
        step.add("read")
    else:
        shell(step)


def xargs(step: Step) -> None:
    call, upstream = step.call, step.command.upstream
    if (text := step.stdin()) is not None:
        items = text.split()
    elif upstream and "find" in upstream.words[:2]:
        items = _found_paths(upstream.words[upstream.words.index("find") :])
    else:
        items = [files.UNKNOWN_PATH]
    words = call.command or ["echo"]
    if ":::" in words:
        words, items = words[: words.index(":::")], words[words.index(":::") + 1 :]
    mark = next(iter(call.pick("-I", "-J", "--replace")), "") or "{}"
    if call.program.joins:
        words = ["sh", "-c", " ".join(words if mark in " ".join(words) else [*words, mark])]
    _run_for_each(step, words if any(mark in w for w in words) else [*words, mark], mark, items)


def find(step: Step) -> None:
    words, found = step.words, step.found
    for root in _roots(words):
        files.read(found, root, step.subject, contents=False)
    remaining = iter(words)
    for word in remaining:
        if word in _FIND_RUNS:
            inner = list(takewhile(lambda word: word not in (";", "+"), remaining))
            _run_for_each(step, inner, "{}", _found_paths(words))
        elif word == "-delete":
            for path in _found_paths(words):
                files.delete(found, path, "`find -delete`", recursive=True)
        elif word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            files.write(found, next(remaining, files.UNKNOWN_PATH), step.subject)


def _roots(words: list[str]) -> list[str]:
    given = [word for word in words[1:] if word not in ("-L", "-H", "-P", "-E")]
    roots = takewhile(lambda word: not word.startswith(("-", "(", "!")), given)
    return [path for root in roots for path in expand_path(root)] or ["."]


def _found_paths(words: list[str]) -> list[str]:
    """Patterns for what `find` yields: everything under a root, or some of it."""
    named = [
        words[at + 1]
        for at in range(1, len(words) - 1)
        if words[at] in ("-name", "-iname") and words[at - 1] not in ("!", "-not")
    ]
    narrowed = ["**/*"] if any(map(_FIND_FILTER.match, words)) else ["*"]
    tails = [f"**/{name}" for name in named[:8]] or narrowed
    return [f"{root.rstrip('/')}/{tail}" for root in _roots(words) for tail in tails]


def _run_for_each(step: Step, words: list[str], mark: str, items: list[str]) -> None:
    if all(word == mark or mark not in word for word in words):
        step.found.spend(len(items) * words.count(mark))
        step.session.run(
            [w for word in words for w in (items if word == mark else [word])], Command()
        )
        return
    for item in items or [files.UNKNOWN_PATH]:
        step.found.spend(len(item) * sum(word.count(mark) for word in words) // 100)
        step.session.run([word.replace(mark, item) for word in words], Command())


def cd(step: Step) -> None:
    command, found = step.command, step.found
    folder = step.call.operands[0] if step.call.operands else "~"
    if folder == "-" or step.call.label == "popd":
        folder = "$OLDPWD"
    step.add("calc")
    # Each command of a pipeline has a shell of its own.
    if not (command.upstream or command.downstream):
        found.directory = files.locate(found, expand_path(folder)[0])


def print_(step: Step) -> None:
    """`echo` shows a secret unless it hands it straight to a program that needs it."""
    after = step.command.downstream
    handed_on = after and after.words and after.words[0] not in _PRINTS_INPUT
    secrets = [name for name in step.command.variables if is_secret_name(name)]
    if secrets and not handed_on:
        step.add("secret", f"env:{secrets[0]}")
    else:
        step.add("calc")


def variables(step: Step) -> None:
    """`printenv NAME`, `export NAME=value`, and the forms of them that list everything."""
    operands, call = step.call.operands, step.call
    step.session.assign(list(filter(ASSIGNMENT.match, operands)))
    shown = operands if call.label == "printenv" or call.has("-p") else []
    after = step.command.downstream.words if step.command.downstream else []
    if not operands and after[:1] in (["grep"], ["egrep"], ["rg"]) and "-v" not in after:
        wanted = [word for word in after[1:] if word[:1] != "-"]
        # A search for a harmless word shows only the variables that hold it.
        if wanted and re.search(r"[A-Za-z]{3}", wanted[0]) and not _CLOUD_PREFIX.search(wanted[0]):
            operands, shown = wanted, wanted[0].split("|")
    if secrets := [name for name in shown if is_secret_name(name)] if operands else ["*"]:
        step.add("secret", f"env:{secrets[0]}")
    else:
        step.add("calc")


READERS = {
    reader.__name__.rstrip("_"): reader
    for reader in (wrap, trap, shell, source, xargs, find, cd, print_, variables)
}
