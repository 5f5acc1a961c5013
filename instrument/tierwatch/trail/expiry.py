"""The retention rule. The server deletes by it, and the checker verifies each deletion by it."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from tierwatch.policy.model import DEFAULT_MONTHS, FEWEST_MONTHS

# A shorter retention applies only after this delay, so that a brief mistake deletes nothing.
NOTICE = timedelta(days=7)


class RetentionHistory:
    """How long each policy, in the order of the ledger, said to keep data."""

    def __init__(self) -> None:
        self._changes: list[tuple[datetime, int]] = []

    def record(self, time: datetime, policy: Mapping[str, Any]) -> None:
        self._changes.append((time, int(policy.get("retention_months", DEFAULT_MONTHS))))

    def cutoff(self, at: datetime) -> datetime:
        """The start of the oldest month that must be kept at the time `at`."""
        kept = [FEWEST_MONTHS if self._changes else DEFAULT_MONTHS]
        for time, months in reversed(self._changes):
            kept.append(months)
            if time <= at - NOTICE:
                break
        utc = at.astimezone(UTC)
        year, month = divmod(utc.year * 12 + utc.month - 1 - max(kept), 12)
        return datetime(year, month + 1, 1, tzinfo=UTC)
