"""Keeps a fork from copying a lock that another thread holds while the library starts up.

The child has no such thread, so its first call would wait for that lock for ever.
"""

# Logging takes its own lock before a fork. Importing it first makes that happen after our wait.
import logging  # noqa: F401
import os
import sys
import threading
import time
from functools import cached_property

# This lock is held while the library is imported or configured.
SETUP_LOCK = threading.RLock()

# These packages load lazily, so a tool call may be in the middle of importing one.
_LOADED_LATE = ("tierwatch.", "sqlglot", "re2", "yaml", "google.protobuf", "opentelemetry.proto")
_MAX_WAIT_SECONDS = 10.0


def _wait_for_setup() -> None:
    SETUP_LOCK.acquire()
    # Only this private table lists imports in progress. A forked child could never finish one.
    importing = sys.modules["_frozen_importlib"]._module_locks
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while any(name.startswith(_LOADED_LATE) for name in list(importing)):
        if time.monotonic() > deadline:
            return
        time.sleep(0.001)


def _free_locks() -> None:
    SETUP_LOCK.release()
    if sys.version_info >= (3, 12):
        return
    # In Python 3.11 each cached_property has a lock, which is held while its patterns compile.
    modules = (
        module for name, module in list(sys.modules.items()) if name.startswith("tierwatch.")
    )
    classes = {item for module in modules for item in vars(module).values() if type(item) is type}
    for member in (member for kind in classes for member in vars(kind).values()):
        if type(member) is cached_property:
            vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_setup, after_in_parent=SETUP_LOCK.release, after_in_child=_free_locks
    )
