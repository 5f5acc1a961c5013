"""Batches of spans that the call builder expected and could not read."""

from collections.abc import Iterable

from tierwatch_collector.store.cursors import Cursors
from tierwatch_collector.store.database import Database

# A writer, and one of its batch numbers.
Batch = tuple[int, int]

IN_BATCHES = "(writer, batch) IN {batches:Array(Tuple(Int64, Int64))}"


class MissingBatches:
    """A stale read and a lost part look alike, so the builder goes on and looks again later.

    Cursors can only rise, so each batch has a counter: odd while it is missing, and even once
    found.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cursors = Cursors(database, "missing")

    def all(self) -> list[Batch]:
        names = (name.partition(":") for name, at in self._cursors.positions.items() if at % 2)
        return sorted((int(writer), int(batch)) for writer, _, batch in names)

    def reappeared(self) -> list[Batch]:
        if not (batches := self.all()):
            return []
        sql = f"SELECT DISTINCT writer, batch FROM spans WHERE {IN_BATCHES} ORDER BY ALL"
        return [(row["writer"], row["batch"]) for row in self._database.rows(sql, batches=batches)]

    def add(self, batches: Iterable[Batch]) -> None:
        self._toggle(set(batches).difference(self.all()))

    def remove(self, batches: Iterable[Batch]) -> None:
        self._toggle(set(batches).intersection(self.all()))

    def _toggle(self, batches: Iterable[Batch]) -> None:
        names = (f"{writer}:{batch}" for writer, batch in batches)
        self._cursors.advance({name: self._cursors[name] + 1 for name in names})
