"""Readers for task runners, which run code that a name stands for."""

import re

from tierwatch.classifier.effects import EFFECTS
from tierwatch.classifier.inference import riskiest
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import word_set
from tierwatch.classifier.shell.context import CommandContext
from tierwatch.classifier.shell.programs import find_program
from tierwatch.classifier.shell.syntax import ASSIGNMENT
from tierwatch.classifier.tasks import effect_of_task

# After a task, as in `mix test test/deploy_test.exs`, this is an argument and not a task.
_TEST_PATH = lazy_regex(r"(tests?|spec)/[\w/.-]*(/|\.(exs|rb|py|php)(:\d+)?)$")
_SOURCE_FILE = lazy_regex(r"\.[cm]?[jt]sx?$")
TRUSTED_GUESSES = {"build", "check", "plan", "edit"}


def effect_of_script(path: str, arguments: list[str]) -> str:
    """By the script's name, and by its first argument when that is a subcommand."""
    name = path.rpartition("/")[2]
    kind = effect_of_task(name.rpartition(".")[0] or name) or "run"
    # An argument only raises the effect: in `sync.sh test`, it may name an environment.
    return riskiest(effect_of_task(arguments[0]) if arguments else "", kind)


def task(ctx: CommandContext) -> None:
    """`make a b`: every operand is a task."""
    names = [n for n in ctx.call.pick("all") if not n.isdigit() and not ASSIGNMENT.match(n)]
    names[1:] = [name for name in names[1:] if not _TEST_PATH.match(name)]
    # Before another task, `clean` is part of building.
    _tasks(ctx, [name for name in names if name != "clean"] or names)


def package_script(ctx: CommandContext) -> None:
    """`npm run NAME` or `yarn NAME`, where the name may also be an installed program."""
    names = ctx.call.pick("first")
    if not names:
        ctx.add("read")
    elif _names_program(names[0]):
        ctx.session.run(ctx.words[ctx.words.index(names[0], 1) :], ctx.command)
    elif "--dry-run" in ctx.words:
        # npm keeps the flag for itself and runs the script, and any script may ignore it.
        ctx.add("run")
    else:
        _tasks(ctx, names)
        if "--fix" in ctx.words or "--write" in ctx.words:
            ctx.add("edit")


def _names_program(name: str) -> bool:
    """`yarn eslint` runs the program, while `yarn build` runs the project's script."""
    is_tool = not effect_of_task(name) or name in word_set("tasks.toml", "tools")
    return is_tool and find_program(name) is not None


def _tasks(ctx: CommandContext, names: list[str]) -> None:
    if not names:
        ctx.add("build")
    for name in names:
        ctx.found.spend(4)
        is_file = _SOURCE_FILE.search(name)
        kind = effect_of_script(name, []) if is_file else effect_of_task(name[:200]) or "run"
        ctx.add(kind, f"task:{name}" if EFFECTS[kind].axes.target != "workspace" else "")
        ctx.found.parts[-1].guessed = True


def installed(ctx: CommandContext) -> None:
    """`go tool NAME`, `go run HOST/NAME@latest` or `cargo sqlx`, which run another program."""
    word = ctx.call.operands[ctx.call.consumed - 1]
    name = re.sub(r"(/v\d+)?(@.*)?$", "", word).rpartition("/")[2]
    is_own = ctx.call.operands[0] == "run" and not re.match(r"\w[\w.-]*\.\w+/", word)
    if not is_own and find_program(name):
        ctx.session.run([name, *ctx.words[ctx.words.index(word, 1) + 1 :]], ctx.command)
    else:
        ctx.add("run")


READERS = {reader.__name__: reader for reader in (task, package_script, installed)}
