"""A real `tierwatch serve` process for a test to talk to. Most tests use an `InProcessServer`."""

import os
import socket
import subprocess
import sys
import time
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import ClassVar

import pytest

from tests.support.clickhouse import OUTSIDE, outside_database
from tests.support.spans import export
from tierwatch.api.tokens import NewToken
from tierwatch.api.transport import ApiError, Transport, TransportError
from tierwatch_collector.auth.token_file import TokenFile

PROTOBUF = "application/x-protobuf"
# Enough for the default `require` list of every tier.
JUSTIFICATION = {
    "reason": "ship the fix",
    "payload_summary": "the built site",
    "business_owner": "web team",
    "diff_summary": "one file",
    "rollback_plan": "revert",
    "expiry": "10m",
}


# Below the range from which the system picks, and apart for each worker, so that nothing takes a
# port between our choosing it and a server's listening on it.
_WORKER = os.environ.get("PYTEST_XDIST_WORKER", "").removeprefix("gw")
_BLOCK = (os.getppid() + int(_WORKER) if _WORKER else os.getpid()) % 40
_PORTS = cycle(range(first := 10_000 + _BLOCK * 500, first + 500))


def free_ports(count):
    return list(islice(filter(_is_free, _PORTS), count))


def _is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def eventually(check, seconds=30):
    """The first true result of `check`. The limit is for a hang, and is no measure of speed."""
    deadline, pause = time.monotonic() + seconds, 0.03
    while not (result := check()):
        if time.monotonic() > deadline:
            pytest.fail(f"still not true after {seconds} s")
        time.sleep(pause)
        # Most checks cost a server some queries, which would slow what is waited for.
        pause = min(pause * 1.5, 0.25)
    return result


def status_of(request, *arguments):
    try:
        request(*arguments)
    except ApiError as error:
        return error.status
    return 200


def resident_megabytes(process):
    pages = Path(f"/proc/{process.pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE") / 1e6


class Server:
    _by_dashboard: ClassVar = {}

    @classmethod
    def owner_token_at(cls, dashboard_url):
        server = cls._by_dashboard.get(dashboard_url)
        return server and server.owner_token

    def __init__(
        self, folder, policy=None, options=(), dashboard=False, environment=None, embedded=False
    ):
        """With TIERWATCH_TEST_CLICKHOUSE set it gets a database there, unless it is `embedded`."""
        self.folder, self.data = folder, folder / "data"
        self.policy_file, self.log_file = folder / "policy.yaml", folder / "server.log"
        self.port, self.grpc_port, self.dashboard_port = free_ports(3)
        self.url = f"http://127.0.0.1:{self.port}"
        self.dashboard_url = f"http://127.0.0.1:{self.dashboard_port}"
        self._by_dashboard[self.dashboard_url] = self
        self.token = cache(self._new_token)
        self._environment = os.environ | (environment or {})
        if OUTSIDE and not embedded and "TIERWATCH_CLICKHOUSE" not in self._environment:
            self._environment["TIERWATCH_CLICKHOUSE"] = outside_database()
        self._command = [sys.executable, "-m", "tierwatch_cli", "serve", "--data", str(self.data)]
        self._command += ["--port", str(self.port), "--grpc-port", str(self.grpc_port), *options]
        self._command += (
            ["--dashboard-port", str(self.dashboard_port)] if dashboard else ["--no-dashboard"]
        )
        if policy is not None:
            self.policy_file.write_text(policy)
            self._command += ["--policy", str(self.policy_file)]

    def _new_token(self, name, role, **bound):
        return TokenFile(self.data).create(NewToken(name=name, role=role, **bound))

    def start(self):
        return self.launch().wait_until_ready()

    def launch(self):
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=self._environment
            )
        return self

    def wait_until_ready(self):
        eventually(self._is_ready, 90)
        return self

    def _require_running(self):
        assert self.process.poll() is None, self.log_file.read_text()

    def _is_ready(self):
        self._require_running()
        try:
            return self.get("/readyz")
        except TransportError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def set_policy(self, text):
        """Replace the policy file, and wait until the server has it."""
        from tierwatch.policy.loader import load_policy
        from tierwatch.policy.model import policy_version

        self.policy_file.write_text(text)
        version = policy_version(load_policy(self.policy_file))
        eventually(lambda: self._has_policy(version))

    def _has_policy(self, version):
        return self.get("/api/v1/policy")["version"] == version

    @property
    def owner_token(self):
        """None for a server that takes only named tokens."""
        path = self.data / "owner.token"
        return path.read_text() if path.exists() else None

    def client(self, token=None):
        """With no token it is like the owner's commands: it reports as anyone, and may read."""
        return Transport(self.url, token, timeout=60)

    def stranger(self):
        """Another user of this machine, who has no token at all."""
        return Transport(self.url, timeout=60, as_owner=False)

    def get(self, path, token=None, **parameters):
        return self.client(token or self.owner_token).json("GET", path, params=parameters)

    def post(self, path, payload=None, token=None):
        return self.client(token).json("POST", path, payload)

    def send_bytes(self, body, token=None, content_type=PROTOBUF, **parameters):
        return self.client(token).request(
            "POST", "/v1/traces", body=body, content_type=content_type, params=parameters
        )

    def send(self, *spans, token=None, **parameters):
        return self.send_bytes(export(*spans).SerializeToString(), token, **parameters)

    def listed(self, path, **filters):
        """Every page."""
        items, cursor = [], {}
        while True:
            page = self.get(path, limit=1000, **filters, **cursor)
            items += page["items"]
            if not page["next_cursor"]:
                return items
            cursor = {"cursor": page["next_cursor"]}

    def calls(self, **filters):
        return self.listed("/api/v1/calls", order="oldest", **filters)

    def alerts(self, **filters):
        """Those that were not withdrawn, unless `state` asks for them."""
        alerts = self.listed("/api/v1/alerts", **filters)
        return [alert for alert in alerts if "state" in filters or alert["state"] != "withdrawn"]

    def act(self, alert, action, by="kim", **body):
        """Acknowledge, silence or resolve an alert."""
        return self.post(f"/api/v1/alerts/{alert['id']}/{action}", body, self.token(by, "approver"))

    def deliveries(self, alert):
        return self.get(f"/api/v1/alerts/{alert['id']}/history")["deliveries"]

    def wait_for_rules(self):
        """Returns when every rule has seen all that was sent, and stragglers' grace is over."""
        eventually(self._rules_are_done)

    def _rules_are_done(self):
        return not self.get("/api/v1/rules", hurry=True)["behind"]

    def ledger_entries(self, token=None):
        entries, cursor = [], None
        while True:
            page = self.get("/api/v1/trail", token, cursor=cursor)
            entries += [line["entry"] for line in page["items"] if "entry" in line]
            if not (cursor := page["next_cursor"]):
                return entries

    def summary(self, **filters):
        return self.get("/api/v1/summary", **filters)

    def request_approval(self, agent, run, tool, arguments, **fields):
        request = {
            "agent": agent,
            "agent_run_id": run,
            "requested_tool": tool,
            "arguments": arguments,
        }
        return self.post("/api/v1/approvals", JUSTIFICATION | request | fields)["approval_id"]

    def approve(self, approval_id, by="approver", **fields):
        path = f"/api/v1/approvals/{approval_id}/approve"
        return self.post(path, JUSTIFICATION | {"expiry": ""} | fields, self.token(by, "approver"))

    def reject(self, approval_id, by="approver", reason="not now"):
        path = f"/api/v1/approvals/{approval_id}/reject"
        return self.post(path, {"reason": reason}, self.token(by, "approver"))

    def grant(self, *request, **fields):
        return self.approve(self.request_approval(*request, **fields))["approval_id"]
