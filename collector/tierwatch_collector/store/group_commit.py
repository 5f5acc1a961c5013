"""Lets callers that wait together share one insert."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")


class GroupCommit(Generic[Item]):
    def __init__(self, commit: Callable[[list[Item]], None]) -> None:
        """`commit` is called for one group at a time."""
        self._commit = commit
        self._waiting: deque[tuple[Item, Future[None]]] = deque()
        self._lock = threading.Lock()

    def write(self, item: Item) -> None:
        """Returns once the item is committed, or raises what its group's commit did."""
        stored: Future[None] = Future()
        self._waiting.append((item, stored))
        with self._lock:
            if not stored.done():
                group = [self._waiting.popleft() for _ in range(len(self._waiting))]
                try:
                    self._commit([each for each, _ in group])
                except Exception as error:
                    for _, future in group:
                        future.set_exception(error)
                else:
                    for _, future in group:
                        future.set_result(None)
        stored.result()
