"""What may expire when. The server deletes by this rule, and the checker holds it to it."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from tierwatch.policy.model import DEFAULT_MONTHS, FEWEST_MONTHS

# A slip in the policy, or one start without it, must not delete anything.
NOTICE = timedelta(days=7)


class RetentionHistory:
    """How long each policy, in the order of the ledger, said to keep data."""

    def __init__(self) -> None:
        self._changes: list[tuple[datetime, int]] = []

    def record(self, time: datetime, policy: Mapping[str, Any]) -> None:
        self._changes.append((time, int(policy.get("retention_months", DEFAULT_MONTHS))))

    def cutoff(self, at: datetime) -> datetime:
        """What arrived before this may be deleted `at` that time. It is the start of a month."""
        kept = [FEWEST_MONTHS if self._changes else DEFAULT_MONTHS]
        for time, months in reversed(self._changes):
            kept.append(months)
            if time <= at - NOTICE:
                break
        utc = at.astimezone(UTC)
        year, month = divmod(utc.year * 12 + utc.month - 1 - max(kept), 12)
        return datetime(year, month + 1, 1, tzinfo=UTC)
