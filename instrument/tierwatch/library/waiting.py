"""Waiting for the server or for a person, with or without an event loop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from tierwatch.library.runtime import current_runtime
from tierwatch.library.settings import seconds

R = TypeVar("R")


def wait_for_approval(approval_id: str, timeout: float) -> bool:
    """Wait for a person. True if the request is approved; then make the same call again."""
    return _is_approved(approval_id, timeout, None)


async def wait_for_approval_async(approval_id: str, timeout: float) -> bool:
    """Like `wait_for_approval`, while the event loop goes on."""
    stop = threading.Event()
    try:
        return await in_thread(lambda: _is_approved(approval_id, timeout, stop))
    finally:
        stop.set()


async def in_thread(work: Callable[[], R]) -> R:
    """Run `work` in a new thread. Long waits would fill the loop's pool, and delay its exit."""
    import asyncio  # It is imported here so that synchronous agents never load it.

    future: Future[R] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="tierwatch-wait", daemon=True).start()
    return await asyncio.wrap_future(future)


def _is_approved(approval_id: str, timeout: float, stop: threading.Event | None) -> bool:
    approval = current_runtime().gate.wait(approval_id, seconds(timeout, "timeout"), stop)
    return bool(approval["state"] == "approved")
