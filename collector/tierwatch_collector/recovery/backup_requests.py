"""How `tierwatch backup` gets a backup from the server that has the embedded store open.

It asks by a file in the data folder. Whoever can write there can read all that a backup holds,
so this needs no token, and no route hands the whole store to the network.
"""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from tierwatch_collector.recovery.backups import write_backup
from tierwatch_collector.store.database import Database, StoreUnavailable

log = logging.getLogger(__name__)

FOLDER_PREFIX = "backup-"


class BackupRequest(NamedTuple):
    folder: Path

    @property
    def wanted(self) -> Path:
        """The command makes this, and the server removes it as it begins."""
        return self.folder / "wanted"

    @property
    def backup(self) -> Path:
        return self.folder / "backup.zip"

    @property
    def outcome(self) -> Path:
        """Appears last. It is empty, or says what went wrong."""
        return self.folder / "outcome"


def answer_backup_requests(
    database: Database, data: Path, paused: Callable[[], AbstractContextManager[None]]
) -> None:
    for wanted in data.glob(f"{FOLDER_PREFIX}*/wanted"):
        request, draft = BackupRequest(wanted.parent), wanted.with_name("draft")
        wanted.rename(draft)
        try:
            write_backup(database, data, request.backup, paused())
        except (StoreUnavailable, OSError) as error:
            log.error("A backup failed: %s", error)
            # Frees the space first, in case a full disk was the cause.
            request.backup.unlink(missing_ok=True)
            draft.write_text(str(error))
        draft.rename(request.outcome)
