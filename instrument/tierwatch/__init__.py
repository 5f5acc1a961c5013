"""Audit what AI agents do with their tools.

Names load on first use, so that a hook can import this package without OpenTelemetry or pydantic.
"""

import atexit
import sys
from importlib import import_module
from typing import TYPE_CHECKING

_MODULE_OF = {
    "ApprovalRequired": "errors",
    "Call": "library.calls",
    "Denied": "errors",
    "Run": "library.runs",
    "Tier": "vocabulary",
    "approval": "library.scope",
    "bind": "library.scope",
    "call": "library.explicit",
    "classify": "library.explicit",
    "configure": "library.runtime",
    "flush": "library.runtime",
    "record_usage": "library.runs",
    "run": "library.runs",
    "tool": "library.decorator",
    "wait_for_approval": "library.waiting",
    "wait_for_approval_async": "library.waiting",
}

if TYPE_CHECKING:
    from tierwatch.errors import ApprovalRequired as ApprovalRequired
    from tierwatch.errors import Denied as Denied
    from tierwatch.library.calls import Call as Call
    from tierwatch.library.decorator import tool as tool
    from tierwatch.library.explicit import call as call
    from tierwatch.library.explicit import classify as classify
    from tierwatch.library.runs import Run as Run
    from tierwatch.library.runs import record_usage as record_usage
    from tierwatch.library.runs import run as run
    from tierwatch.library.runtime import configure as configure
    from tierwatch.library.runtime import flush as flush
    from tierwatch.library.scope import approval as approval
    from tierwatch.library.scope import bind as bind
    from tierwatch.library.waiting import wait_for_approval as wait_for_approval
    from tierwatch.library.waiting import wait_for_approval_async as wait_for_approval_async
    from tierwatch.vocabulary import Tier as Tier
else:
    __all__ = list(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'tierwatch' has no attribute {name!r}")
        with import_module("tierwatch.forking").SETUP_LOCK:
            globals()[name] = value = getattr(import_module(f"tierwatch.{_MODULE_OF[name]}"), name)
        return value

    def __dir__():
        return sorted({*globals(), *_MODULE_OF})


@atexit.register
def _send_for_workers() -> None:
    # Every start method loads this module. If it is absent, this process has had no workers.
    if "multiprocessing.popen_fork" in sys.modules:
        from tierwatch.export.workers import send_at_exit

        send_at_exit()
