"""The server's own watch on the hash chain, for the monthly review."""

import threading

from tierwatch.api.trail import Fault
from tierwatch.trail.chain import Chain
from tierwatch_collector.audit.ledger import BEFORE_ALL, Ledger
from tierwatch_collector.common.clock import monotonic

_REST_SECONDS = 24 * 3600


class ChainWatch:
    """Walks the whole chain at the start and daily, so that a review has only its end to check."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lock = threading.Lock()
        self._known = self._walking = Chain()
        self._rested_at = 0.0

    def fault(self) -> Fault | None:
        head, _ = self._ledger.head()
        with self._lock:
            while self._advance(self._known, head):
                pass
            return self._known.fault

    def check_next_page(self) -> None:
        """One page of the walk."""
        if monotonic() < self._rested_at:
            return
        with self._lock:
            if not self._advance(self._walking, self._ledger.head()[0]):
                self._known, self._walking = self._walking, Chain()
                self._rested_at = monotonic() + _REST_SECONDS

    def _advance(self, chain: Chain, head: int) -> bool:
        """Whether there is more to check."""
        entries = [] if chain.fault else self._ledger.page(chain.position or BEFORE_ALL, head)
        for entry in entries:
            chain.add(entry)
        return bool(entries) and not chain.fault and chain.position < head
