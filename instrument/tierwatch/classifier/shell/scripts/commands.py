"""Works out which scripts or recipes a command runs."""

from typing import NamedTuple

from tierwatch.classifier import files
from tierwatch.classifier.findings import Findings
from tierwatch.classifier.script_texts import SCRIPT_RUNNERS, ScriptName
from tierwatch.classifier.shell.programs import Invocation
from tierwatch.classifier.shell.syntax import ASSIGNMENT

# These commands of a package manager run the script of that name. `bun test` does not.
_SHORT_FORMS = {"test": "test", "t": "test", "tst": "test", "start": "start", "stop": "stop"}
_FILE_FLAGS = ("-f", "--file", "--justfile")
_PACKAGE_FLAGS = ("--filter", "-F", "--workspace")
_ALL_PACKAGES = ("-r", "--recursive", "--workspaces")
# With any other flag, the runner may run something else than what was read.
_PLAIN_FLAGS = {"--", "-s", "--silent", "-q", "--quiet", "--if-present", "-j", "--jobs", "-k"}
_PLAIN_FLAGS |= {"--no-print-directory", *_FILE_FLAGS, *_PACKAGE_FLAGS}
_RUNS_NOTHING = {"--help", "--dry-run", "--list", "--summary", "--show", "--dump", "--version"}


class ScriptRun(NamedTuple):
    names: list[ScriptName]
    arguments: list[str]
    # False if a flag or a variable on the command line may change what the scripts do.
    is_plain: bool


def of_file(found: Findings, words: list[str]) -> ScriptRun | None:
    # A script acts on these flags in ways that cannot be followed.
    if not _RUNS_NOTHING.isdisjoint(words):
        return None
    name = ScriptName("file", found.directory or ".", files.locate(found, words[0]))
    return ScriptRun([name], words[1:], is_plain=True)


def of_runner(found: Findings, call: Invocation, words: list[str]) -> ScriptRun | None:
    if call.has(*_RUNS_NOTHING, *call.program.dry_run):
        return None
    directory = found.directory
    for folder in call.folders:
        found.directory = files.locate(found, folder)
    folder, found.directory = found.directory or ".", directory
    if SCRIPT_RUNNERS[call.label] == "package":
        return _package_script(call, words, folder)
    return _recipes(call, folder)


def _package_script(call: Invocation, words: list[str], folder: str) -> ScriptRun | None:
    if call.pattern.kind in ("", "package_script"):
        typed = name = "".join(call.pick("first"))
    else:
        typed = "".join(call.operands[:1])
        name = "" if call.label == "bun" else _SHORT_FORMS.get(typed, "")
    if not name:
        return None
    at = words.index(typed, 1)
    arguments = words[at + 1 :]
    if call.label == "npm":
        # npm keeps the flags before `--` for itself.
        at = words.index("--") if "--" in arguments else len(words)
        arguments = words[at + 1 :]
    own = {word.partition("=")[0] for word in words[1:at] if word.startswith("-")}
    packages = call.pick(*own.intersection(_PACKAGE_FLAGS))
    if call.operands[0] == "workspace":
        packages = call.operands[1:2]
    elif call.label == "npm" and "-w" in words[: at - 1]:
        packages = [words[words.index("-w") + 1]]
    elif not packages and (call.operands[0] == "workspaces" or own.intersection(_ALL_PACKAGES)):
        packages = ["*"]
    names = [ScriptName("packages", folder, name, each) for each in packages]
    is_plain = own <= {*_PLAIN_FLAGS, *call.program.chdir} and call.operands[0] != "workspaces"
    arguments = arguments[1:] if arguments[:1] == ["--"] else arguments
    return ScriptRun(names or [ScriptName("package", folder, name)], arguments, is_plain)


def _recipes(call: Invocation, folder: str) -> ScriptRun | None:
    runner, operands = SCRIPT_RUNNERS[call.label], call.pick("all")
    if call.pattern.kind not in ("", "task"):
        return None
    # Words after mise's task are its arguments, while make and just take more recipes.
    arguments = [*operands[1:], *call.command] if runner == "mise" else call.command
    operands = operands[:1] if runner == "mise" else operands
    recipes = [word for word in operands if not word.isdigit() and not ASSIGNMENT.match(word)]
    chosen = "".join(call.pick(*_FILE_FLAGS)[-1:])
    flags = {flag.partition("=")[0].rstrip("0123456789") for flag in call.flags}
    is_plain = flags <= {*_PLAIN_FLAGS, *call.program.chdir} and "=" not in "".join(operands)
    is_plain &= len(call.pick(*_FILE_FLAGS)) < 2
    names = [ScriptName(runner, folder, recipe, chosen) for recipe in recipes or [""]]
    return ScriptRun(names, arguments, is_plain)
