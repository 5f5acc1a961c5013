"""Decides when a notification may be sent.

For example, an agent deletes one bucket after another. The first `BURST` pages go out at once, and
later ones are gathered into one per `PACE`. A repeat of a known target waits for the group window.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from tierwatch_alerts.notify.outbox import RecentDeliveries, StoredDelivery

BURST = 3
PACE = timedelta(seconds=30)
LONGEST_BACKOFF = timedelta(minutes=1)


def held_until(
    alike: Iterable[StoredDelivery], recent: RecentDeliveries, window: timedelta
) -> datetime | None:
    reported = set(recent.fingerprints)
    # A delivery with no fingerprints is an approval or an ended silence, which is never a repeat.
    if all(each.fingerprints and reported.issuperset(each.fingerprints) for each in alike):
        return recent.last_at + window
    return recent.last_at + min(PACE, window) if recent.notifications >= BURST else None


def backoff(attempts: int) -> timedelta:
    return min(timedelta(seconds=2 ** min(attempts - 1, 10)), LONGEST_BACKOFF)
