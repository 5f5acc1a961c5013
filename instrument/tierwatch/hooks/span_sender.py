"""Spools the hook's spans, and sends them from a process that the host does not wait for."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tierwatch.api.transport import Transport, TransportError
from tierwatch.export.memory import MemorySpool
from tierwatch.export.send_queue import SendQueue
from tierwatch.export.spool import DiskSpool

_LIFETIME_SECONDS = 120


class SpanSender:
    def __init__(self, transport: Transport, spool: Path) -> None:
        self._transport = transport
        self.queue = SendQueue(DiskSpool(spool), MemorySpool())

    def deliver(self) -> None:
        """Send what this and earlier processes spooled. What fails stays for the next."""
        with suppress(OSError):
            self.queue.disk.seal()
        try:
            self.queue.send(self._transport)
        finally:
            self.queue.release()

    def deliver_in_background(self, afterwards: Callable[[], None]) -> None:
        """Deliver, then call `afterwards`, in a child that holds none of the host's pipes."""
        with suppress(OSError):  # Without a child, the spool still has the spans.
            if os.fork() == 0:
                self._run_child(afterwards)

    def _run_child(self, afterwards: Callable[[], None]) -> None:
        try:
            os.setsid()
            nowhere = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nowhere, stream)
            signal.alarm(_LIFETIME_SECONDS)
            with suppress(TransportError, OSError):
                self.deliver()
            afterwards()
        finally:
            os._exit(0)
