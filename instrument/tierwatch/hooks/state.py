"""The state that one hook process saves for a later one."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tierwatch.digests import digest
from tierwatch.private_files import make_private, write_atomically

_KEPT_SECONDS = 7 * 24 * 3600


class HookState:
    """Keeps values in small private files. The hook can do without them if the disk fails."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, *key: str) -> Path:
        return self.folder / digest(key)

    def read(self, *key: str) -> Any:
        try:
            return json.loads(self.path(*key).read_bytes())
        except (OSError, ValueError):
            return None

    def take(self, *key: str) -> Any:
        value = self.read(*key)
        try:
            self.path(*key).unlink()
        except OSError:
            return None  # Another process took the value first.
        return value

    def write(self, value: Any, *key: str) -> None:
        self._write(self.path(*key), json.dumps(value))

    def add(self, value: Any, *key: str) -> None:
        """Keeps the value beside any others with this key. Each has a file, so none is lost."""
        self._write(Path(f"{self.path(*key)}-{os.urandom(8).hex()}"), json.dumps(value))

    def take_best(self, rank: Callable[[Any], Any], *key: str) -> Any:
        """Remove and return the highest-ranked value that no other process has taken."""
        found = {}
        for path in self.folder.glob(f"{digest(key)}-{'?' * 16}"):
            with suppress(OSError, ValueError):
                found[path] = json.loads(path.read_bytes())
        for path in sorted(found, key=lambda path: rank(found[path]), reverse=True):
            with suppress(OSError):
                path.unlink()
                return found[path]
        return None

    def delete_old(self) -> None:
        """Delete old files. A call that was rejected or that crashed never collects its state."""
        with suppress(OSError):
            for file in self.folder.iterdir():
                if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    file.unlink()

    def _write(self, path: Path, text: str) -> None:
        with suppress(OSError):
            make_private(path.parent)
            write_atomically(path, text)
