"""Sends queued spans from a background thread, so that the agent never waits for the collector.

The thread works in numbered rounds, and a round sends all that was queued when it began. Example:
`flush` is called during round 4. That round may miss the newest span, so `flush` waits for round 5.
"""

import atexit
import multiprocessing.util
import os
import random
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path

from tierwatch.api.transport import ApiError, Transport, TransportError
from tierwatch.export import memory, spool
from tierwatch.export.send_queue import SendQueue
from tierwatch.log import logger

_INTERVAL = 0.25
_MAX_BACKOFF = 5.0
_MAX_RETRY_AFTER = 300.0
_EXIT_IDLE_TIMEOUT = 2.0
_EXIT_LIMIT = 30.0
# A retry does not help with these statuses until an operator changes the setup.
_MISCONFIGURED = (401, 403, 404, 405)


class Exporter:
    def __init__(self, transport: Transport, root: Path, max_bytes: int = spool.MAX_BYTES) -> None:
        self._transport = transport
        self._root = root
        self._max_bytes = max_bytes
        self._retired = False
        self._reset()
        _EXPORTERS.add(self)
        # A forkserver's worker imports the main module, and only then clears its finalizers.
        multiprocessing.util.register_after_fork(self, Exporter._finish_at_exit)

    def _reset(self) -> None:
        disk = spool.DiskSpool(self._root, self._max_bytes)
        self._queue = SendQueue(disk, memory.MemorySpool(min(self._max_bytes, memory.MAX_BYTES)))
        self._changed = threading.Condition()
        self._running = False
        # These say whether the process is exiting, and whether the collector was then unreachable.
        self._exiting = self._gave_up = False
        self._unsent_at_exit = 0
        # These are the numbers of the last round that was wanted, begun, ended and successful.
        self._wanted = self._begun = self._ended = self._succeeded = 0
        self._failure: Exception | None = None
        self._failures = 0
        self._not_before = 0.0

    def submit(self, rank: int, resource: bytes, span: bytes) -> None:
        """Take one encoded span. It is on disk when this returns."""
        self._queue.add(rank, resource, span)
        if self._retired or not self._running:
            self._ask_for_round()
        if self._exiting:  # The flush at exit has already happened, so this span needs its own.
            self.finish()

    def count_lost(self, cause: str) -> None:
        """Account for one span that could not even be submitted."""
        self._queue.lose(1, cause)

    def start(self) -> None:
        """Start by sending the spans that earlier processes left in the spool."""
        self._ask_for_round()

    def flush(self, timeout: float) -> bool:
        """Wait until the collector has every span so far. After any loss, this returns False."""
        return self._drain(timeout, is_final=_is_misconfigured) and not self._queue.lost_any

    def retire(self) -> None:
        """Stop after one more round. A span that still comes gets a round of its own."""
        self._retired = True
        self._ask_for_round()

    def finish(self) -> None:
        """At exit, wait only for as long as the collector keeps acknowledging."""
        self._exiting = True
        deadline = time.monotonic() + _EXIT_LIMIT
        while not self._gave_up:
            sent = self._queue.batches_sent
            if self._drain(_EXIT_IDLE_TIMEOUT, _is_absent):
                return
            self._gave_up = sent == self._queue.batches_sent or time.monotonic() > deadline
        if (unsent := len(self._queue.memory)) > self._unsent_at_exit:
            self._unsent_at_exit = unsent
            logger().warning("tierwatch lost %d spans: no collector or disk took them", unsent)

    def _drain(self, timeout: float, is_final: Callable[[Exception | None], bool]) -> bool:
        deadline = time.monotonic() + timeout
        with self._changed:
            needed = self._ask_for_round()
            if not self._running:  # No thread can start, so the caller does one round itself.
                self._begun += 1
                self._do_round()
                return self._failure is None
            while self._succeeded < needed:
                left = deadline - time.monotonic()
                if left <= 0 or (self._ended >= needed and is_final(self._failure)):
                    return False
                self._changed.wait(min(left, _MAX_BACKOFF))
            return True

    def _ask_for_round(self) -> int:
        with self._changed:
            self._wanted = self._begun + 1
            if not self._running:
                self._start_thread()
            self._changed.notify_all()
            return self._wanted

    def _start_thread(self) -> None:
        main = threading.main_thread()
        # The main thread counts as ended while it runs the exit handlers.
        in_exit_handler = threading.current_thread() is main and not main.is_alive()
        self._exiting |= in_exit_handler or multiprocessing.util.is_exiting()
        try:
            threading.Thread(target=self._work, name="tierwatch-export", daemon=True).start()
        except RuntimeError as error:  # From Python 3.12, no thread can start during exit.
            logger().debug("tierwatch cannot start its export thread: %s", error)
            return
        self._running = True
        self._finish_at_exit()

    def _finish_at_exit(self) -> None:
        if self._running:
            after_workers_end(_finish_all)

    def _work(self) -> None:
        while self._await_round():
            self._do_round()

    def _do_round(self) -> None:
        failure = None
        try:
            self._queue.send(self._transport)
        except Exception as error:
            failure = error
        with self._changed:
            self._record_round(failure)
            self._changed.notify_all()

    def _await_round(self) -> bool:
        backoff = min(_INTERVAL * 2 ** min(self._failures, 10), _MAX_BACKOFF)
        due = time.monotonic() + backoff * _JITTER.uniform(0.75, 1)
        with self._changed:
            while True:
                wanted = self._wanted > self._begun
                if self._retired and not wanted:
                    self._queue.release()
                    self._transport.close()
                    self._running = False
                    return False
                left = max(self._not_before, 0 if wanted else due) - time.monotonic()
                if left <= 0:
                    self._begun += 1
                    return True
                self._changed.wait(left)

    def _record_round(self, failure: Exception | None) -> None:
        self._ended, self._failure = self._begun, failure
        if failure is None:
            self._succeeded, self._failures = self._begun, 0
            return
        if not self._failures:
            logger().warning(
                "tierwatch keeps its spans and will try again: %s",
                failure,
                exc_info=None if isinstance(failure, TransportError | OSError) else failure,
            )
        self._failures += 1
        if isinstance(failure, ApiError) and failure.retry_after:
            self._not_before = time.monotonic() + min(failure.retry_after, _MAX_RETRY_AFTER)


def _is_misconfigured(failure: Exception | None) -> bool:
    return isinstance(failure, ApiError) and failure.status in _MISCONFIGURED


def _is_absent(failure: Exception | None) -> bool:
    """Whether to give up at exit. A busy collector gets a retry, as the disk may be temporary."""
    return not isinstance(failure, ApiError) or _is_misconfigured(failure)


_JITTER = random.SystemRandom()  # The application may seed the shared generator.
_EXPORTERS: weakref.WeakSet[Exporter] = weakref.WeakSet()


def after_workers_end(action: Callable[[], None]) -> None:
    """Run `action` at exit, once multiprocessing has ended the workers that are left.

    Unlike `atexit`, this also works in a worker.
    """
    multiprocessing.util.Finalize(None, action, exitpriority=-1)


def is_exporting(root: Path) -> bool:
    return any(exporter._running and exporter._root == root for exporter in list(_EXPORTERS))


# After a plain fork, multiprocessing's exit handler can fail before it reaches the finalizers.
@atexit.register
def _finish_all() -> None:
    for exporter in list(_EXPORTERS):
        if exporter._running:
            exporter.finish()


def _reset_after_fork() -> None:
    for exporter in _EXPORTERS:
        exporter._queue.disk.forget()
        exporter._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
