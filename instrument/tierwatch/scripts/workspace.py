"""Gives the classifier the scripts of a workspace, as it asks for them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tierwatch.classifier.script_texts import MAX_SCRIPT_CHARS, MAX_SCRIPTS, Script, ScriptName
from tierwatch.digests import text_digest

if TYPE_CHECKING:
    from tierwatch.scripts.files import Files


class WorkspaceScripts:
    """Make a new one for each call. `found` then holds what that call would run."""

    def __init__(self, workspace: str) -> None:
        self.found: dict[ScriptName, Script] = {}
        # Whether the call names any script, so that its tier depends on files.
        self.was_asked = False
        self._workspace = workspace
        self._files: Files | None = None
        self._chars_left = MAX_SCRIPT_CHARS

    def get(self, name: ScriptName, /) -> Script | None:
        self.was_asked = True
        has_room = len(self.found) < MAX_SCRIPTS and self._chars_left > 0
        if name not in self.found and has_room and (script := self._read(name)):
            self.found[name] = self._shortened(script)
            self._chars_left -= len(self.found[name].text)
        return self.found.get(name)

    def _read(self, name: ScriptName) -> Script | None:
        # Most calls run no script, and a hook starts sooner without these modules.
        from tierwatch.scripts import files, just, make, mise, package, shell

        if name.folder.startswith(("/", "~", "..")) or "$" in name.folder or ":" in name.folder:
            return None
        self._files = self._files or files.Files(self._workspace)
        reader = {
            "file": shell.read,
            "package": package.read,
            "packages": package.read_packages,
            "make": make.read,
            "just": just.read,
            "mise": mise.read,
        }[name.runner]
        return reader(self._files, name)

    def _shortened(self, script: Script) -> Script:
        """Drop comments and what is over the limit. A digest of all of it still shows any edit."""
        from tierwatch.scripts.shell import without_comments

        script = script._replace(version=text_digest(script.text))
        text = without_comments(script.text)
        if len(text) <= self._chars_left:
            return script._replace(text=text)
        head = text[: text.rfind("\n", 0, self._chars_left) + 1]
        return script._replace(text=head, is_whole=False)
