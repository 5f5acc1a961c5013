"""Joins waiting exports into groups, because much of the cost of storing a group is fixed."""

import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field

from tierwatch_collector.common.errors import Unavailable
from tierwatch_collector.receivers.consumer import Sender
from tierwatch_collector.receivers.limits import MAX_VALUES

MAX_WAITING_BYTES = 128 * 2**20
_GROUP_BYTES = 8 * 2**20
_ENOUGH_BYTES = 2 * 2**20
_GATHER_SECONDS = 0.1


@dataclass
class Export:
    body: bytes
    sender: Sender
    # An estimate of its decoded size, as a number of values.
    weight: int
    rejected_spans: Future[int] = field(default_factory=Future)


class Batcher:
    """Lets one worker prepare a group at a time, because two would only compete for the GIL."""

    def __init__(self) -> None:
        self._waiting: deque[Export] = deque()
        self._waiting_bytes = 0
        # Exports that were taken and are not yet answered.
        self._in_progress = 0
        # How many exports a worker is waiting for. None if no worker waits.
        self._expected: int | None = None
        self._closed = self._preparing = False
        self._changed = threading.Condition()

    def add(self, export: Export) -> None:
        with self._changed:
            if self._closed or self._waiting_bytes + len(export.body) > MAX_WAITING_BYTES:
                raise Unavailable("the collector cannot take more now")
            self._waiting.append(export)
            self._waiting_bytes += len(export.body)
            if not self._preparing or self._gathered():
                self._changed.notify_all()

    def next_group(self) -> list[Export]:
        """Returns [] after `close`. For any other group, call `prepared` and then `answered`."""
        group, size, weight = [], 0, 0
        with self._changed:
            self._changed.wait_for(lambda: self._closed or (self._waiting and not self._preparing))
            self._preparing = True
            # The senders of exports in progress will probably send more once they get an answer.
            self._expected = self._in_progress + len(self._waiting)
            self._changed.wait_for(self._gathered, _GATHER_SECONDS)
            self._expected = None
            while self._waiting and size < _GROUP_BYTES and weight < MAX_VALUES:
                group.append(self._waiting.popleft())
                size += len(group[-1].body)
                weight += group[-1].weight
            self._waiting_bytes -= size
            self._in_progress += len(group)
        return group

    def prepared(self) -> None:
        with self._changed:
            self._preparing = False
            self._changed.notify_all()

    def answered(self, group: list[Export]) -> None:
        with self._changed:
            self._in_progress -= len(group)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _gathered(self) -> bool:
        if self._expected is None:
            return False
        return len(self._waiting) >= self._expected or self._waiting_bytes > _ENOUGH_BYTES
