"""Lets one process at a time control a shared database.

ClickHouse has no compare-and-swap. So a process writes its claim and only then looks for rivals:
of two that race, at least one sees the other. Expiry is by ClickHouse's clock alone.
"""

import logging
import random
import secrets
import socket
import time
from typing import Any

from tierwatch_collector.store.database import Database, StoreUnavailable
from tierwatch_collector.store.migrate import adapted

log = logging.getLogger(__name__)

LEASE_SECONDS = 15
# The holder stops writing this far into its lease, so that its last writes land within it.
_USABLE_PART = 2 / 3
_TABLE = """
CREATE TABLE IF NOT EXISTS leases
(
    term Int64,
    holder String,
    host String,
    renewed_at DateTime64(6, 'UTC') DEFAULT now64(6),
    milliseconds Int64
)
ENGINE = ReplacingMergeTree(renewed_at) ORDER BY (term, holder)
"""


class ControlledElsewhere(Exception):
    """Another process holds the lease."""


class Lease:
    def __init__(self, database: Database, seconds: float = LEASE_SECONDS) -> None:
        # A lost lease is never regained, because this process's memory is then out of date.
        self.lost = False
        self.renew_every = seconds / 15
        self._database = database
        self._seconds = seconds
        self._holder = secrets.token_hex(8)
        self._term = 0
        self._usable_until = 0.0

    def acquire(self) -> None:
        """Waits until a dead holder's lease ends. Raises ControlledElsewhere if it is alive."""
        self._database.execute(adapted(_TABLE, replicated=self._database.replicated))
        while True:
            self._term = self._wait_for_vacancy() + 1
            began = self._write(self._seconds)
            if not any(rival["live"] or rival["term"] >= self._term for rival in self._rivals()):
                self._usable_until = began + self._seconds * _USABLE_PART
                return
            self._write(0)
            time.sleep(random.uniform(0, self.renew_every))

    def renew(self) -> None:
        """Extends the lease, even after an outage, unless another process has held it since."""
        if self.lost:
            return
        began = self._write(self._seconds)
        if any(rival["term"] > self._term for rival in self._rivals()):
            self.lost, self._usable_until = True, 0.0
            self._write(0)
        else:
            self._usable_until = began + self._seconds * _USABLE_PART

    def release(self) -> None:
        self._usable_until = 0.0
        try:
            self._write(0)
        except StoreUnavailable:
            log.warning("Could not give up the lease, which ends within %g s", self._seconds)

    def require(self) -> None:
        if time.monotonic() >= self._usable_until:
            raise StoreUnavailable("this process does not hold the database's lease now")

    def _wait_for_vacancy(self) -> int:
        """Waits until no other process holds the lease, and returns the latest term."""
        first_seen: dict[str, Any] = {}
        while True:
            rivals = self._rivals()
            if not (live := [rival for rival in rivals if rival["live"]]):
                return max([self._term, *(rival["term"] for rival in rivals)])
            if not first_seen:
                log.info("Waiting to see whether the server on %s is alive", live[0]["host"])
            for rival in live:
                renewed_at = rival["renewed_at"]
                if first_seen.setdefault(rival["holder"], renewed_at) != renewed_at:
                    raise ControlledElsewhere(
                        f"a tierwatch server on {rival['host']} already controls the database "
                        f"{self._database.name}: stop it, or start this one with --role ingest"
                    )
            time.sleep(self.renew_every / 4)

    def _rivals(self) -> list[dict[str, Any]]:
        self._database.sync("leases")
        return self._database.rows(
            """
            SELECT *, toBool(addMilliseconds(renewed_at, milliseconds) > now64(6)) AS live
            FROM leases FINAL WHERE holder != {holder:String}
            """,
            holder=self._holder,
        )

    def _write(self, seconds: float) -> float:
        """Writes a claim, and returns a local time from which it lasts at least `seconds`."""
        began = time.monotonic()
        claim = {"term": self._term, "holder": self._holder, "host": socket.gethostname()}
        self._database.insert_rows("leases", [claim | {"milliseconds": round(seconds * 1000)}])
        return began
