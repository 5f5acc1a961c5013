"""Lets a caller withdraw an allowed call that it did not run, and lets nobody else do so.

For example, the gate allows a call and gives a hook the secret receipt R. Another check then stops
the call, so the hook reports `blocked` with R, and the call's approval and budget are returned.

The agent behind the hook may know the call's span ids, and may even ask the gate with them. So a
call is withdrawn only when every caller that was allowed to run it has shown its own receipt. The
journal keeps the receipts' digests, so this also holds after a restart.
"""

import secrets
from collections import OrderedDict
from datetime import timedelta

from tierwatch.digests import digest
from tierwatch.vocabulary import Outcome
from tierwatch_collector.common.clock import now
from tierwatch_collector.gate.journal import PRIVATE, Journal, JournalEntry

_VALID_FOR = timedelta(hours=24)
_WITHDRAWALS_KEPT = 10_000


class Receipts:
    """`key` is a call's `span_key`. Use each key from one thread at a time."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._withdrawn: OrderedDict[str, None] = OrderedDict()

    def issue(self, key: str, receipt: str, entry: JournalEntry, spent_approval: str = "") -> None:
        """Stores the receipt with `entry`, which is empty if the decision span exists already."""
        issued = {"issued": digest(receipt), "spent_approval": spent_approval}
        self._journal.write(entry | {PRIVATE: {"call": digest(key)} | issued})

    def is_withdrawn(self, key: str, receipt: str) -> bool:
        return digest([key, receipt]) in self._withdrawn

    def withdraw(self, key: str, receipt: str) -> JournalEntry | None:
        """If this is the call's last open receipt, records the call as blocked and returns that.

        Call `close` once the call's approval and budget are returned. Until then this can be
        repeated.
        """
        # The request itself may still be on its way, and must then be refused.
        self._withdrawn[digest([key, receipt])] = None
        if len(self._withdrawn) > _WITHDRAWALS_KEPT:
            self._withdrawn.popitem(last=False)

        entries = self._journal.find(digest(key), since=now() - _VALID_FOR)
        issued, closed = (
            {entry[PRIVATE][event] for entry in entries if event in entry[PRIVATE]}
            for event in ("issued", "closed")
        )
        holders, admitted = issued - closed, [entry for entry in entries if "span_id" in entry]
        if digest(receipt) not in holders or not admitted:
            return None
        if len(holders) > 1:
            self.close(key, receipt)
            return None
        # A call's latest decision span gives its outcome. The span for the call's end is dated one
        # microsecond after the first, so this one is dated two after.
        time = admitted[-1]["time"] + 2
        blocked = admitted[-1] | {
            "outcome": Outcome.BLOCKED.value,
            "span_id": secrets.token_hex(8),
            "time": time,
            "ended_at": time,
        }
        self._journal.write(blocked | {PRIVATE: {}})
        return blocked

    def close(self, key: str, receipt: str) -> None:
        """Ends the receipt, so that it cannot free an approval that a later call has taken."""
        self._journal.write({PRIVATE: {"call": digest(key), "closed": digest(receipt)}})
