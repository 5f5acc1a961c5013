"""A real Alertmanager, on loopback with clustering off."""

import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.server import eventually, free_ports
from tests.support.spans import bash_span
from tierwatch.api.transport import Transport, TransportError

PROGRAM = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="Alertmanager is not on PATH")


@contextmanager
def alertmanager(folder, port):
    config = folder / "alertmanager.yml"
    config.write_text("{route: {receiver: nobody}, receivers: [{name: nobody}]}")
    options = [f"--config.file={config}", f"--storage.path={folder / 'alertmanager'}"]
    options += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
    process = subprocess.Popen([PROGRAM, *options], stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_an_alert_keeps_firing_until_it_is_resolved_here(paging, tmp_path, agent, run):
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    receiver = {"kind": "alertmanager", "url": paging.source(url)}
    server = paging.configure(receivers={agent: receiver}, resend="0.3s")

    ours = {"filter": f'agent="{agent}"'}

    def firing():
        with suppress(TransportError):
            alerts = Transport(url).json("GET", "/api/v2/alerts", params=ours)
            return [(each["labels"]["notice"], each["annotations"]["state"]) for each in alerts]

    with alertmanager(tmp_path, port):
        eventually(lambda: firing() == [])
        server.send(bash_span("npm publish", agent=agent, run=run))
        eventually(lambda: firing() == [("1", "open")])
        server.send(bash_span("terraform destroy", agent=agent, run=run))
        eventually(lambda: firing() == [("2", "open")])
    (alert,) = server.alerts(agent=agent)
    server.act(alert, "acknowledge")

    with alertmanager(tmp_path, port):
        eventually(lambda: firing() == [("2", "acknowledged")])
        server.act(alert, "resolve", disposition="incident")
        eventually(lambda: firing() == [])
        eventually(lambda: {each["state"] for each in server.deliveries(alert)} == {"sent"})
        assert firing() == []


@pytest.mark.slow
def test_an_alert_resolved_while_the_receiver_was_gone_is_not_sent_again(paging, agent, run):
    receiver = {"kind": "alertmanager", "url": paging.source(f"{paging.pager.url}/gone")}
    alerting = {"receivers": {agent: receiver}, "resend": "0.1s"}
    server = paging.configure(**alerting)
    server.send(*(bash_span("npm publish", agent=agent, run=f"{run}-{n}") for n in (1, 2)))
    paging.pager.wait_for(agent, 2)

    resolved, still_open = paging.configure().alerts(agent=agent)
    server.act(resolved, "resolve", disposition="accepted")
    paging.flush()
    paging.pager.requests.clear()
    paging.configure(**alerting)
    paging.pager.wait_for(still_open["id"], 2, "/gone")
    assert paging.pager.about(resolved["id"]) == []
