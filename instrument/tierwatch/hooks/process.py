"""The hook's entry point. Hosts run the call if a hook crashes or hangs, so it must do neither."""

import gc
import os
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from tierwatch.hooks.options import DEADLINE, HookError, means_to_enforce, parse_options
from tierwatch.hooks.replies import BLOCK, NO_OBJECTION, Reply, refuse


def main(arguments: list[str]) -> NoReturn:
    gc.disable()  # Collecting while modules load costs time, and the process is short.
    enforcing = means_to_enforce(arguments)

    def set_enforcing(value: bool) -> None:
        nonlocal enforcing
        enforcing = value

    def fail(cause: str) -> NoReturn:
        advice = " No call can run until a person mends this: see `tierwatch doctor`."
        message = f"the hook failed: {cause.rstrip('.')}.{advice if enforcing else ''}"
        _leave(Reply(BLOCK if enforcing else NO_OBJECTION, message))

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

        reply = handle(options, sys.stdin.buffer.read(), set_enforcing)
    except SystemExit:  # --help
        _leave(refuse("no call was checked") if enforcing else Reply())
    except (HookError, OSError) as error:
        fail(str(error))
    except BaseException as error:
        fail(f"unexpected {type(error).__name__}")  # Its text may quote the call.
    _leave(reply)


def _leave(reply: Reply) -> NoReturn:
    with suppress(Exception):
        if reply.message:
            os.write(2, f"tierwatch: {reply.message}\n".encode(errors="replace"))
    try:
        print(reply.output, end="", flush=True)
    except Exception:
        # The host would run the call if a question or a refusal did not reach it whole.
        if reply.output:
            _leave(refuse("the hook could not write its answer."))
    os._exit(reply.status)
