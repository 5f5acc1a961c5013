"""Runs the dashboard beside the server."""

import os
import subprocess
import sys
from contextlib import ExitStack

from tierwatch_cli.server.settings import ServerSettings


def start_dashboard(
    settings: ServerSettings, port: int, cleanup: ExitStack
) -> "subprocess.Popen[bytes]":
    # The dashboard stops when its standard input closes, so it ends even after a `kill -9`.
    command = [
        sys.executable,
        "-m",
        "tierwatch_dashboard",
        settings.host,
        str(port),
        settings.url(settings.port),
    ]
    # A token that the operator's shell holds must not become every visitor's.
    withheld = ("TIERWATCH_TOKEN", "TIERWATCH_CLICKHOUSE")
    environment = {name: value for name, value in os.environ.items() if name not in withheld}
    environment["TIERWATCH_REQUIRE_TOKENS"] = "1" if settings.require_tokens else ""
    environment["TIERWATCH_SIGN_IN_URL"] = settings.dashboard_url if settings.sign_in else ""
    if settings.sign_in:
        environment.pop(settings.sign_in.client_secret.removeprefix("env:"), None)
    process = cleanup.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
    )
    cleanup.callback(process.terminate)
    return process
