"""`python -m tierwatch_dashboard HOST PORT API_URL`. It stops when its standard input closes."""

import os
import signal
import sys
import threading


def main() -> None:
    if len(sys.argv) != 4 or not sys.argv[2].isdecimal():
        sys.exit("usage: python -m tierwatch_dashboard HOST PORT API_URL")
    host, port, os.environ["TIERWATCH_ENDPOINT"] = sys.argv[1:]
    # Ctrl-C reaches the whole process group. The dashboard has nothing to save, so it just exits.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()

    from tierwatch_dashboard.server import serve

    serve(host, int(port), api_needs_tokens=os.environ.get("TIERWATCH_REQUIRE_TOKENS") == "1")


def _exit_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1024):
        pass
    os._exit(0)


if __name__ == "__main__":
    main()
