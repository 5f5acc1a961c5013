"""The stored deliveries: what each receiver was sent, and what it must still be sent."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple, Self

from tierwatch.api.alerts import Delivery
from tierwatch_alerts.engine.reconcile import STORED_NAMES
from tierwatch_collector.common.clock import Revisions, now
from tierwatch_collector.interface import Database, chunks

_OLDEST_FIRST = "ORDER BY queued_at, subject, notice"
_PENDING = "receiver = {receiver:String} AND state = 'pending'"


class StoredDelivery(Delivery):
    """A row of `delivery_revisions`."""

    model_config = STORED_NAMES

    # The id of an alert or of an approval.
    subject: str
    notice: int = 1
    # Deliveries with the same group key may share a notification.
    group_key: str
    fingerprints: list[str] = []
    # What the receiver knows the notice by: Alertmanager's labels, or the place of a chat message.
    labels: dict[str, str] = {}

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class RecentDeliveries(NamedTuple):
    """The notifications with one group key that were sent recently, or are being sent."""

    notifications: int
    last_at: datetime
    # The fingerprints that they reported, of alerts that are still open or acknowledged.
    fingerprints: list[str]


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        latest = database.row("SELECT max(revision) AS latest FROM delivery_revisions")["latest"]
        self._revisions = Revisions(latest)

    def save(self, deliveries: Iterable[StoredDelivery]) -> None:
        stamp = {"revision": self._revisions.next()}
        self._database.insert_rows(
            "delivery_revisions", (delivery.model_dump() | stamp for delivery in deliveries)
        )

    def about(self, subjects: Iterable[str]) -> Iterator[StoredDelivery]:
        for chunk in chunks(subjects):
            yield from self._select("subject IN {subjects:Array(String)}", subjects=chunk)

    def due(self, receiver: str, time: datetime) -> list[StoredDelivery]:
        return self._pending(receiver, "due_at <= {time:DateTime64(6)}", time=time)

    def next_due(self, receiver: str) -> datetime | None:
        sql = f"SELECT minOrNull(due_at) AS at FROM deliveries WHERE {_PENDING}"
        due_at: datetime | None = self._database.row(sql, receiver=receiver)["at"]
        return due_at

    def unassigned(self, receiver: str, group_keys: Iterable[str]) -> Iterator[StoredDelivery]:
        """The pending deliveries that are not yet part of a notification, whether due or not."""
        for chunk in chunks(group_keys):
            condition = "dedup_key = '' AND likeness IN {group_keys:Array(String)}"
            yield from self._pending(receiver, condition, group_keys=chunk)

    def still_firing(self, receiver: str) -> list[StoredDelivery]:
        return self._select(
            """
            receiver = {receiver:String} AND event = 'firing' AND state = 'sent'
            AND (subject, notice) NOT IN (
                SELECT subject, notice FROM delivery_revisions
                WHERE receiver = {receiver:String} AND event = 'resolved'
            )
            """,
            receiver=receiver,
        )

    def unclosed_requests(self) -> set[str]:
        """The approvals for which a receiver was asked, and has no `closed` delivery yet."""
        rows = self._database.rows(
            """
            SELECT DISTINCT subject FROM delivery_revisions WHERE event IN ('approval', 'closed')
            GROUP BY subject, receiver HAVING countIf(event = 'closed') = 0
            """
        )
        return {row["subject"] for row in rows}

    def recent(self, receiver: str, since: datetime) -> dict[str, RecentDeliveries]:
        rows = self._database.rows(
            """
            WITH recent AS (
                SELECT likeness, dedup_key, subject, sent_at, marks FROM deliveries
                WHERE receiver = {receiver:String} AND dedup_key != '' AND event != 'resolved'
                  AND (state = 'pending' OR sent_at > {since:DateTime64(6)})
            )
            SELECT likeness AS group_key, uniqExact(dedup_key) AS notifications,
                   ifNull(max(sent_at), {now:DateTime64(6)}) AS last_at,
                   groupUniqArrayArrayIf(marks, subject IN (
                       SELECT id FROM alerts
                       WHERE id IN (SELECT subject FROM recent)
                         AND state IN ('open', 'acknowledged')
                   )) AS fingerprints
            FROM recent GROUP BY likeness
            """,
            receiver=receiver,
            since=since,
            now=now(),
        )
        return {row.pop("group_key"): RecentDeliveries(**row) for row in rows}

    def counts(self) -> dict[str, dict[str, Any]]:
        """For each receiver, the counted fields of its `ReceiverHealth`."""
        rows = self._database.rows(
            """
            SELECT receiver, countIf(state = 'pending') AS pending,
                   countIf(state = 'pending' AND attempts > 0) AS failing,
                   max(sent_at) AS last_sent_at,
                   argMaxIf(error, revision, state = 'pending' AND attempts > 0) AS last_error
            FROM deliveries GROUP BY receiver
            """
        )
        return {row.pop("receiver"): row for row in rows}

    def _pending(self, receiver: str, condition: str, **parameters: Any) -> list[StoredDelivery]:
        return self._select(f"{_PENDING} AND {condition}", receiver=receiver, **parameters)

    def _select(self, condition: str, **parameters: Any) -> list[StoredDelivery]:
        rows = self._database.rows(
            f"SELECT * FROM deliveries WHERE {condition} {_OLDEST_FIRST}", **parameters
        )
        return list(map(StoredDelivery.model_validate, rows))


def grouped(deliveries: Iterable[StoredDelivery], field: str) -> list[list[StoredDelivery]]:
    groups: dict[str, list[StoredDelivery]] = {}
    for delivery in deliveries:
        groups.setdefault(getattr(delivery, field), []).append(delivery)
    return list(groups.values())
