import os
import re
import signal
import socket
import subprocess
import sys
from itertools import takewhile

import pytest

from tests.support.server import eventually, free_ports
from tierwatch.api.approvals import Consent
from tierwatch.api.client import Client
from tierwatch.api.transport import Transport


def test_the_demo_shows_all_four_alerts_and_leaves_nothing_behind(tmp_path, visit):
    ports = free_ports(3)
    options = zip(("--port", "--grpc-port", "--dashboard-port"), ports, strict=True)
    with subprocess.Popen(
        [sys.executable, "-m", "tierwatch_cli", "demo", *(f"{o}={port}" for o, port in options)],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path), "TIERWATCH_MODE": "enforce"},
        stdout=subprocess.PIPE,
        text=True,
    ) as demo:
        try:
            said = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            (link,) = re.findall(rf"http://127.0.0.1:{ports[2]}\S*", said)
            visitor = visit(f"http://127.0.0.1:{ports[2]}", link)
            visitor.sees("unapproved_t4", "t5_attempt", "budget_overrun", "tier_drift")
            client = Client(Transport(f"http://127.0.0.1:{ports[0]}", said.split()[-1], 60))
            assert client.status().demo

            rules = [alert.rule for alert in client.alerts(state="open").items]
            assert {"unapproved_t4", "t5_attempt", "budget_overrun", "tier_drift"} <= set(rules)
            assert len(rules) < 10
            pending, rejected, used = client.approvals().items
            assert (pending.state, rejected.state, used.state) == ("pending", "rejected", "used")

            client.approve(pending.approval_id, Consent(business_owner="web team"))
            eventually(lambda: client.calls(approval_id=pending.approval_id, outcome="ok").items)
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(60) == 0

    assert not list(tmp_path.glob("tierwatch-demo-*"))
    for port in ports:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))
