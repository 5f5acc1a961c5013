"""How `tierwatch backup` and `tierwatch rebuild` ask the server that has the store open.

For example, the command creates `backup-x7/wanted` in the data folder. The server writes
`backup-x7/backup.zip` and then `backup-x7/outcome`. Whoever can write in that folder can already
read the store, so this needs no token, and no route hands the whole store to the network.
"""

import json
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict
from pathlib import Path

from tierwatch_collector.recovery.backups import write_backup
from tierwatch_collector.recovery.rebuilder import Rebuilder, Rebuilt
from tierwatch_collector.store.database import Database, StoreUnavailable

log = logging.getLogger(__name__)

BACKUP_FILE = "backup.zip"
# A file with this name in a request's folder stands for the option `--accept-loss`.
ACCEPT_LOSS = "accept-loss"


def answer(data: Path, kind: str, work: Callable[[Path], str]) -> None:
    """`work` gets the folder of each request of this kind, and returns the outcome's text."""
    for wanted in data.glob(f"{kind}-*/wanted"):
        draft = wanted.rename(wanted.with_name("draft"))
        outcome = work(wanted.parent)
        # The folder is gone if the command was interrupted.
        with suppress(FileNotFoundError):
            draft.write_text(outcome)
            draft.rename(wanted.with_name("outcome"))


def back_up(
    database: Database, paused: Callable[[], AbstractContextManager[None]], folder: Path
) -> str:
    """The outcome is empty, or says what went wrong."""
    try:
        write_backup(database, folder.parent, folder / BACKUP_FILE, paused())
    except (StoreUnavailable, OSError) as error:
        log.error("A backup failed: %s", error)
        # Free the space for the outcome, in case a full disk was the cause.
        (folder / BACKUP_FILE).unlink(missing_ok=True)
        return str(error)
    return ""


def rebuild(rebuilder: Rebuilder, folder: Path) -> str:
    """The outcome is a `Rebuilt` as JSON."""
    accept_loss = (folder / ACCEPT_LOSS).exists()
    try:
        rebuilder.detach_corrupt_parts(accept_loss=accept_loss)
        rebuilt = rebuilder.rebuild(accept_loss=accept_loss)
    except Exception as error:
        # Whatever the cause, the command is waiting for an answer.
        log.exception("A rebuild failed")
        rebuilt = Rebuilt(problems=[f"The rebuild failed: {error}"])
    return json.dumps(asdict(rebuilt))
