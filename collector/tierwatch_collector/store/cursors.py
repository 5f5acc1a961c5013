"""How far each reader has read, kept across restarts."""

import math
from collections.abc import Mapping

from tierwatch_collector.common.clock import monotonic
from tierwatch_collector.store.database import Database


class Cursors:
    """The cursors of one reader. They only move forward."""

    def __init__(self, database: Database, reader: str, save_every: float = 0) -> None:
        """A reader that can safely repeat work may save only every `save_every` seconds."""
        self._save_every = save_every
        self._saved_at = -math.inf
        self._database = database
        self._prefix = f"{reader}:"
        rows = database.rows(
            """
            SELECT name, max(position) AS position FROM cursors
            WHERE startsWith(name, {prefix:String}) GROUP BY name
            """,
            prefix=self._prefix,
        )
        self._positions = self._saved = {
            row["name"].removeprefix(self._prefix): row["position"] for row in rows
        }

    def __getitem__(self, name: str) -> int:
        return int(self._positions.get(name, 0))

    @property
    def positions(self) -> Mapping[str, int]:
        return self._positions

    def advance(self, positions: Mapping[str, int]) -> None:
        moved = self._positions | {name: max(at, self[name]) for name, at in positions.items()}
        if monotonic() - self._saved_at >= self._save_every:
            unsaved = moved.items() - self._saved.items()
            rows = ({"name": self._prefix + name, "position": at} for name, at in unsaved)
            self._database.insert_rows("cursors", rows)
            self._saved, self._saved_at = moved, monotonic()
        self._positions = moved
