"""Gives the classifier the scripts of a workspace, as it asks for them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tierwatch.classifier.script_texts import MAX_SCRIPT_CHARS, MAX_SCRIPTS, Script, ScriptName
from tierwatch.digests import text_digest

if TYPE_CHECKING:
    from tierwatch.scripts.files import Files, State

_MOST_REMEMBERED = 256
# What was read for a workspace and a name, with the files that it was read from.
_remembered: dict[tuple[str, ScriptName], tuple[Script | None, Files]] = {}


class WorkspaceScripts:
    """Make a new one for each call. `found` then holds what that call would run."""

    def __init__(self, workspace: str) -> None:
        self.found: dict[ScriptName, Script] = {}
        # Whether the call names any script, so that its tier depends on files.
        self.was_asked = False
        self._workspace = workspace
        self._states: dict[str, State] = {}
        self._chars_left = MAX_SCRIPT_CHARS
        self._reads_left = 2 * MAX_SCRIPTS

    def get(self, name: ScriptName, /) -> Script | None:
        self.was_asked = True
        has_room = len(self.found) < MAX_SCRIPTS and self._chars_left > 0 and self._reads_left > 0
        if name not in self.found and has_room:
            self._reads_left -= 1
            if script := _current(self._workspace, name, self._states):
                self.found[name] = _cut(script, self._chars_left)
                self._chars_left -= len(script.text)
        return self.found.get(name)


def _current(workspace: str, name: ScriptName, states: dict[str, State]) -> Script | None:
    if name.runner == "worktree":
        from tierwatch.scripts import worktree

        return worktree.read(workspace, name)
    known = _remembered.get((workspace, name))
    if known and known[1].are_unchanged(states):
        return known[0]
    if name.folder.startswith(("/", "~", "..")) or "$" in name.folder or ":" in name.folder:
        return None
    # Most calls run no script, and a hook starts sooner without these modules.
    from tierwatch.scripts import files, just, make, mise, package, shell

    reader = {
        "file": shell.read,
        "package": package.read,
        "packages": package.read_packages,
        "make": make.read,
        "just": just.read,
        "mise": mise.read,
    }[name.runner]
    source = files.Files(workspace)
    if script := reader(source, name):
        version, text = text_digest(script.text), shell.without_comments(script.text)
        script = _cut(script._replace(text=text, version=version), MAX_SCRIPT_CHARS)
    if source.are_settled():
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        source.forget_texts()
        _remembered[workspace, name] = script, source
    return script


def _cut(script: Script, limit: int) -> Script:
    """Drop the lines past the limit. The version still shows any edit of them."""
    if len(script.text) <= limit:
        return script
    return script._replace(
        text=script.text[: script.text.rfind("\n", 0, limit) + 1], is_whole=False
    )
