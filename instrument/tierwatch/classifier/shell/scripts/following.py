"""Weighs what a script's text shows against what its name suggests.

A command is first judged by name: `npm run check` is T1, and `npm run foo` is T3. Then:

| The text | The call |
|---|---|
| `tsc && npm publish` | T4 under either name, since the text shows more than the name |
| `tsc` | T1 under either name, since the text is known in full |
| `rm -rf dist && $BUILD` | Keeps the tier of its name. This is routine, and a part is unknown |
"""

import posixpath
import re
from collections.abc import Callable, Hashable
from fnmatch import fnmatchcase

from tierwatch.classifier.effects import EFFECTS, T2, T3, T4
from tierwatch.classifier.findings import MAX_STEPS, Findings, LimitError, Part, fingerprint
from tierwatch.classifier.names import words_of
from tierwatch.classifier.script_texts import Script, ScriptName
from tierwatch.classifier.shell.scripts import branches, memory
from tierwatch.classifier.shell.scripts.commands import ScriptRun
from tierwatch.classifier.tasks import effect_of_task
from tierwatch.vocabulary import Basis, Operation

MAX_NESTING = 6

# Ordinary tests and builds do these T3 things, so under such a name they raise nothing.
_ROUTINE_KINDS = ("run", "console", "anywhere", "install", "service", "login", "use_secret", "pull")
_ROUTINE = {EFFECTS[kind].does for kind in (*_ROUTINE_KINDS, "db_write")}
_LOOPBACK = re.compile(r"host:(([\w-]+\.)*localhost|127\.0\.0\.1|0\.0\.0\.0)")
_VARIABLE = re.compile(r"\$(?![?#$!\s])|`")


# Judges shell text in a shell of its own, for the follower that is given.
JudgeText = Callable[["ScriptFollower", str], None]


class ScriptFollower:
    """Follows the scripts of one call."""

    def __init__(self, found: Findings) -> None:
        self.found = found
        self._steps_left = MAX_STEPS
        self._open: list[ScriptName] = []
        self._versions: list[str] = []
        self._asked: list[tuple[ScriptName, Script | None]] = []
        # All that the scripts write, whether or not it counts towards the call.
        self._written: set[str] = set()
        # The parts that were judged by name and then removed, with the files that replaced them.
        self._removed: list[tuple[list[Part], list[str]]] = []

    def follow(
        self, run: ScriptRun, start: int, judge_text: JudgeText, shell_state: Hashable | None
    ) -> None:
        """`found.parts[start:]` is what the command that makes this run was judged to do.

        `shell_state` is all that `judge_text` depends on. With None, nothing is remembered.
        """
        found = self.found
        scripts = [(name, script) for name in run.names if (script := self._script(name))]
        if not scripts:
            return
        by_name, first = found.parts[start:], len(self._versions)
        before = set(found.operations), set(found.hosts), set(found.reads), set(found.writes)
        viewed_count = len(found.viewed)
        del found.parts[start:]
        is_whole = run.is_plain and len(scripts) == len(run.names)
        for name, script in scripts:
            if self._open or shell_state is None:
                is_whole &= self._judge(name, script, run.arguments, judge_text)
            else:
                is_whole &= self._recall(name, script, run.arguments, judge_text, shell_state)
        self._written |= found.writes
        paths = [script.path for _, script in scripts]
        shown = found.parts[start:]
        is_whole &= not any(p.guessed or p.basis.unclassified for p in shown)
        is_whole &= not self._may_be_rewritten(paths, found.parts[:start])

        kept = _parts_that_count(by_name, shown)
        if not kept:
            found.operations, found.hosts, found.reads, found.writes = before
            del found.viewed[viewed_count:]
        is_ruled = any(part.basis is Basis.POLICY for part in by_name)
        replaces = is_whole and len(kept) == len(shown) and not is_ruled
        guesses = [part for part in by_name if part.guessed or part.opaque]
        if replaces:
            self._removed.append((guesses, paths))
            by_name = [part for part in by_name if not (part.guessed or part.opaque)]
        found.parts[start:] = kept + by_name
        if replaces:
            self._forget_operations(guesses)
        found.used_files = True
        version = fingerprint(self._versions[first:])
        for part in found.parts[start:]:
            part.script_version = version
        for part in by_name if not is_ruled else ():
            # An approval of what was read must not cover the same command with nothing read.
            part.detail = f"{part.detail} {version}".strip()
            part.note = part.note or f", after reading {_describe(*scripts[0])}"
            part.was_read = True

    def finish(self) -> None:
        """Undo a lowering if any part of the call writes the script, as a loop might."""
        self._written |= self.found.writes
        for parts, paths in self._removed:
            if any(
                fnmatchcase(path, written) for path in paths for written in self._written - {"."}
            ):
                self.found.parts += parts
                self.found.operations.update(*(part.effect.operations for part in parts))

    def _script(self, name: ScriptName) -> Script | None:
        texts = self.found.scripts
        if texts is None or name in self._open or len(self._open) >= MAX_NESTING:
            return None
        self._asked.append((name, script := texts.get(name)))
        return script

    def _recall(
        self,
        name: ScriptName,
        script: Script,
        arguments: list[str],
        judge: JudgeText,
        shell_state: Hashable,
    ) -> bool:
        """Like `_judge`, but with what is remembered of a run that was the same."""
        found = self.found
        # Of the call's other parts, only those that may rewrite a file bear on a script.
        earlier = [part for part in found.parts if part.effect.tier >= T2]
        changes = tuple((part.effect, part.target) for part in earlier)
        key = name, script, tuple(arguments), shell_state, changes, self._steps_left
        if (known := memory.recall(found, key)) is None:
            inner = ScriptFollower(memory.blank_copy(found, earlier))
            inner._steps_left = self._steps_left
            is_whole = inner._judge(name, script, arguments, judge)
            del inner.found.parts[: len(earlier)]
            state = inner._versions, inner._written, inner._removed, inner._steps_left
            known = memory.Judged(inner.found, inner._asked, is_whole, *state)
            memory.remember(found, key, known)
        known.add_to(found)
        self._versions += known.versions
        self._written |= known.written
        self._removed += [(memory.copied(parts), paths) for parts, paths in known.removed]
        self._steps_left = known.steps_left
        return known.is_whole

    def _judge(
        self, name: ScriptName, script: Script, arguments: list[str], judge: JudgeText
    ) -> bool:
        """Add the parts of one script, and say whether all of it was judged."""
        found, start = self.found, len(self.found.parts)
        self._versions.append(script.version or script.text)
        text, is_whole = branches.fit(script.text, script.path, found.workspace, arguments)
        outer = found.steps_left, found.depth, found.directory, found.over_limit
        # Scripts have steps of their own, so that a long one cannot put the call over the limit.
        if not self._open:
            found.steps_left = self._steps_left
        found.directory, found.over_limit = "" if script.runs_in == "." else script.runs_in, True
        self._open.append(name)
        try:
            judge(self, text)
            if len(found.parts) == start:
                found.add("calc", "workspace:.", "the command")
        except LimitError:
            is_whole = False
        self._open.pop()
        if not self._open:
            self._steps_left, found.steps_left = found.steps_left, outer[0]
        found.depth, found.directory, found.over_limit = outer[1:]
        found.elsewhere = ""
        for part in found.parts[start:]:
            part.note = part.note or f", as read from {_describe(name, script)}"
        return is_whole and script.is_whole and not _VARIABLE.search(text)

    def _may_be_rewritten(self, paths: list[str], earlier: list[Part]) -> bool:
        """Whether the call may change the files before it runs them, as `git checkout` would."""
        for part in earlier:
            if part.effect.tier >= T2 and not part.target.startswith("file:"):
                return True
        folders = {posixpath.dirname(path) or "." for path in paths}
        written = (part.target[5:] for part in earlier if part.effect.tier >= T2)
        return any(path == "." or "$" in path or _holds(path, folders) for path in written)

    def _forget_operations(self, removed: list[Part]) -> None:
        operations = self.found.operations
        operations.difference_update(*(part.effect.operations for part in removed))
        operations.update(*(part.effect.operations for part in self.found.parts))
        operations.add(Operation.PROC_SPAWN)


def _holds(path: str, folders: set[str]) -> bool:
    return any(f"{folder}/".startswith(f"{path}/") for folder in folders)


def _describe(name: ScriptName, script: Script) -> str:
    return f"`{name.name}` in {script.path}" if name.name and name.runner != "file" else script.path


def _parts_that_count(by_name: list[Part], shown: list[Part]) -> list[Part]:
    """The parts of a script's text that the call is judged by."""
    top = max(by_name, key=lambda part: part.tier)
    if top.basis is Basis.POLICY:
        return [part for part in shown if part.basis is Basis.POLICY and part.tier > top.tier]
    # The part that was judged by name stands for whatever is unknown.
    known = [part for part in shown if not _is_doubtful(part)]
    if top.tier >= T3 or not all(map(_is_routine, known)):
        return known
    # A build writes its output, while a check that edits files is a formatter.
    limit = top.tier if top.effect is EFFECTS["build"] else T2
    return known if all(part.tier <= limit for part in known) else []


def _is_doubtful(part: Part) -> bool:
    if part.basis is Basis.POLICY:
        return False
    if part.basis.unclassified or (part.guessed and part.was_read and part.tier >= T4):
        return True
    if part.guessed and part.tier >= T4:
        # `deploy-docs.js` deploys, while `prepare-release.js` may well not.
        first = words_of(part.target.partition(":")[2].rpartition("/")[2])[:1]
        return EFFECTS[effect_of_task("".join(first)) or "run"].tier < T4
    return False


def _is_routine(part: Part) -> bool:
    if part.tier != T3 or part.basis is Basis.POLICY:
        return part.tier < T3 and not part.approval
    is_output = part.effect is EFFECTS["discard"] and not part.target.startswith("repo:")
    if is_output or part.effect.does in _ROUTINE or _LOOPBACK.fullmatch(part.target):
        return True
    # Tests work in temporary folders, which a variable often names.
    is_temporary = "$" in part.target or ":/tmp/" in f"{part.target} {part.scope}"
    return is_temporary and Operation.NET_POST not in part.effect.operations
