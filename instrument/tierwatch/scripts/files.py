"""Reads small text files of one workspace."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from tierwatch.classifier.files import holds_secrets

MAX_FILE_BYTES = 256 * 1024
# How many paths may be tried for one call.
MAX_FILES = 256


class Files:
    """Paths are relative to the workspace. Make a new one for each call, since files change."""

    def __init__(self, workspace: str) -> None:
        self.root = Path(os.path.realpath(workspace))
        self._texts: dict[str, str | None] = {}

    def read(self, path: str) -> str | None:
        """None for what is missing, too large, not text, a credential, or outside the workspace."""
        if path not in self._texts and len(self._texts) < MAX_FILES:
            try:
                self._texts[path] = self._read(path)
            except (OSError, ValueError):
                self._texts[path] = None
        return self._texts.get(path)

    def find(self, folder: str, names: Iterable[str], *, upward: bool) -> tuple[str, str] | None:
        """The nearest folder that has one of the names, and the path of that file."""
        while os.path.isdir(self.root / folder):  # noqa: PTH112 - it never raises
            for name in names:
                if os.path.lexists(self.root / folder / name):
                    return folder, join(folder, name)
            if not upward or folder == ".":
                break
            folder = posixpath.dirname(folder) or "."
        return None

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


def join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
