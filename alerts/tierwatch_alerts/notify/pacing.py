"""When a notification may go out."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from tierwatch_alerts.notify.outbox import RecentDeliveries, StoredDelivery

# A loop over ever new targets is news each time, and still must not be a thousand pages.
BURST = 3
PACE = timedelta(seconds=30)
LONGEST_BACKOFF = timedelta(minutes=1)


def held_until(
    alike: Iterable[StoredDelivery], recent: RecentDeliveries, window: timedelta
) -> datetime | None:
    # One with no marks is an approval, or an alert whose silence is over. Neither is a repeat.
    if all(each.marks and set(each.marks) <= recent.marks for each in alike):
        return recent.last_at + window
    return recent.last_at + min(PACE, window) if recent.notifications >= BURST else None


def backoff(attempts: int) -> timedelta:
    return min(timedelta(seconds=2 ** min(attempts - 1, 10)), LONGEST_BACKOFF)
