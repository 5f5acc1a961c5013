"""The server's own check of the ledger's hash chain, which the monthly review reports."""

import threading

from tierwatch.api.trail import Fault
from tierwatch.trail.chain import Chain
from tierwatch_collector.audit.ledger import BEFORE_ALL, Ledger
from tierwatch_collector.common.clock import monotonic

_SECONDS_BETWEEN_PASSES = 24 * 3600


class ChainWatch:
    """Checks the whole chain at the start and daily, so a review checks only the new entries."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lock = threading.Lock()
        self._checked = self._in_progress = Chain()
        self._next_pass_at = 0.0

    def fault(self) -> Fault | None:
        head, _ = self._ledger.head()
        with self._lock:
            while self._advance(self._checked, head):
                pass
            return self._checked.fault

    def check_next_page(self) -> None:
        if monotonic() < self._next_pass_at:
            return
        with self._lock:
            if not self._advance(self._in_progress, self._ledger.head()[0]):
                self._checked, self._in_progress = self._in_progress, Chain()
                self._next_pass_at = monotonic() + _SECONDS_BETWEEN_PASSES

    def _advance(self, chain: Chain, head: int) -> bool:
        """Checks one page of entries, and returns whether there are more to check."""
        entries = [] if chain.fault else self._ledger.page(chain.position or BEFORE_ALL, head)
        for entry in entries:
            chain.add(entry)
        return bool(entries) and not chain.fault and chain.position < head
