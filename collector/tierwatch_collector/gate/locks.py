"""Two kinds of lock that the gate needs and the standard library lacks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary


class SharedLock:
    """A readers-writer lock. A thread that waits for exclusive use goes before new sharers."""

    def __init__(self) -> None:
        self._entry = threading.Lock()
        self._changed = threading.Condition()
        self._sharers = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._entry, self._changed:
            self._sharers += 1
        try:
            yield
        finally:
            with self._changed:
                self._sharers -= 1
                self._changed.notify()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._entry:
            with self._changed:
                self._changed.wait_for(lambda: not self._sharers)
            yield


class KeyedLocks:
    """A lock for each key, kept only while it is in use."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_key: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def __getitem__(self, key: str) -> threading.Lock:
        with self._lock:
            return self._by_key.setdefault(key, threading.Lock())
