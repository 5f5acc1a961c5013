"""The spool's folders, and which process owns each of them.

Each process writes in its own folder, and holds a lock on it. The system frees that lock when the
process ends, even in a crash. The next process that gets the lock takes over the files.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tierwatch.digests import digest
from tierwatch.private_files import make_private, state_folder

if sys.platform != "win32":
    import fcntl


def spool_root(url: str, token: str | None) -> Path:
    """Each user, server and token has its own spool, so that spans reach only their own server."""
    base = state_folder("spool", os.environ.get("TIERWATCH_SPOOL_DIR"))
    user = 0 if sys.platform == "win32" else os.geteuid()
    return base.absolute() / digest([user, url, (token or "").strip()])


def has_files_of_process_group(root: Path) -> bool:
    """Whether this process, its workers or another of its group has spans in the spool."""
    return sys.platform != "win32" and any(root.glob(f"*-{os.getpgrp()}-*/*"))


class OwnFolder:
    def __init__(self, root: Path) -> None:
        make_private(root)
        while True:
            self.path = root / f"{os.getpid()}-{os.getpgrp()}-{os.urandom(4).hex()}"
            self.path.mkdir(mode=0o700)
            # Until it is locked, another process may take it for abandoned and remove it.
            if (lock := _lock(self.path)) is not None:
                self._lock = lock
                return

    def abandoned_files(self) -> Iterator[Path]:
        """The files of processes that have ended. The caller must move or delete each."""
        for folder in self.path.parent.iterdir():
            if folder != self.path and folder.is_dir() and (lock := _lock(folder)) is not None:
                try:
                    yield from folder.iterdir()
                    folder.rmdir()
                finally:
                    os.close(lock)

    def release(self) -> None:
        with suppress(OSError):
            self.path.rmdir()  # Fails, as it should, while spans are left.
        self.forget()

    def forget(self) -> None:
        """Close our copy of the lock. After a fork, the parent still holds it."""
        os.close(self._lock)


def _lock(folder: Path) -> int | None:
    try:
        lock = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        folder.stat()  # Its last holder may have removed it.
    except OSError as error:
        os.close(lock)
        if isinstance(error, BlockingIOError | FileNotFoundError):
            return None
        raise
    return lock
