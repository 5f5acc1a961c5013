"""When the latest span arrived."""

from datetime import datetime

from tierwatch_collector.store.database import Database

# ClickHouse reads this from its index, but only while no filter hides any row.
_LAST_SPAN = "SELECT maxOrNull(received_at) AS at FROM spans"
_LAST_CHANGE = """
    SELECT fromUnixTimestamp64Micro(revision, 'UTC') AS at FROM changes
    ORDER BY revision DESC LIMIT 1
"""


def last_arrival(database: Database) -> datetime | None:
    rows = database.rows(_LAST_CHANGE if database.is_restricted else _LAST_SPAN)
    return next((row["at"] for row in rows), None)
