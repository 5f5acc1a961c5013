"""How the MCP proxy and the sandbox treat the child process that they start."""

import os
import signal

PASSED_SIGNALS = tuple(
    signal.Signals[f"SIG{name}"]
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2")
    if hasattr(signal, f"SIG{name}")
)


def environment_without(token: str) -> dict[str, str]:
    """Our environment without the variables that hold the token, such as OTLP headers."""
    tokens = {token.strip(), os.environ.get("TIERWATCH_TOKEN", "").strip()} - {""}
    return {
        name: value
        for name, value in os.environ.items()
        if not any(each in value for each in tokens)
    }


def exit_status(return_code: int) -> int:
    """Like a shell, report 128 plus the signal's number if a signal ended the process."""
    return return_code if return_code >= 0 else 128 - return_code
