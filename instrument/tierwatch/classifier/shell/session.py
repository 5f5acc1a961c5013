"""Walks a shell call and judges each simple command in it.

For `cd web && sudo npm publish`, the parser gives two commands. `cd` changes the folder. The rules
for `sudo` name the reader `wrap`, which hands `npm publish` back to `ShellSession.run`.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import islice

from tierwatch.classifier import files
from tierwatch.classifier.effects import T3, T4
from tierwatch.classifier.findings import MAX_STEPS, Findings, LimitError, Part, fingerprint
from tierwatch.classifier.inference import effect_of_words, riskiest
from tierwatch.classifier.names import MAX_NAME_CHARS, words_of
from tierwatch.classifier.shell import clients, filesystem, runners, wrappers
from tierwatch.classifier.shell.context import CommandContext, expand_path
from tierwatch.classifier.shell.programs import PROGRAMS, find_program, read_arguments
from tierwatch.classifier.shell.syntax import ASSIGNMENT, Command, Parser, Script
from tierwatch.classifier.tasks import effect_of_task
from tierwatch.vocabulary import Basis, Operation

MAX_SHELL_CHARS = 1_000_000
# How far into an unknown program's arguments a wrapped command is looked for.
_WRAPPER_REACH = 8
_PROC_SPAWN = Operation.PROC_SPAWN
_SCRIPT = re.compile(r"\.(sh|bash|zsh|py|js|mjs|cjs|ts|rb|pl|php|ps1)$")
# This finds a command in another language's code, or in a git alias.
_SPAWNED = re.compile(
    r"""(?:exec|execSync|spawn|spawnSync|system|popen)[( ]+["'`]([^"'`]+)|=!(.+)"""
)
_NOT_A_VERB = re.compile(r"^-|[\s/.=]")
_SUBCOMMAND = re.compile(r"[a-z][a-z:_-]{0,30}")
# These variables point a command at another repository, account or server.
_PLACE_VARIABLE = re.compile(
    r"GIT_(DIR|WORK_TREE)|GH_(REPO|HOST)|DOCKER_(HOST|CONTEXT)|KUBECONFIG|AWS_(PROFILE|REGION)"
    r"|PG(HOST|DATABASE|SERVICE)|MYSQL_HOST|DATABASE_URL|(RAILS|NODE|APP|MIX)_ENV"
)
_FRAGMENT = re.compile(r"[^\s;&|(){}`$][^\n;&|()`]{0,400}")

# Applies a policy to one simple command, given its words, where its subcommand is, and its parts.
CommandRules = Callable[[list[str], int, list[Part]], None]

# The rule data names one of these functions where a pattern cannot say what a command does.
READERS = clients.READERS | filesystem.READERS | runners.READERS | wrappers.READERS


class ShellSession:
    def __init__(self, found: Findings, apply_rules: CommandRules | None) -> None:
        self.found = found
        # Variables set so far, which may say that a later command works on production.
        self.settings: list[str] = []
        self._places: dict[str, str] = {}
        self._functions: set[str] = set()
        self._apply_rules = apply_rules

    def judge(self, command: str | list[str]) -> None:
        found = self.found
        found.operations.add(_PROC_SPAWN)
        before = len(found.parts)
        try:
            if isinstance(command, str):
                self.script(command)
            else:
                self.run(command, Command())
        except LimitError:
            if found.over_limit:
                raise
            found.add("unread", "shell:unread", "the command", Basis.UNKNOWN)
            self._search_fragments(command if isinstance(command, str) else " ".join(command))
        if len(found.parts) == before:
            found.add("calc", "workspace:.", "the command")

    def script(self, text: str) -> None:
        """Judge shell text. It runs in a shell of its own, so its `cd` does not last."""
        if len(text) > MAX_SHELL_CHARS:
            raise LimitError
        self.found.steps_left -= len(text) // 500
        start = len(self.found.parts)
        parser = Parser(text.lstrip("\ufeff"), self.found)
        script = parser.parse()
        self._functions |= parser.functions
        self._walk(script)
        if parser.faulty:
            why = "is not valid shell"
            self.found.unknown("shell:unparsed", "the command", why, fingerprint(text))
        self._mark_rules_applied(start)

    def run(self, words: list[str], command: Command, *, script: bool = False) -> None:
        """Judge one simple command. `script` says that its first word is a file to be run."""
        found = self.found
        found.spend(1 + len(words) // 4)
        first = 0
        while first < len(words) and "=" in words[first] and ASSIGNMENT.match(words[first]):
            first += 1
        if first:
            self.assign(words[:first])
            words = words[first:]
        if not words:
            return
        start = len(found.parts)
        found.depth += 1
        program = find_program(words[0])
        if program is None or (script and "/" not in words[0]):
            self._unlisted(words, script=script)
            call = None
        else:
            call = read_arguments(program, words)
            CommandContext(self, call, words, command, found).judge(READERS)
        found.depth -= 1
        for part in found.parts[start:] if self._places else ():
            part.scope += "".join(self._places.values())
        if self._apply_rules:
            own = [part for part in found.parts[start:] if not part.rules_applied]
            if not own:
                found.add("calc", "workspace:.", f"`{words[0]}`")
                own = found.parts[-1:]
            subcommands = call.label.split(" ")[1:] or call.operands if call else []
            self._apply_rules(words, words.index(subcommands[0], 1) if subcommands else 1, own)
            self._mark_rules_applied(start)

    def assign(self, assignments: list[str]) -> None:
        self.settings += assignments
        for name, _, value in (word.partition("=") for word in assignments):
            if _PLACE_VARIABLE.fullmatch(name):
                # A URL may hold a password before its host, or in its query.
                place = value.partition("?")[0].rpartition("@")[2][-MAX_NAME_CHARS:]
                self._places[name] = f" {name}:{place}"

    def _mark_rules_applied(self, start: int) -> None:
        """Keep a rule for an outer command from reaching the parts of those that it runs."""
        if self._apply_rules:
            for part in self.found.parts[start:]:
                part.rules_applied = True

    def _walk(self, script: Script) -> None:
        directory = self.found.directory
        for item in script:
            if isinstance(item, list):
                self._walk(item)
                continue
            for operator, path in item.redirects:
                self._redirect(operator, path)
            if item.upstream and self._functions.intersection(item.words[:1], item.upstream.words):
                self.found.add("wipe", "host:local", "a function that pipes into itself")
            self.run(item.words, item)
        self.found.directory = directory

    def _redirect(self, operator: str, path: str) -> None:
        if path.startswith(("/dev/tcp/", "/dev/udp/")):
            host = path.split("/")[3]
            self.found.hosts.add(host)
            self.found.add("send", f"host:{host}", "a redirection")
            return
        for each in expand_path(path):
            (files.write if ">" in operator else files.read)(self.found, each, "a redirection")

    def _unlisted(self, words: list[str], *, script: bool) -> None:
        found, name = self.found, words[0].rpartition("/")[2]
        if words[0] in self._functions:
            return
        target, subject = f"program:{words[0]}", f"`{name}`"
        leading = [word for word in words[1:4] if not _NOT_A_VERB.search(word)]
        places = [*self.settings, *(word for word in words if " " not in word)]
        computed = "$" in name or "`" in name
        start = len(found.parts)
        if not computed and (script or _SCRIPT.search(name)):
            kind = runners.effect_of_script(words[0], leading)
            found.add("plan" if "--dry-run" in words else kind, target, subject, places=places)
            found.parts[-1].guessed = True
        else:
            kind = effect_of_words(words_of(" ".join(leading)))
            kind = riskiest(kind, effect_of_task(name) if "/" in words[0] or not kind else "")
            if kind:
                found.add(kind, target, subject, Basis.INFERRED, places)
            # A harmless name is trusted only for one of the project's files, such as `./test`.
            if computed or kind not in runners.TRUSTED_GUESSES or (kind and "/" not in words[0]):
                why = "is only known when it runs" if computed else "is not a known program"
                found.unknown(target, subject, why)
        verb = words[1] if words[1:] and _SUBCOMMAND.fullmatch(words[1]) else ""
        for part in found.parts[start:]:
            part.detail = fingerprint(words) if computed else verb
            part.scope += f" {found.folder_scope()}"
        self.find_wrapped(words, quoted="-c" in words)

    def find_wrapped(self, words: list[str], *, quoted: bool) -> None:
        """Look for a risky command among the arguments of a program that may be a wrapper."""
        for at, word in enumerate(words[1:_WRAPPER_REACH], 1):
            if word in PROGRAMS.names and at + 1 < len(words):
                self._keep_if_risky(partial(self.run, words[at:], Command()))
            elif quoted and " " in word:
                self._keep_if_risky(partial(self.script, word))
            elif spawned := _SPAWNED.search(word):
                self._keep_if_risky(partial(self.script, spawned[1] or spawned[2]))

    def _keep_if_risky(self, judge: Callable[[], None]) -> None:
        found = self.found
        start, directory = len(found.parts), found.directory
        before = set(found.operations), set(found.hosts), set(found.reads), set(found.writes)
        found.spend((len(found.reads) + len(found.writes) + len(found.hosts)) // 20)
        judge()
        found.directory = directory
        if not any(part.tier >= T4 and not part.basis.unclassified for part in found.parts[start:]):
            # An approval of `wrapper git commit` must not cover `wrapper git clean`.
            for does, target in {p.describe(): 0 for p in found.parts[start:] if p.tier >= T3}:
                found.parts[start - 1].detail += f" which {does}"
                found.parts[start - 1].scope += f" {target}"
            del found.parts[start:]
            found.operations, found.hosts, found.reads, found.writes = before

    def _search_fragments(self, text: str) -> None:
        """Look through text that was too much to parse for commands that are forbidden."""
        found = self.found
        found.steps_left, found.over_limit = MAX_STEPS, True
        ends = f"{text[: 2 * MAX_SHELL_CHARS]}\n{text[2 * MAX_SHELL_CHARS :][-MAX_SHELL_CHARS:]}"
        fragments = dict.fromkeys(_FRAGMENT.findall(ends))
        likely = (f for f in fragments if not PROGRAMS.names.isdisjoint(f.split()))
        candidates = list(islice(likely, MAX_STEPS))
        for fragment in candidates[-200:][::-1] + candidates[:-200][:200]:
            found.depth, found.directory, found.elsewhere = 0, "", ""
            try:
                self.script(re.sub(r"(\S+ )\1+", r"\1", fragment))
            except LimitError:
                continue
