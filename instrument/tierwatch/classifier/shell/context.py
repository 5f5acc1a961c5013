"""Judges one command of a listed program, by the patterns and roles in its rules.

`git -C web reset --hard` matches `discard = "reset --hard"` in `data/programs/git.toml`. That
table's `chdir` and `target` keys then give the target `repo:web`.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

from tierwatch.classifier import files
from tierwatch.classifier.effects import EFFECTS, T4
from tierwatch.classifier.findings import Findings, fingerprint
from tierwatch.classifier.http import host_of
from tierwatch.classifier.inference import effect_of_words
from tierwatch.classifier.names import words_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.shell.programs import Invocation, find_program
from tierwatch.classifier.shell.syntax import Command
from tierwatch.vocabulary import Basis, Operation

_BRACES = lazy_regex(r"(?<!\$)\{([^{},]*(?:,[^{},]*)+)\}")
_HOME = lazy_regex(r"^\$(?:HOME\b|\{HOME\})")
_HERE = lazy_regex(r"^(?:\$PWD\b|\$\{PWD\}|\$\(pwd\)|`pwd`)")
_NAME = lazy_regex(r"[\w./@:#-]{1,80}")
_NETWORK = {Operation.NET_GET, Operation.NET_POST}
_OFF = {"false", "none", "no", "0"}
_CHANGES_FILES = ("edit", "download", "remove", "discard")
# These start a pathspec with which git leaves files out.
_LEFT_OUT = (":!", ":^", ":(exclude)")
_MAX_EXPANSIONS = 64
_MAX_PROGRAM_CHARS = 10_000
# A dry-run flag does not lower a command that reveals a secret or runs another command.
_NEVER_DRY = {"secret", "wrap", "shell", "python", "xargs", "find", "print", "variables"}
_NEVER_DRY |= {"javascript", "powershell", "cmd", "mint", "expose", "package_script"}
# Few programs of these kinds have a dry run, and some would take the flag for one more operand.
_SELDOM_DRY = {"remove", "place", "permissions", "dd", "request", "sql", "redis", "mongo", "wipe"}


def expand_path(path: str) -> list[str]:
    """The paths that a word stands for, as far as the word alone can say."""
    if "$" in path or "`" in path:
        path = _HERE.sub(".", _HOME.sub("~", path))
    if "{" not in path:
        return [path]
    paths, done = [path], []
    while paths:
        path = paths.pop()
        if braces := _BRACES.search(path, 0, files.MAX_PATH_CHARS):
            paths += [path.replace(braces[0], choice, 1) for choice in braces[1].split(",")]
        else:
            done.append(path)
        if len(paths) + len(done) > _MAX_EXPANSIONS:
            return [*done, files.UNKNOWN_PATH]
    return done


class Shell(Protocol):
    """What a command needs from the shell session that it runs in."""

    settings: list[str]
    saved_texts: dict[str, str]

    def judge(self, command: str | list[str]) -> None: ...
    def script(self, text: str) -> None: ...
    def run(self, words: list[str], command: Command, *, script: bool = False) -> None: ...
    def assign(self, assignments: list[str]) -> None: ...
    def find_wrapped(self, words: list[str], *, quoted: bool) -> None: ...


@dataclass(slots=True)
class CommandContext:
    session: Shell
    call: Invocation
    words: list[str]
    command: Command
    found: Findings
    subject: str = ""

    def judge(self, readers: Mapping[str, Callable[["CommandContext"], None]]) -> None:
        call, program, found = self.call, self.call.program, self.found
        kind = self._match()
        self.subject = call.subject()
        if (not kind or call.flags) and self._is_help(kind):
            # A package script is handed the flag, and may ignore it.
            names = call.pick("first") if kind == "package_script" else []
            self.add("run" if names and not find_program(names[0]) else "calc")
            return
        directory = found.directory
        for folder in call.folders:
            found.directory = files.locate(found, expand_path(folder)[0])

        if call.flags and kind not in _NEVER_DRY and self._is_dry_run(kind):
            self.add("plan")
        else:
            if kind in readers:
                readers[kind](self)
            elif kind:
                self.add(kind)
            else:
                self._infer()
            if program.takes_paths:
                self._touch_files(kind)
        if program.shell and not program.place:
            for text in call.pick(*program.shell):
                self.session.script(text)
        if program.opaque and self._matches(program.opaque) and not self._only_gets_setting(kind):
            self.unknown("can run or write what the call does not show")
        if call.folders:
            found.directory = directory

    def _match(self) -> str:
        call, program = self.call, self.call.program
        operands = call.operands
        call.pattern, call.consumed = program.patterns.match(operands, call.flags)
        if (
            not call.pattern.kind
            and call.flags
            and operands[1:]
            and self.words[1] is not operands[0]
        ):
            # In `npm -w web publish`, the first operand may be the value of an unlisted flag.
            retried, consumed = program.patterns.match(operands[1:], call.flags)
            if consumed and not effect_of_words(words_of(operands[0])):
                call.operands, call.consumed, call.pattern = operands[1:], consumed, retried
        kind = call.pattern.kind
        if not kind and program.alone and not (operands or call.command):
            kind = "" if call.pick(*program.shell) else program.alone
        return kind or program.default

    def _only_gets_setting(self, kind: str) -> bool:
        return kind == "read" and self.call.program.name == "git:config"

    def _matches(self, regex: re.Pattern[str]) -> bool:
        words = self.words[1:]
        return max(map(len, words), default=0) > _MAX_PROGRAM_CHARS or any(map(regex.search, words))

    def add(
        self, kind: str, target: str = "", basis: Basis = Basis.BUILTIN, detail: str = ""
    ) -> None:
        effect, found = EFFECTS[kind], self.found
        if not _NETWORK.isdisjoint(effect.operations):
            urls = [word for word in self.call.operands if "://" in word or word[:4] == "git@"]
            found.hosts.update(filter(None, map(host_of, urls + self.hosts())))
        if kind == "unknown":
            self.unknown("does what the call does not show", target)
            return
        local = kind in _CHANGES_FILES or (kind == "stage" and found.directory)
        if local and not self._names_paths():
            # With no path of its own, a command changes the folder that it runs in.
            files.write(found, ".", self.subject)
        if kind in ("run", "console") and not target:
            detail = self.fingerprint()
        target = target or self.target(local=effect.axes.target == "workspace")
        # A commit message or a file's name says nothing about production.
        lands = effect.in_production or effect.tier >= T4
        places = self.places() if lands else ()
        found.add(kind, target, self.subject, basis, places, detail, self._scope(target))

    def unknown(self, why: str, target: str = "") -> None:
        target = target or self.target()
        self.found.unknown(target, self.subject, why, self.fingerprint(), self._scope(target))
        self.session.find_wrapped(self.words, quoted=self.call.program.default == "unknown")

    def target(self, *, local: bool = False) -> str:
        call = self.call
        if call.program.target and (target := call.named_target(self.found.folder())):
            return target
        if local:
            return f"workspace:{self.found.directory or '.'}"
        program, *subcommands = call.label.split(" ")
        names = filter(_NAME.fullmatch, subcommands + call.operands[:4])
        return f"{program}:{'/'.join(names) or 'local'}"

    def _scope(self, target: str) -> str:
        """What the command acts on, beyond what its target names."""
        call = self.call
        if call.program.target or target.startswith(("workspace:", "file:", "db:", "host:")):
            return call.named_scope() if call.program.scope else ""
        unnamed = [w for at, w in enumerate(call.operands) if at >= 4 or not _NAME.fullmatch(w)]
        more = fingerprint(unnamed).replace("code ", "operands:") if unnamed else ""
        return f"{call.named_scope()} {more} {self.found.folder_scope()}"

    def fingerprint(self) -> str:
        """Stands for the command and for all that it is fed."""
        fed: list[object] = [self.words]
        command: Command | None = self.command
        while command:
            self.found.spend()
            inputs = [path for operator, path in command.redirects if operator == "<"]
            fed += [command.words, command.stdin, inputs]
            command = command.upstream
        return fingerprint(fed)

    def hosts(self) -> list[str]:
        return self.call.pick(*self.call.program.hosts)

    def places(self) -> Iterator[str]:
        """The words that may name where the command lands. Prose and code are left out."""
        program = self.call.program
        for word in self.words[1:]:
            if (" " not in word or "host=" in word) and word[:2] not in program.attached:
                yield word[2:] if word[:2] in program.values else word
        yield from self.command.variables
        if self.call.has(*program.production):
            yield from self.found.production.marks[:1]
        yield from self.session.settings

    def stdin(self) -> str | None:
        """The text that the command is fed, if the call shows it."""
        command, source = self.command, self.command.upstream
        if command.stdin is not None or source is None:
            return command.stdin
        if source.words == ["cat"]:
            return source.stdin
        if source.words[:1] in (["echo"], ["printf"]):
            words = [w for w in source.words[1:] if w not in ("-n", "-e", "%s", "%s\\n")]
            return " ".join(words).replace("\\n", "\n")
        return None

    def paths(self, *roles: str) -> Iterator[str]:
        for word in self.call.pick(*roles):
            if word not in ("", "-") and "://" not in word and not word.startswith(_LEFT_OUT):
                yield from expand_path(word)

    def _names_paths(self) -> bool:
        program = self.call.program
        return bool(self.call.pick(*program.files, *program.writes, *program.deletes))

    def _is_help(self, kind: str) -> bool:
        call, program = self.call, self.call.program
        last = self.words[-1]
        if len(self.words) == 2 and last in ("--version", "-version", "--help", "-help"):
            return True
        asks = "--help" in call.flags
        if "-h" in call.flags or "-help" in call.flags:
            # Without a subcommand, `-h` often means something else, as in `shutdown -h`.
            has_subcommand = call.consumed or " " in call.label
            is_short = last == "-h" and "-h" not in program.values and not program.takes_paths
            asks = asks or bool(has_subcommand and (is_short or "-help" in call.flags))
        if not kind:
            return asks or call.operands[:1] in (["help"], ["version"], [])
        if not asks:
            return False
        # BSD tools take a flag after their operands for one more file.
        takes_paths = program.takes_paths or kind in ("place", "permissions", "dd", "find", "redis")
        return not (call.command or (takes_paths and call.operands[call.consumed :]))

    def _is_dry_run(self, kind: str) -> bool:
        flags, program = self.call.flags, self.call.program
        given = program.dry_run.intersection(flags)
        if not given or "--no-dry-run" in flags:
            return False
        if kind in _SELDOM_DRY and not program.lists_dry_run:
            return False
        values = [value for flag in given for value in flags[flag]]
        values += [word for flag, word in pairwise(self.words) if flag in given]
        return _OFF.isdisjoint(map(str.lower, values))

    def _infer(self) -> None:
        names = [word for word in self.call.operands[:5] if _NAME.fullmatch(word)]
        kind = effect_of_words(words_of(" ".join(self.call.label.split()[1:] + names)))
        if kind:
            self.call.consumed = min(1, len(names))
            self.subject = self.call.subject()
            self.add(kind, basis=Basis.INFERRED)
        else:
            self.unknown("has a subcommand that is not known")

    def _touch_files(self, kind: str) -> None:
        program, found, subject = self.call.program, self.found, self.subject
        reads, writes = program.reads, program.writes
        if kind in ("edit", "discard", "remove"):
            writes += program.files
        elif kind in ("read", "names", "check"):
            reads += program.files
        shown = kind not in ("check", "names")
        for roles, contents in ((program.lists, False), (reads, shown)):
            for path in self.paths(*roles) if roles else ():
                files.read(found, path, subject, contents=contents)
        for path in self.paths(*writes) if writes else ():
            files.write(found, path, subject)
        for path in self.paths(*program.deletes) if program.deletes else ():
            files.delete(found, path, subject, recursive=self.call.has(*program.recursive))
        for glob in self.call.pick(*program.filters) if program.filters and shown else ():
            if not glob.startswith(("!", *_LEFT_OUT)) and files.holds_secrets(glob):
                found.add("secret", f"file:{glob}", subject)
