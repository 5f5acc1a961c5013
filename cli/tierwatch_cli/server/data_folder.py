"""One process at a time may use a data folder."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tierwatch_cli.errors import Failed


class FolderInUse(Failed):
    pass


@contextmanager
def claimed(data: Path) -> Iterator[None]:
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (data / "server.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(f"another tierwatch server is using the data folder {data}") from None
        yield


def fresh_scratch_folder(data: Path) -> Path:
    """Empties the folder for the store's temporary files, which a `kill -9` leaves behind."""
    scratch = data.absolute() / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    return scratch
