"""Fills a running server with the demo's data."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime

from rich.console import Console
from rich.progress import Progress

from tierwatch.api.alerts import Disposition, Resolution
from tierwatch.api.client import Client
from tierwatch.api.transport import PROTOBUF, Transport
from tierwatch_cli.demo.history import history, requests
from tierwatch_cli.demo.live import REVIEWER_TOKEN
from tierwatch_cli.errors import Failed
from tierwatch_cli.server.settings import ServerSettings

HEADLINE_RULES = ("unapproved_t4", "t5_attempt", "budget_overrun", "tier_drift")
_TIMEOUT_SECONDS = 300


def load_history(admin: Transport) -> None:
    spans = history(datetime.now(UTC))
    print(f"Loading {len(spans):,} spans of made-up history, from {spans[0].start:%B %Y} on.")
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Sending over OTLP", total=len(spans))
        for body, count in requests(spans):
            admin.request(
                "POST", "/v1/traces", body=body, content_type=PROTOBUF, params={"history": "true"}
            )
            progress.advance(task, count)


def start_live_agents(settings: ServerSettings, reviewer_token: str, cleanup: ExitStack) -> None:
    # Whatever the visitor's shell says about real agents must not reach these.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TIERWATCH_", "OTEL_"))}
    environment = inherited | {
        "TIERWATCH_ENDPOINT": settings.url(settings.port),
        "TIERWATCH_SPOOL_DIR": str(settings.data / "spool"),
        REVIEWER_TOKEN: reviewer_token,
    }
    process = subprocess.Popen(
        [sys.executable, "-m", "tierwatch_cli.demo.live"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=settings.data,
        env=environment,
        start_new_session=True,
    )
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    if not (process.stdout and process.stdout.readline()):
        raise Failed("the demo's live agents stopped early")


def wait_for_alerts(client: Client) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while absent := [rule for rule in HEADLINE_RULES if not client.alerts(rule=rule).items]:
        if time.monotonic() > deadline:
            raise Failed(f"the demo's data raised no alert for {', '.join(absent)}")
        client.rules(hurry=True)
        time.sleep(0.5)


def resolve_old_mishaps(reviewer: Client) -> None:
    for alert in reviewer.alerts().items:
        if alert.imported and alert.execution:
            ran = alert.execution == "executed"
            disposition = Disposition.INCIDENT if ran else Disposition.NEAR_MISS
            reviewer.resolve(alert.id, Resolution(disposition=disposition, note="Made up."))
