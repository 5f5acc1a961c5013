"""Readers for interpreters, which run code from an argument, from their input or from a file.

Each language's reader is imported when it is first needed, to keep the start of a hook short.
"""

import base64
import re

from tierwatch.classifier import files
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.shell.context import CommandContext
from tierwatch.classifier.shell.programs import find_program

# Perl runs code inside a pattern or a replacement after `@{`, `${\`, `(?{` and `(??{`.
_PERL_TEXT = r"(?:\\.|(?!(?P=end)|@\{|\$\{(?!\w+\})|\$\w+\[|\(\?\??\{)[^\\])*+(?P=end)"
_PERL_FILTER = lazy_regex(
    rf"""(?:\s*(?:(?P<replaces>s)|print(?: "?\$\w(?:\\n)?"?)? (?:if|unless) m?)(?P<end>[/|#!~,])"""
    rf"{_PERL_TEXT}(?(replaces){_PERL_TEXT})[gimsx]*\s*(?:;|\Z))",
    re.DOTALL,
)
# PowerShell's options that take a value. Any start of a name will do.
_POWERSHELL_VALUES = (
    *("executionpolicy", "ep", "windowstyle", "workingdirectory", "wd", "version", "inputformat"),
    *("if", "outputformat", "of", "configurationname", "settingsfile", "psconsolefile"),
)
_CMD_RUNS = lazy_regex(r"(?:/+\w(?::\w+)?)*?/+[ckr](.*)", re.IGNORECASE | re.DOTALL)


def script(ctx: CommandContext) -> None:
    """An interpreter whose inline code is not read."""
    call = ctx.call
    if call.command and not call.pick(*call.program.code) and call.command[0] != "-":
        ctx.session.run(call.command, ctx.command, script=True)
    else:
        ctx.unknown("runs code that is not read")


def one_liner(ctx: CommandContext) -> None:
    """`perl -pi -e 's/a/b/' FILE`, which is `sed` if the code only substitutes or picks lines."""
    call = ctx.call
    if not all(map(_only_filters, call.pick(*call.program.code) or [""])):
        ctx.unknown("runs code that is not read")
    if call.has("-i"):
        for path in call.command or [files.UNKNOWN_PATH]:
            files.write(ctx.found, path, ctx.subject)
        return
    ctx.add("read")
    for path in call.command:
        files.read(ctx.found, path, ctx.subject)


def _only_filters(code: str) -> bool:
    at, code = 0, code.rstrip()
    while statement := _PERL_FILTER.match(code, at):
        at = statement.end()
    # Perl can show a secret variable, and Ruby runs the code in `#{…}`.
    return 0 < at == len(code) and "$ENV" not in code and "#{" not in code


def python(ctx: CommandContext) -> None:
    call = ctx.call
    if call.has("-m") and call.command:
        known = find_program(call.command[0]) is not None
        module = call.command[0] if known else call.command[0].replace(".", "/") + ".py"
        ctx.session.run([module, *call.command[1:]], ctx.command)
    elif not call.has("-c") and call.command and call.command[0] != "-":
        is_listed = find_program(f"./{call.command[0].rpartition('/')[2]}") is not None
        words = [f"./{call.command[0]}", *call.command[1:]] if is_listed else call.command
        ctx.session.run(words, ctx.command, script=True)
    elif (code := call.command[0] if call.has("-c") and call.command else ctx.stdin()) is not None:
        from tierwatch.classifier.code.python import judge

        judge(ctx.found, code, ctx.subject, ctx.session.judge)
    else:
        ctx.unknown("runs code that the call does not show")


def javascript(ctx: CommandContext) -> None:
    call = ctx.call
    # In `node -p -e CODE`, one flag is taken for the value of the other.
    given = call.pick(*call.program.code)
    texts = [text for text in given if text not in call.program.code] or (
        given and call.command[:1]
    )
    if not texts and call.command and call.command[0] != "-":
        ctx.session.run(call.command, ctx.command, script=True)
        return
    if not texts and (fed := ctx.stdin()) is not None:
        texts = [fed]
    preloaded = call.pick("-r", "--require", "--import", "--loader", "--preload")
    if any(module.startswith((".", "/", "data:")) for module in preloaded):
        ctx.add("run")
    if not texts:
        ctx.unknown("runs code that the call does not show")
    for text in texts:
        from tierwatch.classifier.code.javascript import judge

        judge(ctx.found, text, ctx.subject, ctx.session.judge)


def powershell(ctx: CommandContext) -> None:
    from tierwatch.classifier.shell.windows.paths import to_posix
    from tierwatch.classifier.shell.windows.powershell import judge

    option, rest, folder = _powershell_options(ctx.words[1:])
    # With no option, `pwsh` takes a file and Windows PowerShell takes a command.
    is_file = option == "file" or (not option and ctx.call.label.lower().startswith("pwsh"))
    directory = ctx.found.directory
    if folder:
        ctx.found.directory = files.locate(ctx.found, to_posix(folder))
    if is_file and rest[:1] not in ([], ["-"]):
        ctx.session.run([to_posix(word) for word in rest], ctx.command, script=True)
    else:
        text = ctx.stdin() if rest[:1] in ([], ["-"]) else " ".join(rest)
        if text and option == "encodedcommand":
            text = _decode(rest[0])
        if text is None:
            ctx.unknown("runs commands that the call does not show")
        else:
            judge(ctx.session, ctx.found, text)
    ctx.found.directory = directory


def _powershell_options(words: list[str]) -> tuple[str, list[str], str]:
    """The option that says what to run, the words after it, and the folder to run it in."""
    at, folder = 0, ""
    while at < len(words) and re.fullmatch(r"(--?|/)[A-Za-z]+", words[at]):
        typed = words[at].lstrip("-/").lower()
        typed = {"ec": "encodedcommand", "cwa": "command"}.get(typed, typed)
        at += 1
        for option in ("command", "commandwithargs", "encodedcommand", "file"):
            if option.startswith(typed):
                return option, words[at:], folder
        if typed != "i" and any(option.startswith(typed) for option in _POWERSHELL_VALUES):
            folder = "".join(words[at : at + 1]) if typed.startswith(("wd", "wo")) else folder
            at += 1
    return "", words[at:], folder


def _decode(encoded: str) -> str | None:
    try:
        return base64.b64decode(encoded, validate=True).decode("utf-16-le")
    except ValueError:
        return None


def cmd(ctx: CommandContext) -> None:
    from tierwatch.classifier.shell.windows.cmd import judge

    for at, word in enumerate(ctx.words[:8]):
        if runs := _CMD_RUNS.fullmatch(word):
            words = [word for word in (runs[1], *ctx.words[at + 1 :]) if word]
            # The calling shell puts quotes back around an argument that has a space.
            quoted = [f'"{word}"' if " " in word and words[1:] else word for word in words]
            ctx.add("calc")
            judge(ctx.session, ctx.found, " ".join(quoted))
            return
    ctx.unknown("runs commands that the call does not show")


READERS = {
    reader.__name__: reader for reader in (script, one_liner, python, javascript, powershell, cmd)
}
