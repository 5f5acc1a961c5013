"""Who was told that a call may run, and who has since said that it did not.

An agent behind a hook or a proxy may know a call's span ids, and may even ask the gate with them.
So a call counts as not run only when everyone who was told yes has shown their secret receipt.
The journal keeps the receipts' digests, so that this holds after a restart.
"""

import secrets
from collections import OrderedDict
from datetime import timedelta

from tierwatch.digests import digest
from tierwatch.vocabulary import Outcome
from tierwatch_collector.common.clock import now
from tierwatch_collector.gate.journal import PRIVATE, Journal, Note

_VALID_FOR = timedelta(hours=24)
_WITHDRAWALS_KEPT = 10_000


class Receipts:
    """`key` is a call's `span_key`. Use each key from one thread at a time."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._withdrawn: OrderedDict[str, None] = OrderedDict()

    def issue(self, key: str, receipt: str, note: Note, spent_approval: str = "") -> None:
        """Writes `note` along with the receipt. It is empty if the call already has its note."""
        issued = {"issued": digest(receipt), "spent_approval": spent_approval}
        self._journal.write(note | {PRIVATE: {"call": digest(key)} | issued})

    def is_withdrawn(self, key: str, receipt: str) -> bool:
        return digest([key, receipt]) in self._withdrawn

    def withdraw(self, key: str, receipt: str) -> Note | None:
        """If nobody else was told yes, notes the call as blocked, and returns that note.

        Call `close` once the call has got back what it used up. Until then this can be repeated.
        """
        # The request itself may still be on its way, and must then be refused.
        self._withdrawn[digest([key, receipt])] = None
        if len(self._withdrawn) > _WITHDRAWALS_KEPT:
            self._withdrawn.popitem(last=False)

        notes = self._journal.find(digest(key), since=now() - _VALID_FOR)
        issued, closed = (
            {note[PRIVATE][event] for note in notes if event in note[PRIVATE]}
            for event in ("issued", "closed")
        )
        holders, admitted = issued - closed, [note for note in notes if "span_id" in note]
        if digest(receipt) not in holders or not admitted:
            return None
        if len(holders) > 1:
            self.close(key, receipt)
            return None
        # A call's latest note decides its outcome, and a note of its end is one microsecond late.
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
        """The receipt is of no further use, so it cannot free what a later call has taken."""
        self._journal.write({PRIVATE: {"call": digest(key), "closed": digest(receipt)}})
