"""`tierwatch demo`."""

import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from tierwatch.api.tokens import NewToken
from tierwatch.api.transport import Unreachable
from tierwatch_cli.api import client
from tierwatch_cli.commands.serve import print_addresses
from tierwatch_cli.demo import POLICY_FILE
from tierwatch_cli.demo.staging import (
    load_history,
    resolve_old_mishaps,
    start_live_agents,
    wait_for_alerts,
)
from tierwatch_cli.options import connect, port_option
from tierwatch_cli.server.running import run_server
from tierwatch_cli.server.settings import ServerSettings
from tierwatch_collector.auth.token_file import TokenFile


def demo(
    port: Annotated[int, port_option("OTLP over HTTP, and the API.")] = ServerSettings.port,
    grpc_port: Annotated[int, port_option("OTLP over gRPC.")] = ServerSettings.grpc_port,
    dashboard_port: Annotated[int, port_option("The dashboard.")] = 8501,
) -> None:
    """Run everything on made-up data, in a temporary folder. Ctrl-C stops it and removes that."""
    failures: list[Exception] = []
    with TemporaryDirectory(prefix="tierwatch-demo-") as folder, ExitStack() as cleanup:
        settings = ServerSettings(
            Path(folder),
            POLICY_FILE,
            port=port,
            grpc_port=grpc_port,
            dashboard_port=dashboard_port,
            demo=True,
        )

        def when_ready() -> None:
            try:
                _stage(settings, cleanup)
            except Exception as error:
                # After Ctrl-C, staging fails only because the server has gone.
                if _is_serving(settings):
                    failures.append(error)
                    os.kill(os.getpid(), signal.SIGTERM)

        run_server(settings, when_ready)
    if failures:
        raise failures[0]


def _is_serving(settings: ServerSettings) -> bool:
    try:
        return bool(connect(settings.url(settings.port), None, 5).request("GET", "/healthz"))
    except Unreachable:
        return False


def _stage(settings: ServerSettings, cleanup: ExitStack) -> None:
    url, tokens = settings.url(settings.port), TokenFile(settings.data)
    reviewer_token = tokens.create(NewToken(name="demo-reviewer", role="approver"))
    load_history(connect(url, tokens.create(NewToken(name="demo-loader", role="admin")), 300))
    print("Running the live agents. Their tools are fakes.", flush=True)
    start_live_agents(settings, reviewer_token, cleanup)
    reviewer = client(url, reviewer_token)
    print("Waiting for the alert rules.", flush=True)
    wait_for_alerts(reviewer)
    resolve_old_mishaps(reviewer)
    print()
    print_addresses(settings)
    print(f"Approver token     {tokens.create(NewToken(name='demo-visitor', role='approver'))}")
    print("\nOpen the dashboard, and paste that token to answer release-bot. Ctrl-C stops it all.")
    sys.stdout.flush()
