"""For commands that work on a data folder's store, which a server may have open."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.server.data_folder import FolderInUse, claimed
from tierwatch_collector.recovery.backups import BadBackup
from tierwatch_collector.store.database import StoreUnavailable
from tierwatch_collector.store.migrate import NewerSchema

_TIMEOUT_SECONDS = 120


def require_owner(data: Path) -> None:
    if data.stat().st_uid != os.geteuid():
        raise Failed(f"run this as the owner of {data}, or the server could not use what it leaves")


def ask_server(folder: Path, work: str) -> str:
    """Leaves a request in `folder`, which is in the data folder, and gives the server's answer."""
    data, wanted, outcome = folder.parent, folder / "wanted", folder / "outcome"
    wanted.touch()
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while _in_use(data) and not outcome.exists():
        if wanted.exists() and time.monotonic() > deadline:
            raise Failed(f"the process that is using {data} did not begin a {work}")
        time.sleep(0.2)
    if not outcome.exists():
        raise Failed(f"the server stopped before the {work} was whole: try again")
    return outcome.read_text()


def _in_use(data: Path) -> bool:
    try:
        with claimed(data):
            return False
    except FolderInUse:
        return True


@contextmanager
def working(verb: str) -> Iterator[None]:
    # All that is written is for its owner alone.
    umask = os.umask(0o077)
    try:
        yield
    except BadBackup as error:
        raise BadInput(str(error)) from error
    except (StoreUnavailable, NewerSchema) as error:
        raise Failed(f"cannot {verb}: {error}") from error
    finally:
        os.umask(umask)
