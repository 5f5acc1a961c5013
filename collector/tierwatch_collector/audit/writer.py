"""Enters a digest of each T3+ call in the ledger, as soon as the call is stored."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow.compute as pc

from tierwatch.trail.format import CALLS_ENTERED, EnteredCall
from tierwatch.vocabulary import Tier
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.audit.records import in_trail, records
from tierwatch_collector.common.columns import mask
from tierwatch_collector.store.call_feed import BuiltCalls, CallFeed
from tierwatch_collector.store.database import Database, StaleRead

_CALLS_IN_AN_ENTRY = 200


class AuditLogWriter:
    def __init__(self, database: Database, ledger: Ledger, feed: CallFeed) -> None:
        self._database = database
        self._ledger = ledger
        self._feed = feed
        # Every call written up to this revision is entered.
        self.revision = feed.revision
        # No call that arrived after this time is in the ledger yet.
        self._newest = database.row("SELECT max(received_at) AS at FROM spans")["at"]

    @contextmanager
    def paused(self) -> Iterator[int]:
        """Keeps the calls unchanged and all entered in the ledger, at the revision it yields."""
        with self._feed.paused():
            self._enter_failed_steps(before=2**63 - 1)
            yield self.revision

    def on_calls_built(self, step: BuiltCalls) -> None:
        self._enter_failed_steps(before=step.revision)
        risky = pc.greater_equal(step.calls["risk_tier"], Tier.T3.value)
        perhaps_entered = pc.less_equal(step.calls["received_at"], self._newest)
        if candidates := step.calls["time"].filter(pc.or_(risky, perhaps_entered)):
            times = pc.min_max(candidates).as_py()
            within = "time BETWEEN {min:DateTime64(6)} AND {max:DateTime64(6)}"
            is_current = mask(step.calls["outermost"]) & ~mask(step.calls["superseded"])
            due = step.calls.filter(mask(risky) & is_current).num_rows
            if self._enter(step.revision, within, **times) < due:
                raise StaleRead("the store does not show the calls that were just written")
        self.revision = step.revision

    def _enter_failed_steps(self, before: int) -> None:
        """Enters the calls of failed steps. A retry does not rewrite rows that are right."""
        for row in self._database.rows(
            """
            SELECT DISTINCT revision FROM changes
            WHERE revision > {after:Int64} AND revision < {before:Int64} ORDER BY revision
            """,
            after=self.revision,
            before=before,
        ):
            self._enter(row["revision"], "true")
            self.revision = row["revision"]

    def _enter(self, revision: int, within: str, **parameters: object) -> int:
        """Returns the number of calls that were entered."""
        # Read the calls back, so that the digest covers the values as the store holds them.
        written = f"FROM call_revisions WHERE revision = {{revision:Int64}} AND {within}"
        rows = self._database.table(
            f"SELECT * {written} AND {in_trail(f'time IN (SELECT time {written})')}",
            revision=revision,
            **parameters,
        )
        if not rows.num_rows:
            return 0
        self._newest = max(self._newest, pc.max(rows["received_at"]).as_py())
        keys = rows.select(["time", "trace_id", "span_id", "revision"])
        self._database.insert("entered_calls", keys)
        calls = list(map(EnteredCall.of, records(rows)))
        groups = (
            calls[at : at + _CALLS_IN_AN_ENTRY] for at in range(0, len(calls), _CALLS_IN_AN_ENTRY)
        )
        self._ledger.append(
            *(Entry(CALLS_ENTERED, str(revision), "server", {"calls": group}) for group in groups)
        )
        return len(calls)
