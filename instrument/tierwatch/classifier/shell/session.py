"""Walks a shell call and judges each simple command in it.

For `cd web && sudo npm publish`, the parser gives two commands. `cd` changes the folder. The rules
for `sudo` name the reader `wrap`, which hands `npm publish` back to `ShellSession.run`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

from tierwatch.classifier import files
from tierwatch.classifier.findings import MAX_STEPS, Findings, LimitError, Part, fingerprint
from tierwatch.classifier.names import MAX_NAME_CHARS
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.script_texts import SCRIPT_RUNNERS
from tierwatch.classifier.shell import (
    clients,
    filesystem,
    interpreters,
    runners,
    unlisted,
    wrappers,
)
from tierwatch.classifier.shell.context import CommandContext, expand_path
from tierwatch.classifier.shell.programs import PROGRAMS, Invocation, find_program, read_arguments
from tierwatch.classifier.shell.syntax import ASSIGNMENT, Command, Parser, Script
from tierwatch.classifier.shell.variables import PathVariables
from tierwatch.vocabulary import Basis, Operation

if TYPE_CHECKING:
    from tierwatch.classifier.shell.scripts.following import ScriptFollower

MAX_SHELL_CHARS = 1_000_000
_PROC_SPAWN, _SECRET_READ = Operation.PROC_SPAWN, Operation.SECRET_READ
# These variables point a command at another repository, account or server.
_PLACE_VARIABLE = lazy_regex(
    r"GIT_(DIR|WORK_TREE)|GH_(REPO|HOST)|DOCKER_(HOST|CONTEXT)|KUBECONFIG|AWS_(PROFILE|REGION)"
    r"|PG(HOST|DATABASE|SERVICE)|MYSQL_HOST|DATABASE_URL|(RAILS|NODE|APP|MIX)_ENV"
)
_RUNNER_VARIABLE = lazy_regex(
    r"(?i)(PATH|ENV|BASH_ENV|\w*MAKE\w*|(npm_config|yarn|just|mise)_\w+)="
)
_FRAGMENT = lazy_regex(r"[^\s;&|(){}`$][^\n;&|()`]{0,400}")

# Applies a policy to one simple command, given its words, where its subcommand is, and its parts.
CommandRules = Callable[[list[str], int, list[Part]], None]

# The rule data names one of these functions where a pattern cannot say what a command does.
READERS = clients.READERS | filesystem.READERS | runners.READERS | wrappers.READERS
READERS |= interpreters.READERS


class ShellSession:
    def __init__(self, found: Findings, apply_rules: CommandRules | None) -> None:
        self.found = found
        # Variables set so far, which may say that a later command works on production.
        self.settings: list[str] = []
        # What `cat > PATH <<END` has written so far, in case a later command runs it.
        self.saved_texts: dict[str, str] = {}
        self._places: dict[str, str] = {}
        self._functions: set[str] = set()
        self._apply_rules = apply_rules
        # How many texts have been read as shell, those inside `sh -c` and the like included.
        self._scripts = 0
        self._follower: ScriptFollower | None = None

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
        if self._follower:
            self._follower.finish()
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
        self._scripts += 1
        self._walk(script, script, PathVariables(text) if "$" in text else None)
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
            if words[0] not in self._functions:
                unlisted.judge(self, found, words, script=script)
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
        if found.scripts is not None and (
            call.label in SCRIPT_RUNNERS if call else script or "/" in words[0]
        ):
            self._follow_scripts(call, words, start)

    def _follow_scripts(self, call: Invocation | None, words: list[str], start: int) -> None:
        # Most calls run no script, and a hook starts sooner without these modules.
        from tierwatch.classifier.shell.scripts import commands, following

        found = self.found
        run = commands.of_runner(found, call, words) if call else commands.of_file(found, words)
        if run is None or found.elsewhere or len(found.parts) == start:
            return
        # A variable such as `PATH` or `MAKEFLAGS` changes what the text means.
        if any(map(_RUNNER_VARIABLE.match, self.settings)):
            run = run._replace(is_plain=False)
        self._follower = self._follower or following.ScriptFollower(found)
        self._scripts += 1
        # A policy's rules for commands may test the arguments of this very call.
        state = None if self._apply_rules else (*self.settings,)
        self._follower.follow(run, start, self._judge_in_new_shell, state)
        self._mark_rules_applied(start)

    def _judge_in_new_shell(self, follower: ScriptFollower, text: str) -> None:
        inner = ShellSession(follower.found, self._apply_rules)
        inner.settings, inner._places = self.settings.copy(), self._places.copy()
        inner._follower = follower
        inner.script(text)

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

    def _walk(self, script: Script, whole: Script, variables: PathVariables | None) -> None:
        found = self.found
        directory = found.directory
        for item in script:
            if isinstance(item, list):
                self._walk(item, whole, variables)
                continue
            start, scripts = len(found.parts), self._scripts
            if variables:
                variables.fill_in(item)
            for operator, path in item.redirects:
                self._redirect(operator, path)
            if item.stdin and item.output and item.words == ["cat"]:
                self.saved_texts[files.locate(found, item.output)] = item.stdin
            if item.upstream and self._functions.intersection(item.words[:1], item.upstream.words):
                found.add("wipe", "host:local", "a function that pipes into itself")
            self.run(item.words, item)
            # An inner shell may print anywhere, and a function may stand in for a filter.
            if (
                _SECRET_READ in found.operations
                and scripts == self._scripts
                and PROGRAMS.names.isdisjoint(self._functions)
            ):
                # Few calls touch a secret, and a hook starts sooner without this module.
                from tierwatch.classifier.shell.secrets import lower_if_not_shown

                lower_if_not_shown(found, whole, item, found.parts[start:])
        found.directory = directory

    def _redirect(self, operator: str, path: str) -> None:
        if path.startswith(("/dev/tcp/", "/dev/udp/")):
            host = path.split("/")[3]
            self.found.hosts.add(host)
            self.found.add("send", f"host:{host}", "a redirection")
            return
        for each in expand_path(path):
            (files.write if ">" in operator else files.read)(self.found, each, "a redirection")

    def find_wrapped(self, words: list[str], *, quoted: bool) -> None:
        unlisted.find_wrapped(self, self.found, words, quoted=quoted)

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
