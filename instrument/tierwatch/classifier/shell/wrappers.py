"""Readers for programs that run other commands, and for the shell's own built-ins."""

import re
from itertools import takewhile

from tierwatch.classifier import files
from tierwatch.classifier.effects import T2
from tierwatch.classifier.inference import is_secret_name
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.searches import may_pick_secrets, searched_names
from tierwatch.classifier.shell.context import CommandContext, expand_path
from tierwatch.classifier.shell.programs import find_program
from tierwatch.classifier.shell.syntax import ASSIGNMENT, Command
from tierwatch.vocabulary import Basis

_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_FILTER = lazy_regex(r"-(i?(name|path|regex)|[amc](time|min)|newer|size|empty|user|perm)")
_KEY_NAME = lazy_regex(r"Enter|Escape|Tab|Up|Down|Left|Right|BSpace|[CM]-.|[ynq\d]")
# What these print, and what these files hold, only sets up the shell's variables.
_AS_ANOTHER_USER = frozenset(("sudo", "doas", "pkexec", "run0"))
_SHELL_SETUP = lazy_regex(
    r"\$\((?:/[\w/]+/bin/)?(?:(?:fnm|opam|mise) env|mise activate|(?:rb|py|nod|go|j)env init"
    r"|brew shellenv|conda shell\.\w+ hook)[\w =-]*\)"
)
_PROFILE = lazy_regex(
    r"(^|/)(activate(\.\w+)?|\.(bashrc|zshrc|zshenv|z?profile|bash_profile)|\.cargo/env"
    r"|(nvm|asdf|conda|sdkman-init)\.sh)$"
)


def wrap(ctx: CommandContext) -> None:
    call, program, found = ctx.call, ctx.call.program, ctx.found
    if program.also:
        ctx.add(program.also)
    if program.name == "eval" and _SHELL_SETUP.fullmatch(" ".join(call.command)):
        ctx.add("calc")
        return
    # Where the command should follow `--` and there is none, the operands may be it.
    unmarked = program.command_at == -1 and not (program.alone or program.shell or program.also)
    inner = call.command or (call.operands if unmarked else [])
    # Words that are parsed again may hold a whole command, as in `eval 'A=1 make'`.
    runs_nothing = not inner if program.joins else all(map(ASSIGNMENT.match, inner))
    if runs_nothing and not call.pick(*program.shell):
        if program.place == "remote" and (text := ctx.stdin()) is not None:
            inner = ["sh", "-c", text]
        else:
            ctx.add("secret" if program.alone == "variables" else program.alone or "calc")
            return
    start, outside = len(found.parts), (found.directory, found.elsewhere)
    if program.place:
        found.directory, found.elsewhere = "", f"{ctx.target()} {found.elsewhere}"
        ctx.session.settings += [word for word in ctx.words[1 : -len(inner)] if " " not in word]
        for text in call.pick(*program.shell):
            ctx.session.script(text)
    if program.joins and inner is call.command:
        ctx.session.script(" ".join(inner))
    else:
        ctx.session.run(inner, ctx.command)
    if program.place:
        found.directory, found.elsewhere = outside
    if program.name in _AS_ANOTHER_USER:
        # A yes for a command does not cover the same command with another user's rights.
        user = "".join(call.pick("-u", "--user")[-1:]) or "root"
        for part in found.parts[start:]:
            part.detail = ", ".join(filter(None, [part.detail, f"as {user}"]))
    if program.place == "remote":
        parts = found.parts[start:]
        changes = any(part.tier >= T2 and part.basis is not Basis.UNKNOWN for part in parts)
        fed = ctx.command.upstream or any(op == "<" for op, _ in ctx.command.redirects)
        ctx.add("operate" if changes else "send" if fed else "query")


def trap(ctx: CommandContext) -> None:
    ctx.add("calc")
    for action in ctx.call.operands[:-1][:1]:
        ctx.session.script("" if action == "-" else action)


def keystrokes(ctx: CommandContext) -> None:
    """`tmux send-keys`. Whatever runs in the pane gets the text, and that may be a shell."""
    ctx.add("run")
    keys = ["\n" if _KEY_NAME.fullmatch(word) else word for word in ctx.call.operands]
    ctx.session.script(" ".join(keys))


def shell(ctx: CommandContext) -> None:
    """`sh -c TEXT`, `sh FILE`, or a shell that reads its input."""
    call = ctx.call
    if call.has("-n") and not call.has("-c"):
        ctx.add("check")
    elif call.has("-c") and call.command:
        text, *arguments = call.command
        if len(arguments) > 1:
            text = re.sub(r'"?\$[@*]"?', lambda _: " ".join(arguments[1:]), text, count=1)
        ctx.session.script(text)
    elif call.command and not call.has("-s") and not call.command[0].startswith(("/dev/", "-")):
        ctx.session.run(call.command, ctx.command, script=True)
    elif (fed := ctx.stdin()) is not None:
        ctx.session.script(fed)
    else:
        ctx.unknown("runs commands that the call does not show")


def source(ctx: CommandContext) -> None:
    path = ctx.call.command[0] if ctx.call.command else ""
    if files.holds_secrets(path):
        files.read(ctx.found, expand_path(path)[0], ctx.subject, contents=False)
        ctx.add("login", f"file:{path}")
    elif _PROFILE.search(path):
        ctx.add("read")
    else:
        shell(ctx)


def xargs(ctx: CommandContext) -> None:
    call, upstream = ctx.call, ctx.command.upstream
    if (text := ctx.stdin()) is not None:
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
    _run_for_each(ctx, words if any(mark in w for w in words) else [*words, mark], mark, items)


def find(ctx: CommandContext) -> None:
    words, found = ctx.words, ctx.found
    for root in _roots(words):
        files.read(found, root, ctx.subject, contents=False)
    remaining = iter(words)
    for word in remaining:
        if word in _FIND_RUNS:
            inner = list(takewhile(lambda word: word not in (";", "+"), remaining))
            _run_for_each(ctx, inner, "{}", _found_paths(words))
        elif word == "-delete":
            for path in _found_paths(words):
                files.delete(found, path, "`find -delete`", recursive=True)
        elif word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            files.write(found, next(remaining, files.UNKNOWN_PATH), ctx.subject)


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


def _run_for_each(ctx: CommandContext, words: list[str], mark: str, items: list[str]) -> None:
    if all(word == mark or mark not in word for word in words):
        ctx.found.spend(len(items) * words.count(mark))
        ctx.session.run(
            [w for word in words for w in (items if word == mark else [word])], Command()
        )
        return
    for item in items or [files.UNKNOWN_PATH]:
        ctx.found.spend(len(item) * sum(word.count(mark) for word in words) // 100)
        ctx.session.run([word.replace(mark, item) for word in words], Command())


def cd(ctx: CommandContext) -> None:
    command, found = ctx.command, ctx.found
    folder = ctx.call.operands[0] if ctx.call.operands else "~"
    if folder == "-" or ctx.call.label == "popd":
        folder = "$OLDPWD"
    ctx.add("calc")
    # Each command of a pipeline has a shell of its own.
    if not (command.upstream or command.downstream):
        found.directory = files.locate(found, expand_path(folder)[0])


def print_(ctx: CommandContext) -> None:
    """`echo` shows a secret unless it hands it straight to a program that needs it."""
    secret = next(filter(is_secret_name, ctx.command.variables), "")
    if secret and not _is_handed_on(ctx.command):
        ctx.add("secret", f"env:{secret}")
    else:
        ctx.add("calc")


def _is_handed_on(command: Command) -> bool:
    if command.output or not (command.downstream and command.downstream.words):
        return False
    program = find_program(command.downstream.words[0])
    return program is None or program.default not in ("read", "calc", "xargs")


def variables(ctx: CommandContext) -> None:
    """`printenv NAME`, `export NAME=value`, and the forms of them that list everything."""
    operands, call = ctx.call.operands, ctx.call
    ctx.session.assign(list(filter(ASSIGNMENT.match, operands)))
    shown = operands if call.label == "printenv" or call.has("-p") else []
    after = ctx.command.downstream.words if ctx.command.downstream else []
    # A search for harmless words shows only the variables that hold them.
    if not operands and not may_pick_secrets(wanted := searched_names(after)):
        operands = wanted
    holder = ctx.command.captured_by
    if not operands and call.label == "export" and holder and _only_assigns(holder):
        # Setup scripts keep `$(export -p)` in a variable, to find what a later step has set.
        ctx.add("expose", "env:*")
    elif secrets := [name for name in shown if is_secret_name(name)] if operands else ["*"]:
        ctx.add("secret", f"env:{secrets[0]}")
    else:
        ctx.add("calc")


def _only_assigns(command: Command) -> bool:
    return all(map(ASSIGNMENT.match, command.words))


READERS = {
    reader.__name__.rstrip("_"): reader
    for reader in (wrap, trap, keystrokes, shell, source, xargs, find, cd, print_, variables)
}
