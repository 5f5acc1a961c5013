"""Says what the store has lost, for health, `tierwatch doctor` and the log."""

import logging

from tierwatch_collector.common.clock import monotonic
from tierwatch_collector.store.damage import (
    ONLY_A_BACKUP,
    DetachedPart,
    corrupt_parts,
    describe,
    detached_parts,
)
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.missing_batches import MissingBatches

log = logging.getLogger(__name__)

_CHECKSUMS_EVERY_SECONDS = 24 * 3600


class DamageWatch:
    def __init__(self, database: Database, missing: MissingBatches) -> None:
        self._database = database
        self._missing = missing
        self._last_seen: list[str] = []
        self._corrupt: list[DetachedPart] = []
        self._checksums_due = 0.0

    @property
    def found(self) -> bool:
        """Whether the last check found damage. If it did, a missing call proves nothing."""
        return bool(self._last_seen)

    def check(self) -> None:
        # Checksums read all the data. On a ClickHouse server, its operators decide when to do that.
        if not self._database.shared and monotonic() >= self._checksums_due:
            self._corrupt = corrupt_parts(self._database)
            self._checksums_due = monotonic() + _CHECKSUMS_EVERY_SECONDS
        self.problems()

    def problems(self) -> list[str]:
        detached = detached_parts(self._database)
        # A rebuild detaches a corrupt part first, and that part must not be reported twice.
        gone = {(part.table, part.name) for part in detached}
        self._corrupt = [part for part in self._corrupt if (part.table, part.name) not in gone]
        problems = describe(detached + self._corrupt)
        if count := len(self._missing.all()):
            problems.append(
                f"The store does not return {count:,} of the batches of spans that it accepted, so "
                "calls may be missing. They are read as soon as they reappear. If they do not, the "
                f"data is lost. {ONLY_A_BACKUP}"
            )
        for problem in problems:
            if problem not in self._last_seen:
                log.error("%s", problem)
        self._last_seen = problems
        return problems
