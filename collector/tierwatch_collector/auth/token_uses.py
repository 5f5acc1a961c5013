"""When each token was last used, and on which machine."""

import threading
from contextlib import suppress
from datetime import datetime

from tierwatch_collector.common.clock import now
from tierwatch_collector.store.database import Database, StoreUnavailable

# A sender chooses its machine's name, so the length and the number of names are limited.
_LONGEST_NAME = 100
_MOST_UNSAVED = 10_000


class TokenUses:
    """A use is kept in memory until the next `save`, so that no request waits for an insert."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._unsaved: dict[tuple[str, str], datetime] = {}

    def record(self, token_id: str, machine: str) -> None:
        with self._lock:
            name = machine[:_LONGEST_NAME] if len(self._unsaved) < _MOST_UNSAVED else ""
            self._unsaved[token_id, name] = now()

    def save(self) -> None:
        with self._lock:
            uses = dict(self._unsaved)
        self._database.insert_rows(
            "token_uses",
            ({"token_id": key[0], "machine": key[1], "time": time} for key, time in uses.items()),
        )
        with self._lock:
            self._unsaved = dict(self._unsaved.items() - uses.items())

    def save_if_possible(self) -> None:
        """For a server that is stopping, perhaps because the store is gone."""
        with suppress(StoreUnavailable):
            self.save()

    def latest(self) -> list[tuple[tuple[str, str], datetime]]:
        """Each token's id and machine's name, with the time of its last use, the oldest first."""
        with self._lock:
            uses = dict(self._unsaved)
        for row in self._database.rows(
            "SELECT token_id, machine, max(time) AS last FROM token_uses GROUP BY ALL"
        ):
            key = row["token_id"], row["machine"]
            uses[key] = max(row["last"], uses.get(key, row["last"]))
        return sorted(uses.items(), key=lambda use: use[1])
