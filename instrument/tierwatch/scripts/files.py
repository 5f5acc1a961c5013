"""Reads small text files of one workspace."""

import glob
import os
import posixpath
import stat
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from tierwatch.classifier.files import holds_secrets

MAX_FILE_BYTES = 256 * 1024
# How many paths may be tried for one script.
MAX_FILES = 256
_CLOCK_TICK_NS = 2_000_000_000

State = tuple[int, ...]


class Files:
    """Paths are relative to the workspace. Each file is read once."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self.root = Path(os.path.realpath(workspace))
        self._texts: dict[str, str | None] = {}
        # The state of each path that was looked at, taken before it was read.
        self._states: dict[str, State] = {}

    def are_unchanged(self, current: dict[str, State]) -> bool:
        """Whether reading again would surely give the same. This is far cheaper than reading.

        `current` collects the states that are looked up, since a call's scripts share files.
        """
        for path in self._states.keys() - current.keys():
            current[path] = _state(path)
        return self._states.items() <= current.items()

    def are_settled(self) -> bool:
        """A second edit within one tick of a file system's clock would not show in the times."""
        recent = time.time_ns() - _CLOCK_TICK_NS
        return all(not state or state[0] < recent for state in self._states.values())

    def forget_texts(self) -> None:
        self._texts.clear()

    def exists(self, path: str) -> bool:
        full = f"{self._workspace}/{path}"
        return bool(self._states.setdefault(full, _state(full)))

    def read(self, path: str) -> str | None:
        """None for what is missing, too large, not text, a credential, or outside the workspace."""
        if path not in self._texts and len(self._texts) < MAX_FILES:
            try:
                self._texts[path] = self._read(path) if self.exists(path) else None
            except (OSError, ValueError):
                self._texts[path] = None
        return self._texts.get(path)

    def find(self, folder: str, names: Iterable[str], *, upward: bool) -> tuple[str, str] | None:
        """The nearest folder that has one of the names, and the path of that file."""
        while self.exists(folder):
            for name in names:
                if self.exists(join(folder, name)):
                    return folder, join(folder, name)
            if not upward or folder == ".":
                break
            folder = posixpath.dirname(folder) or "."
        return None

    def matching(self, pattern: str) -> list[str]:
        """The paths that match a pattern such as `apps/*/package.json`."""
        paths = ["."]
        for piece in pattern.split("/"):
            named = (join(path, name) for path in paths for name in self._names(path, piece))
            paths = list(filter(self.exists, islice(named, MAX_FILES)))
        return paths

    def _names(self, folder: str, pattern: str) -> list[str]:
        if "*" not in pattern:
            return [pattern]
        # The final slash makes the state change when the folder gains or loses an entry.
        if not self.exists(f"{folder}/"):
            return []
        return sorted(glob.glob(pattern, root_dir=self.root / folder))  # noqa: PTH207

    def _read(self, path: str) -> str | None:
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root) or any(map(holds_secrets, (path, real.as_posix()))):
            return None
        # Opening a named pipe would wait for a writer.
        if not real.is_file():
            return None
        with real.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES or b"\0" in data:
            return None
        return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _state(path: str) -> State:
    """What changes whenever a file does. It is empty if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path costs more than the call
    except (OSError, ValueError):
        return ()
    if stat.S_ISDIR(status.st_mode) and not path.endswith("/"):
        return 0, status.st_ino
    return max(status.st_mtime_ns, status.st_ctime_ns), status.st_size, status.st_ino


def join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
