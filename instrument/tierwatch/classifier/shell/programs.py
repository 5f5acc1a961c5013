"""Loads a program's rules, and splits its command line into flags and operands by them.

For `curl -sXPOST a.example`, the rules say that `-X` takes a value. So the flags include `-s` and
`-X` with the value `POST`, and the one operand is `a.example`.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import NO_MATCH, Pattern, Patterns, RuleTables

_OPERANDS = {
    "all": slice(None),
    "first": slice(1),
    "rest": slice(1, None),
    "last": slice(-1, None),
    "leading": slice(-1),
}
_VERSION_SUFFIX = lazy_regex(r"(?<=.)@[^/]*$|\.(exe|cmd|bat)$")
_INSTALLED = lazy_regex(
    r"(^[/~$]|env|vendor|node_modules).*(bin|Scripts)$"
    r"|^[/~$].*/(libexec|\.?dotnet(/tools)?|shims|platform-tools|emulator|Contents/MacOS)$"
)
# An approver cares about these flags, whichever program takes them.
_NOTABLE = frozenset(
    ("--force", "--global", "--system", "--no-verify", "--privileged", "--purge", "--delete")
)
# These take free text in any program, so in `--message --dry-run` the second word is no flag.
_TEXT_FLAGS = ("--message", "--description", "--title", "--subject", "--reason", "--notes")
_TARGET_PIECE = lazy_regex(r"(\S*)\{([^}]*)\}")


class Program:
    """One table of `data/programs`. docs/classifier.md describes the keys."""

    def __init__(self, name: str, table: dict[str, Any]) -> None:
        def words(key: str) -> tuple[str, ...]:
            return tuple(table.pop(key, "").split())

        def template(key: str) -> list[tuple[str, list[str]]]:
            pieces = _TARGET_PIECE.findall(table.pop(key, ""))
            return [(label, choices.split("|")) for label, choices in pieces]

        self.name = name
        self.default: str = table.pop("default", "")
        self.alone: str = table.pop("alone", "")
        self.also: str = table.pop("also", "")
        self.target, self.scope = template("target"), template("scope")
        self.notable = _NOTABLE.union(words("notable"))
        self.place: str = table.pop("place", "")
        self.api: str = table.pop("api", "")
        self.whole_flags: bool = table.pop("whole_flags", False)
        self.passes_on: bool = table.pop("passes_on", False)
        self.joins: bool = table.pop("joins", False)
        self.command_at: int | None = table.pop("command_at", None)
        self.opaque = re.compile(table.pop("opaque")) if "opaque" in table else None
        self.lists_dry_run = "dry_run" in table
        self.dry_run = frozenset(("--dry-run", "--dryrun", *words("dry_run")))
        self.recursive = frozenset(words("recursive"))
        self.instead_of_first = frozenset(words("instead_of_first"))
        self.command_after = frozenset(words("command_after"))
        self.filters = words("filters")
        self.production = words("production")
        self.chdir, self.hosts = words("chdir"), words("hosts")
        self.code, self.shell = words("code"), words("shell")
        self.reads, self.lists, self.files = words("reads"), words("lists"), words("files")
        self.writes, self.deletes = words("writes"), words("deletes")
        roles = self.chdir + self.hosts + self.code + self.shell + self.reads + self.writes
        roles += self.filters
        flags = (role for role in roles if role[0] == "-")
        self.values = frozenset((*words("values"), *flags, *_TEXT_FLAGS))
        self.attached, self.pairs = frozenset(words("attached")), frozenset(words("pairs"))
        self.takes_paths = any(
            (self.reads, self.lists, self.files, self.writes, self.deletes, self.filters)
        )
        self.patterns = Patterns(table)


PROGRAMS = RuleTables("programs/*.toml", Program)


def find_program(word: str) -> Program | None:
    """The rules for `git`, `/usr/bin/git`, `git.exe`, `wrangler@3` or `python3.12`."""
    if program := PROGRAMS.get(word):
        return program
    folder, _, name = _VERSION_SUFFIX.sub("", word[-256:]).rpartition("/")
    if folder[:1] == "@":
        # The npm package `@playwright/test` is `playwright`, and `@acme/cat` is not `cat`.
        program = PROGRAMS.get(folder[1:] if name in ("cli", "test") else name)
        return program if program and program.default not in ("read", "calc", "print") else None
    # `./scripts/test` is the project's own script, and not the system's `test`.
    if folder and not _INSTALLED.search(folder):
        return PROGRAMS.get(f"./{name}")
    return PROGRAMS.get(name) or PROGRAMS.get(name.lower().rstrip("0123456789.-"))


@dataclass(slots=True)
class Invocation:
    program: Program
    # The program and its subcommands as typed, for the reason.
    label: str
    # Flags with their values. A flag given a value is also listed as `--flag=value`.
    flags: dict[str, list[str]] = field(default_factory=dict)
    operands: list[str] = field(default_factory=list)
    # The words from which a wrapper's inner command starts.
    command: list[str] = field(default_factory=list)
    # How many operands are subcommands.
    consumed: int = 0
    pattern: Pattern = NO_MATCH
    folders: list[str] = field(default_factory=list)

    def has(self, *flags: str) -> bool:
        return not self.flags.keys().isdisjoint(flags)

    def pick(self, *roles: str) -> list[str]:
        """The values of the named flags, and the operands at the named positions."""
        picked: list[str] = []
        for role in roles:
            if role[0] == "-":
                if role in self.flags:
                    picked += self.flags[role]
            elif role.isdigit():
                picked += self.operands[int(role) : int(role) + 1]
            elif self.program.instead_of_first.isdisjoint(self.flags):
                picked += self.operands[self.consumed :][_OPERANDS[role]]
            elif role != "last":
                picked += self.operands[self.consumed :]
        return picked

    def named_target(self, folder: str) -> str:
        """Fill `repo:{-R|.} pr:#{1}`, where `.` is the folder. Pieces with no value are dropped."""
        pieces = []
        for label, choices in self.program.target:
            for choice in choices:
                if choice[0] == "-" and choice not in self.flags:
                    continue
                if values := self.pick(choice) if choice[0] in "-0123456789" else [choice]:
                    pieces.append(label + (folder if values[0] == "." else values[0]))
                    break
        return " ".join(pieces)

    def named_scope(self) -> str:
        """Fill `branch:{rest}` once for each value."""
        scope = self.program.scope
        return " ".join(label + value for label, roles in scope for value in self.pick(*roles))

    def subject(self) -> str:
        """The program, its subcommands and the flags that matter, as in `git reset --hard`."""
        if not self.flags and not self.consumed:
            return f"`{self.label}`"
        words = [self.label, *self.operands[: self.consumed - self.pattern.free]]
        notable = self.program.notable.intersection(self.flags)
        for choices in self.pattern.flags:
            notable |= {flag.partition("=")[0] for flag in self.flags if flag in choices}
        return f"`{' '.join(words + sorted(notable) if notable else words)}`"


def read_arguments(program: Program, words: list[str]) -> Invocation:
    call = Invocation(program, words[0].rpartition("/")[2].replace(" ", "_"))
    at, end, flags_ended = 1, len(words), False
    while at < end:
        word, program = words[at], call.program
        at += 1
        if word == "--" and not flags_ended:
            flags_ended, call.flags["--"] = True, []
            names_task = program.passes_on and call.operands[-1:] not in ([], ["run"])
            if program.command_at == -1 or names_task:
                call.command = words[at:]
                break
        elif word[:1] == "-" and word != "-" and not flags_ended:
            if not call.operands and (mode := f"{call.label}:{word}") in PROGRAMS.names:
                # A flag can make another program of it, as `bun -e` does.
                call.program = PROGRAMS.get(mode) or program
            taken = _read_flag(call, word, words[at : at + 1])
            if word in program.command_after:
                call.command = words[at:]
                break
            at += 2 if word in program.pairs else taken
        elif word[:1] == "+" and program.name in ("cargo", "sh"):
            # Skip a toolchain such as `+nightly`, or a shell option that is turned off.
            continue
        elif not call.operands and (inner := PROGRAMS.get(f"{program.name}:{word}")):
            call.program, call.label = inner, f"{call.label} {word}"
            # Flags before a subcommand are the parent's, and so is the folder that they name.
            call.folders += call.pick(*program.chdir)
        elif len(call.operands) == program.command_at:
            call.command = words[at - 1 :]
            break
        else:
            call.operands.append(word)
    if call.flags and call.program.chdir:
        call.folders += call.pick(*call.program.chdir)
    return call


def _read_flag(call: Invocation, word: str, following: list[str]) -> int:
    """Record a flag or a cluster of them, and return how many further words it took."""
    takes_value = call.program.values
    name, equals, value = word.partition("=")
    if following == [""] and word in call.program.attached:
        # BSD's `sed -i ''` takes an empty word for its value.
        call.flags[word] = []
        return 1
    if (
        value == "false"
        and name not in takes_value
        and (word[1] == "-" or call.program.whole_flags)
    ):
        # A switch that is turned off, such as `--fix=false`, must not match `--fix`.
        call.flags.pop(name, None)
        call.flags[word] = []
        return 0
    if word[1] != "-" and name not in takes_value and not call.program.whole_flags:
        letters, value_at = _split_cluster(call.program, word[:16])
        for flag in (name, *letters):
            call.flags.setdefault(flag, [])
        if value_at:
            name = letters[-1]
            equals = value = word[value_at:]
    values = call.flags.setdefault(name, [])
    given = [value] if equals else following if name in takes_value else []
    if given:
        values += given
        call.flags[f"{name}={given[0]}"] = []
    return 0 if equals else len(given)


@lru_cache(maxsize=4096)
def _split_cluster(program: Program, word: str) -> tuple[list[str], int | None]:
    """The flags in a word such as `-sXPOST`, and where the value starts if the last takes one."""
    flags = []
    for position, letter in enumerate(word[1:], 2):
        flags.append(f"-{letter}")
        if flags[-1] in program.values or flags[-1] in program.attached:
            return flags, position
        if not letter.isalnum():
            # No cluster holds punctuation, so `-Dname=x` is one flag and its value.
            return flags[:1], None
    return flags, None
