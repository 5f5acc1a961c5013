"""Readers for interpreters and task runners, which run code that a name stands for."""

import re

from tierwatch.classifier import files
from tierwatch.classifier.effects import EFFECTS
from tierwatch.classifier.inference import effect_of_task, riskiest
from tierwatch.classifier.shell.programs import find_program
from tierwatch.classifier.shell.step import Step
from tierwatch.classifier.shell.syntax import ASSIGNMENT

_SUBSTITUTION = re.compile(r"s([/|#])(?:(?:\\.|(?!\1|@\{|\$\{\\|\(\?\{)[^\\])*+\1){2}[gimsx]*;?")
TRUSTED_GUESSES = {"build", "check", "plan", "edit"}


def effect_of_script(path: str, arguments: list[str]) -> str:
    """By the script's name, and by its first argument when that is a subcommand."""
    folder, _, name = path.rpartition("/")
    kind = effect_of_task(name.rpartition(".")[0] or name)
    asked = effect_of_task(arguments[0]) if arguments else ""
    if not kind and not asked and folder.rpartition("/")[2] in ("test", "tests"):
        return "build"
    return riskiest(kind, asked) or "run"


def task(step: Step) -> None:
    """`make a b`: every operand is a task."""
    names = [n for n in step.call.pick("all") if not n.isdigit() and not ASSIGNMENT.match(n)]
    # Before another task, `clean` is part of building.
    _tasks(step, [name for name in names if name != "clean"] or names)


def package_script(step: Step) -> None:
    """`npm run NAME` or `yarn NAME`, where the name may also be an installed program."""
    names = step.call.pick("first")
    if not names:
        step.add("read")
    elif not effect_of_task(names[0]) and find_program(names[0]):
        step.session.run(step.words[step.words.index(names[0], 1) :], step.command)
    elif "--dry-run" in step.call.operands:
        step.add("plan")
    else:
        _tasks(step, names)
        if "--fix" in step.words or "--write" in step.words:
            step.add("edit")


def _tasks(step: Step, names: list[str]) -> None:
    if not names:
        step.add("build")
    for name in names:
        step.found.spend(4)
        kind = effect_of_task(name[:200]) or "run"
        step.add(kind, f"task:{name}" if EFFECTS[kind].axes.target != "workspace" else "")
        step.found.parts[-1].guessed = True


def script(step: Step) -> None:
    """An interpreter other than Python, whose inline code is not read."""
    call = step.call
    if call.command and not call.pick(*call.program.code) and call.command[0] != "-":
        step.session.run(call.command, step.command, script=True)
    else:
        step.unknown("runs code that is not read")


def in_place(step: Step) -> None:
    """`perl -pi -e 's/a/b/' FILE`, which is `sed -i` if the code is only a substitution."""
    call = step.call
    if not all(map(_SUBSTITUTION.fullmatch, call.pick(*call.program.code) or [""])):
        step.unknown("runs code that is not read")
    for path in call.command or [files.UNKNOWN_PATH]:
        files.write(step.found, path, step.subject)


def python(step: Step) -> None:
    from tierwatch.classifier.python import judge

    call = step.call
    if call.has("-m") and call.command:
        known = find_program(call.command[0]) is not None
        module = call.command[0] if known else call.command[0].replace(".", "/") + ".py"
        step.session.run([module, *call.command[1:]], step.command)
    elif call.has("-c") and call.command:
        judge(step.found, call.command[0], step.subject, step.session.judge)
    elif call.command and call.command[0] != "-":
        is_listed = find_program(f"./{call.command[0].rpartition('/')[2]}") is not None
        words = [f"./{call.command[0]}", *call.command[1:]] if is_listed else call.command
        step.session.run(words, step.command, script=True)
    elif (code := step.stdin()) is not None:
        judge(step.found, code, step.subject, step.session.judge)
    else:
        step.unknown("runs code that the call does not show")


READERS = {reader.__name__: reader for reader in (task, package_script, script, in_place, python)}
