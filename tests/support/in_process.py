"""A whole server on threads of the test's own process, with a clock that the test can move.

It listens on real ports and stores in real ClickHouse, so commands, hooks and the library talk to
it as to any other. A month of approvals takes no waiting:

    server = start_server(at=datetime(2026, 3, 1, tzinfo=UTC))
    for day in range(31):
        server.grant("bot", f"run-{day}", "bash", {"command": "npm publish"})
        server.send(bash_span("npm publish", agent="bot", run=f"run-{day}", at=server.now()))
        server.advance(timedelta(days=1))
    server.wait_for_rules()
"""

import asyncio
import logging
import socket
import threading
from contextlib import ExitStack, contextmanager
from contextvars import Context
from datetime import UTC, datetime, timedelta
from functools import cache

import uvloop

from tests.support import embedded
from tests.support.clickhouse import OUTSIDE, outside_database
from tests.support.server import Server, eventually
from tierwatch_alerts.engine.rule import ORDERED
from tierwatch_cli.server.data_folder import claimed
from tierwatch_cli.server.running import serve
from tierwatch_cli.server.settings import ServerSettings
from tierwatch_cli.server.wiring import wire
from tierwatch_collector.common import clock
from tierwatch_collector.recovery.backups import STORE_FOLDER
from tierwatch_collector.sign_in.settings import load_sign_in

# How often the server looks at its policy file.
_POLICY_PAUSE_SECONDS = 0.25


@cache
def _event_loop():
    """All servers share one, because gRPC supports only one in a process."""
    loop = uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="servers", daemon=True).start()
    return loop


class InProcessServer(Server):
    """Use it in a `with` block, within which it can be stopped and started again."""

    def __init__(self, folder, policy=None, at=None, sign_in=None, **settings):
        """Its clock starts at the time `at`, and runs on from there."""
        super().__init__(folder, policy, embedded=True)
        self.clock = clock.Clock(ahead=at - datetime.now(UTC) if at else timedelta())
        self._context = Context()
        self._context.run(clock.CLOCK.set, self.clock)
        self._settings = ServerSettings(
            self.data,
            policy=None if policy is None else self.policy_file,
            port=self.port,
            grpc_port=self.grpc_port,
            dashboard_port=None,
            clickhouse=outside_database() if OUTSIDE else None,
            sign_in=sign_in and load_sign_in(sign_in),
            embedded_database=embedded.new_name(),
            **settings,
        )
        self._running = ExitStack()
        self.data.mkdir(mode=0o700)
        (self.data / STORE_FOLDER).symlink_to(embedded.shared_folder())

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        with embedded.dropping(self._settings.embedded_database):
            self.stop()

    def launch(self):
        with ExitStack() as cleanup:
            self._keep_log(cleanup)
            cleanup.enter_context(claimed(self.data))
            listener = cleanup.enter_context(socket.create_server(("127.0.0.1", self.port)))
            self._parts = self._context.copy().run(wire, self._settings, cleanup)
            stopping = threading.Event()
            serving = serve(self._parts, self._settings, listener, lambda: None, stopping)
            self._served = self._context.copy().run(
                asyncio.run_coroutine_threadsafe, serving, _event_loop()
            )
            cleanup.callback(self._served.result, 60)
            cleanup.callback(stopping.set)
            embedded.SERVERS.add(self)
            cleanup.callback(embedded.SERVERS.remove, self)
            self._running = cleanup.pop_all()
        return self

    def _keep_log(self, cleanup):
        handler = logging.FileHandler(self.log_file)
        # Only this server's threads have its clock.
        handler.addFilter(lambda _: clock.CLOCK.get() is self.clock)
        logging.getLogger().addHandler(handler)
        cleanup.callback(handler.close)
        cleanup.callback(logging.getLogger().removeHandler, handler)

    @property
    def app(self):
        return self._parts.app

    def _require_running(self):
        assert not self._served.done(), self._served.exception()

    def stop(self):
        self._running.close()

    def kill(self):
        raise TypeError("only a process can be killed: use the `start_process` fixture")

    @contextmanager
    def stalled(self):
        """Connections are still accepted, but no request is read until the block ends."""
        stalling, released = threading.Event(), threading.Event()
        _event_loop().call_soon_threadsafe(lambda: stalling.set() or released.wait())
        stalling.wait()
        try:
            yield
        finally:
            released.set()

    def now(self):
        return self._context.copy().run(clock.now)

    def advance(self, duration):
        """Only for a test's own server: the next test of a shared one expects the real time."""
        self.clock.advance(duration)
        self._parts.loops.skip(duration.total_seconds())

    def skip_waits_until(self, check, step=ORDERED.grace):
        """Like `eventually`, but time moves on by `step` before each check.

        The time of day is then set back, so that it agrees again with the agents' clocks.
        """
        ahead = self.clock.ahead
        try:
            return eventually(lambda: self.advance(step) or check())
        finally:
            self.clock.ahead = ahead

    def _has_policy(self, version):
        self._parts.loops.skip(_POLICY_PAUSE_SECONDS)
        return super()._has_policy(version)

    def wait_for_rules(self):
        # A read has the calls built first, so that their grace begins before the clock moves.
        self.get("/api/v1/rules")
        self.skip_waits_until(self._rules_are_done)
