"""Where spans wait when the disk cannot take them."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator

from tierwatch.export.segment import BATCH_BYTES, Segment

MAX_BYTES = 32 << 20


class MemorySpool:
    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = self._room = max_bytes
        self._queues: defaultdict[int, deque[tuple[bytes, bytes]]] = defaultdict(deque)
        self._sending: list[Segment] = []
        self._lock = threading.RLock()

    def __len__(self) -> int:
        with self._lock:
            queued = sum(map(len, self._queues.values()))
            return queued + sum(len(segment.spans) for segment in self._sending)

    def append(self, rank: int, resource: bytes, span: bytes) -> int:
        """Keep one span. Returns how many spans were dropped to stay within the bound."""
        with self._lock:
            self._queues[rank].append((resource, span))
            self._room -= len(span)
            if self._room >= 0:
                return 0
            # Drop many spans at once, because the span that reports a loss needs room too.
            dropped = 0
            while self._room < self._max_bytes // 16:
                lowest = min(rank for rank, queue in self._queues.items() if queue)
                self._room += len(self._queues[lowest].popleft()[1])
                dropped += 1
            return dropped

    def batches(self) -> Iterator[list[Segment]]:
        """Yield the spans that are queued now. A batch is discarded when the next is asked for."""
        with self._lock:
            due = {rank: len(queue) for rank, queue in self._queues.items()}
        while self._sending or self._take(due):
            yield self._sending
            self._sending = []

    def _take(self, due: dict[int, int]) -> bool:
        taken: defaultdict[tuple[int, bytes], list[bytes]] = defaultdict(list)
        size = 0
        with self._lock:
            for rank in sorted(due):
                while due[rank] and self._queues[rank] and size < BATCH_BYTES:
                    resource, span = self._queues[rank].popleft()
                    taken[rank, resource].append(span)
                    size += len(span)
                    due[rank] -= 1
            self._room += size
            self._sending = [Segment(*key, spans) for key, spans in taken.items()]
        return bool(taken)
