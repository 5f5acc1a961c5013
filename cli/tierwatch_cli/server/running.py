"""Runs a server until it is told to stop."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import uvicorn
import uvloop

from tierwatch_cli.errors import Failed
from tierwatch_cli.server.dashboard_process import start_dashboard
from tierwatch_cli.server.data_folder import claimed, fresh_scratch_folder
from tierwatch_cli.server.ownership import publish_owner_token
from tierwatch_cli.server.settings import ServerSettings
from tierwatch_cli.server.wiring import Parts, wire
from tierwatch_collector.receivers.grpc_server import grpc_server

_DRAIN_SECONDS = 10


def run_server(settings: ServerSettings, when_ready: Callable[[], None]) -> None:
    """Returns after SIGINT or SIGTERM, once all that was accepted is stored."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # The driver says only "Unexpected Http Driver Exception", for each query of an outage.
    logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)
    # Everything that the server writes is for its own user alone.
    os.umask(0o077)
    # A thread that returns from Arrow or ClickHouse waits up to this long for the GIL.
    sys.setswitchinterval(0.0005)
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(_listen(settings, settings.port, "--port"))
        dashboard_port = settings.dashboard_port if settings.controls else None
        if dashboard_port is not None:
            _listen(settings, dashboard_port, "--dashboard-port").close()
        cleanup.enter_context(claimed(settings.data))
        tempfile.tempdir = str(fresh_scratch_folder(settings.data))
        parts = wire(settings, cleanup)
        if dashboard_port is not None:
            start_dashboard(settings, dashboard_port, cleanup)
        # The objects that exist now are never freed, so the garbage collector can skip them.
        gc.freeze()
        uvloop.run(_serve_until_signal(parts, settings, listener, when_ready))
        if parts.lost_control:
            raise Failed("another tierwatch server has taken control of the database")


class _HttpServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, parts: Parts, stopping: threading.Event) -> None:
        super().__init__(config)
        self._parts = parts
        self._stopping = stopping
        self.while_listening = ExitStack()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Once the port is free another user can take it, so no client may send a token there.
        self.while_listening.close()
        await super().shutdown(sockets)

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stopping.is_set() or self._parts.lost_control

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own handler raises the signal again, which would skip our cleanup."""
        yield


async def _serve_until_signal(
    parts: Parts, settings: ServerSettings, listener: socket.socket, when_ready: Callable[[], None]
) -> None:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await serve(parts, settings, listener, when_ready, stopping)


async def serve(
    parts: Parts,
    settings: ServerSettings,
    listener: socket.socket,
    when_ready: Callable[[], None],
    stopping: threading.Event,
) -> None:
    """Answers HTTP and gRPC until `stopping` is set, or control of the database is lost."""
    grpc = None
    if parts.ingester is not None:
        _listen(settings, settings.grpc_port, "--grpc-port").close()
        grpc = grpc_server(parts.ingester, parts.access, settings.max_body_mib)
        grpc.add_insecure_port(settings.address(settings.grpc_port))
        await grpc.start()
    config = uvicorn.Config(
        parts.app,
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    http = _HttpServer(config, parts, stopping)
    if settings.trusts_loopback:
        publish_owner_token(settings, listener, http.while_listening)
    threading.Thread(target=when_ready, daemon=True).start()
    try:
        await http.serve([listener])
    finally:
        if grpc is not None:
            await grpc.stop(_DRAIN_SECONDS)


def _listen(settings: ServerSettings, port: int, option: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise Failed(
            f"cannot listen on {settings.address(port)} ({reason}): see {option}"
        ) from error
