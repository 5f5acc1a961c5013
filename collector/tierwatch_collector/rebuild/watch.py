"""Says what the store has lost, for health, `tierwatch doctor` and the log."""

import logging

from tierwatch_collector.store.damage import ONLY_A_BACKUP, describe, detached_parts
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.missing_batches import MissingBatches

log = logging.getLogger(__name__)


class DamageWatch:
    def __init__(self, database: Database, missing: MissingBatches) -> None:
        self._database = database
        self._missing = missing
        self._last_seen: list[str] = []

    @property
    def found(self) -> bool:
        """As of the last look. Meanwhile, the absence of a call proves nothing."""
        return bool(self._last_seen)

    def problems(self) -> list[str]:
        problems = describe(detached_parts(self._database))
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
