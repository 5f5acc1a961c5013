"""The file system as the command will see it.

Example: `/` is READ, `/work/out` is WRITE and `/work/out/.env` is HIDDEN. That gives three mounts,
in this order: `--ro-bind / /`, `--bind /work/out /work/out`, `--ro-bind /dev/null /work/out/.env`.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from enum import Enum, auto
from pathlib import Path

ROOT = Path("/")
# The sandbox mounts its own versions of these folders.
REPLACED = (Path("/dev"), Path("/proc"))


class SandboxError(Exception):
    """The zones cannot be enforced, so the command does not run."""


class PathAccess(Enum):
    HIDDEN = auto()
    READ = auto()
    WRITE = auto()


class Layout:
    """Paths are real ones. Each has the access that is set on it or on its nearest ancestor."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.notices: list[str] = []
        self._cleanup = cleanup
        self._access = {ROOT: PathAccess.READ}

    def __getitem__(self, path: Path) -> PathAccess:
        return next(self._access[each] for each in (path, *path.parents) if each in self._access)

    def __setitem__(self, path: Path, access: PathAccess) -> None:
        if not any(map(path.is_relative_to, REPLACED)):
            self._access[path] = access

    def paths_with(self, access: PathAccess) -> list[Path]:
        return [path for path, given in self._access.items() if given is access]

    def permit(self, path: Path) -> None:
        """Make the path writable, with all below it."""
        for each in [each for each in self._access if each.is_relative_to(path)]:
            self[each] = PathAccess.WRITE
        self[path] = PathAccess.WRITE

    def restrict(self, path: Path, access: PathAccess) -> None:
        """Allow no more than this, on the path and on all below it."""
        below = [each for each in self._access if each.is_relative_to(path)]
        for each in (path, *below):
            if self[each].value > access.value:
                self[each] = access

    def reserve(self, path: Path) -> None:
        """Create a missing path that the command could create, so that a mount can cover it."""
        if self[path] is not PathAccess.WRITE:
            return
        missing = [each for each in (path, *path.parents) if not os.path.lexists(each)]
        for folder in reversed(missing):
            folder.mkdir(mode=0o700, exist_ok=True)
            self._cleanup.callback(_remove_if_unused, folder)
        if path.is_dir():
            # Removing a folder undoes its mounts in every sandbox, so each sandbox locks it.
            claim = os.open(path, os.O_RDONLY)
            self._cleanup.callback(os.close, claim)
            with suppress(BlockingIOError):
                fcntl.flock(claim, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def create_output(self, path: Path, *, is_folder: bool) -> None:
        (path if is_folder else path.parent).mkdir(parents=True, exist_ok=True)
        if not is_folder:
            path.touch()
            self._cleanup.callback(_remove_if_untouched, path, path.stat().st_mtime_ns)

    def arguments(self) -> Iterator[str]:
        """Yield bubblewrap's arguments. Each mount comes before the mounts inside it."""
        emptied = []
        for path, access in sorted(self._mounts().items()):
            if access is not PathAccess.HIDDEN:
                bind = "--bind" if access is PathAccess.WRITE else "--ro-bind"
                yield from (bind, str(path), str(path))
            elif path.is_dir():
                emptied.append(path)
                yield from ("--tmpfs", str(path))
            else:
                yield from ("--ro-bind", os.devnull, str(path))
        for path in emptied:
            yield from ("--remount-ro", str(path))
        yield from ("--dev", "/dev", "--proc", "/proc")

    def _mounts(self) -> dict[Path, PathAccess]:
        mounts = {
            path: access
            for path, access in self._access.items()
            if path == ROOT or (access is not self[path.parent] and os.path.exists(path))  # noqa: PTH110
        }
        # Parent folders are mounted too, because renaming one would move the mounts inside it.
        above = {folder for path in mounts for folder in path.parents}
        writable = (folder for folder in above if self[folder] is PathAccess.WRITE)
        return dict.fromkeys(writable, PathAccess.WRITE) | mounts


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _remove_if_unused(folder: Path) -> None:
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, claim := os.open(folder, os.O_RDONLY))
        fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        folder.rmdir()


def _remove_if_untouched(file: Path, made_at: int) -> None:
    with suppress(OSError):
        if (found := file.stat()).st_mtime_ns == made_at and not found.st_size:
            file.unlink()
