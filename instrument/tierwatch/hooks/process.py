"""The hook's entry point. Hosts run the call if a hook crashes or hangs, so it must do neither."""

import gc
import os
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from tierwatch.hooks.options import DEADLINE, HookError, means_to_enforce, parse_options

# Status 0 leaves the call to the host's own permission rules. The hook never grants anything.
NO_OBJECTION, BLOCK = 0, 2


def main(arguments: list[str]) -> NoReturn:
    gc.disable()  # Collecting while modules load costs time, and the process is short.
    enforcing = means_to_enforce(arguments)

    def fail(cause: str) -> NoReturn:
        advice = " No call can run until a person mends this: see `tierwatch doctor`."
        message = f"the hook failed: {cause.rstrip('.')}.{advice if enforcing else ''}"
        _leave(BLOCK if enforcing else NO_OBJECTION, message)

    def watch(seconds: float) -> None:
        time.sleep(seconds)
        fail(f"it was not done within {seconds:g} s")

    try:
        options = parse_options(arguments)
        seconds = DEADLINE + options.approval_timeout
        threading.Thread(target=watch, args=(seconds,), daemon=True).start()
        if "https:" not in options.url.lower():
            # http.client works without ssl, which is the slowest of its imports.
            sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]
        from tierwatch.hooks.handling import handle

        refusal = handle(options, sys.stdin.buffer.read())
    except SystemExit:  # --help
        _leave(BLOCK if enforcing else NO_OBJECTION, "no call was checked" if enforcing else "")
    except (HookError, OSError) as error:
        fail(str(error))
    except BaseException as error:
        fail(f"unexpected {type(error).__name__}")  # Its text may quote the call.
    _leave(BLOCK if refusal else NO_OBJECTION, refusal)


def _leave(status: int, message: str) -> NoReturn:
    with suppress(Exception):
        if message:
            os.write(2, f"tierwatch: {message}\n".encode(errors="replace"))
        sys.stdout.flush()
    os._exit(status)
