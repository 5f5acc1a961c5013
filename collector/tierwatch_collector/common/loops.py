"""Background work that repeats until the server stops."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextvars import copy_context

from tierwatch_collector.common import metrics

log = logging.getLogger(__name__)


class Loops:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        # Each loop's pause in seconds, and the event that ends it.
        self._pauses: list[tuple[float, threading.Event]] = []

    def start(
        self,
        name: str,
        work: Callable[[], object],
        every: float,
        wake: threading.Event | None = None,
        finish: Callable[[], object] = lambda: None,
    ) -> None:
        """Setting `wake` ends a pause early. `finish` runs once, after the last `work`."""
        self._pauses.append((every, wake := wake or threading.Event()))
        # The context holds the server's clock.
        arguments = (self._repeat, name, work, every, wake, finish)
        thread = threading.Thread(target=copy_context().run, args=arguments, name=name)
        self._threads.append(thread)
        thread.start()

    def skip(self, seconds: float) -> None:
        """Ends the pause of each loop that would have run again within this time."""
        for every, wake in self._pauses:
            if every <= seconds:
                wake.set()

    def stop(self) -> None:
        self._stopping.set()
        self.skip(math.inf)
        for thread in self._threads:
            thread.join()

    def _repeat(
        self,
        name: str,
        work: Callable[[], object],
        every: float,
        wake: threading.Event,
        finish: Callable[[], object],
    ) -> None:
        failing = False
        while not self._stopping.is_set():
            began = time.monotonic()
            try:
                work()
            except Exception:
                # Log only the first failure, or an outage would fill the log.
                if not failing:
                    log.exception("The %s loop failed, and will keep trying", name)
                failing = True
            else:
                if failing:
                    log.info("The %s loop works again", name)
                failing = False
                metrics.LOOP_SUCCEEDED.labels(name).set_to_current_time()
            wake.wait(every if failing else every - (time.monotonic() - began))
            wake.clear()
        finish()
