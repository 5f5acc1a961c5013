"""Judges a script, or a program that has no rules, by its name and its subcommand."""

from collections.abc import Callable
from functools import partial

from tierwatch.classifier import files
from tierwatch.classifier.effects import EFFECTS, T3, T4
from tierwatch.classifier.findings import Findings, fingerprint
from tierwatch.classifier.inference import effect_of_words, riskiest
from tierwatch.classifier.names import words_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import word_set
from tierwatch.classifier.shell import runners
from tierwatch.classifier.shell.context import Shell
from tierwatch.classifier.shell.programs import PROGRAMS, find_program
from tierwatch.classifier.shell.syntax import Command
from tierwatch.classifier.tasks import effect_of_task
from tierwatch.vocabulary import Basis

# How far into an unknown program's arguments a wrapped command is looked for, without a `--`.
_WRAPPER_REACH = 8
_SCRIPT = lazy_regex(r"\.(sh|bash|zsh|py|js|mjs|cjs|ts|mts|tsx|rb|pl|php|ps1)$")
# A program in one of these folders is the project's own code, like a script or `cargo run`.
_OWN_CODE = lazy_regex(
    r"^(?!.*(?:node_modules|vendor|env)/)(?:.*/)?"
    r"(?:bin|scripts?|dist|build|(?:target|\.build)/(?:[\w-]+/)?(?i:debug|release))/"
)
# This finds a command in another language's code, or in a git alias.
_SPAWNED = lazy_regex(
    r"""(?:exec|execSync|spawn|spawnSync|system|popen)[( ]+["'`]([^"'`]+)|=!(.+)"""
)
_NOT_A_VERB = lazy_regex(r"^-|[\s/.=]")
_SUBCOMMAND = lazy_regex(r"[a-z][a-z:_-]{0,30}")


def judge(session: Shell, found: Findings, words: list[str], *, script: bool) -> None:
    """`script` says that the first word is a file to be run."""
    name = words[0].rpartition("/")[2]
    target, subject = f"program:{words[0]}", f"`{name}`"
    own = words[: words.index("--", 1)] if "--" in words[1:] else words
    leading = [word for word in own[1:4] if not _NOT_A_VERB.search(word)]
    places = [*session.settings, *(word for word in words if " " not in word)]
    computed = "$" in name or "`" in name
    # A program that tierwatch does not know may ignore these flags, so they lower it only to T3.
    harmless_flag = "--help" in own or "-help" in own or "--dry-run" in own
    path = files.locate(found, words[0]) if script or "/" in words[0] else ""
    start = len(found.parts)
    is_own = "/" in words[0] and not computed and files.is_inside(found, words[0])
    is_script = script or _SCRIPT.search(name)
    if not computed and (is_script or (is_own and _OWN_CODE.search(path))):
        kind = runners.effect_of_script(words[0], leading)
        kind = kind if is_script else riskiest(kind, _effect_of_subcommand(leading))
        tier = EFFECTS[kind].tier
        # The name of a file that the call has just written says nothing of what is in it.
        if (harmless_flag and tier > T3) or (tier < T3 and path in found.writes):
            kind = "run"
        found.add(kind, target, subject, places=() if harmless_flag else places)
        found.parts[-1].guessed = True
    else:
        is_file = "/" in words[0]
        kind = _effect_of_subcommand(leading)
        kind = riskiest(kind, effect_of_task(name) if is_file or not kind else "")
        is_risky = bool(kind) and EFFECTS[kind].tier >= T3
        if kind and not (harmless_flag and is_risky):
            found.add(kind, target, subject, Basis.INFERRED, places)
        # A harmless name is trusted only for one of the project's files, such as `./test`.
        if not (is_own and kind in runners.TRUSTED_GUESSES):
            why = "is only known when it runs" if computed else "is not a known program"
            found.unknown(target, subject, why)
    verb = words[1] if words[1:] and _SUBCOMMAND.fullmatch(words[1]) else ""
    for part in found.parts[start:]:
        # A yes to `tool purge --dry-run` must not cover `tool purge`.
        part.verb = verb
        part.detail = fingerprint(words) if computed else "with no effect" * harmless_flag
        part.scope += f" {found.folder_scope()}"
    find_wrapped(session, found, words, quoted="-c" in words)
    if path.endswith(".sh") and (text := session.saved_texts.pop(path, "")):
        _keep_if_risky(found, partial(session.script, text))


def _effect_of_subcommand(leading: list[str]) -> str:
    """By the words up to the verb, and a short object: only `show` in `show remove-old-flag`."""
    chosen: list[str] = []
    for word in leading:
        pieces = words_of(word)
        if not effect_of_words(chosen):
            if not chosen or len(pieces) < 3 or effect_of_words(pieces[:1]):
                chosen += pieces
        elif len(pieces) == 1 or (len(pieces) == 2 and not effect_of_words(pieces[:1])):
            chosen += pieces
    return effect_of_words(chosen)


def find_wrapped(session: Shell, found: Findings, words: list[str], *, quoted: bool) -> None:
    """Look for a risky command among the arguments of a program that may be a wrapper."""
    marked = words.index("--", 1) + 1 if "--" in words[1:-1] else len(words)
    plain = word_set("tasks.toml", "plain_words")
    for at, word in enumerate(words[1 : min(marked, _WRAPPER_REACH)], 1):
        if word in PROGRAMS.names and word not in plain and at + 1 < len(words):
            _keep_if_risky(found, partial(session.run, words[at:], Command()))
        elif quoted and " " in word:
            _keep_if_risky(found, partial(session.script, word))
        elif spawned := _SPAWNED.search(word):
            _keep_if_risky(found, partial(session.script, spawned[1] or spawned[2]))
    if inner := words[marked:]:
        if len(inner) == 1 and find_program(inner[0].partition(" ")[0]):
            _keep_if_risky(found, partial(session.script, inner[0]), guesses=True)
        else:
            _keep_if_risky(found, partial(session.run, inner, Command()), guesses=True)


def _keep_if_risky(found: Findings, judge: Callable[[], None], *, guesses: bool = False) -> None:
    """With `guesses`, a tier that comes only from a name counts too."""
    start, directory = len(found.parts), found.directory
    before = set(found.operations), set(found.hosts), set(found.reads), set(found.writes)
    found.spend((len(found.reads) + len(found.writes) + len(found.hosts)) // 20)
    judge()
    found.directory = directory
    inner = found.parts[start:]
    if not any(part.tier >= T4 and (guesses or not part.basis.unclassified) for part in inner):
        # An approval of `wrapper git commit` must not cover `wrapper git clean`.
        for does, target in {part.describe(): 0 for part in inner if part.tier >= T3}:
            found.parts[start - 1].detail += f" which {does}"
            found.parts[start - 1].scope += f" {target}"
        del found.parts[start:]
        found.operations, found.hosts, found.reads, found.writes = before
