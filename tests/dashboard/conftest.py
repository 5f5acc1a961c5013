import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import Visitor, wait_for_dashboard
from tests.support.receiver import Receiver
from tests.support.server import Server
from tierwatch_cli.demo import POLICY_FILE
from tierwatch_cli.demo.history import history, requests

ALERTING = """
alerting:
  receivers:
    pager: {kind: webhook, url: "env:PAGER_URL", secret: "env:PAGER_KEY"}
"""


@pytest.fixture(scope="module")
def browser():
    """For one module at a time: Playwright keeps an event loop running, which other tests need."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="package")
def pager():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="package")
def site(tmp_path_factory, pager):
    """A server with its dashboard, the demo's policy and the last three days of its history."""
    running = Server(
        tmp_path_factory.mktemp("site"),
        policy=POLICY_FILE.read_text() + ALERTING,
        dashboard=True,
        environment={"PAGER_URL": pager.url, "PAGER_KEY": "k" * 32},
    ).start()
    now = datetime.now(UTC)
    for body, _ in requests([s for s in history(now) if s.start > now - timedelta(days=3)]):
        running.send_bytes(body, running.token("loader", "admin"), history="true")
    yield running
    running.stop()


@pytest.fixture
def visit(browser):
    """`visit(address, path)` opens a tab, which must ask no other host for anything.

    It has followed the owner's link, unless it is a `stranger`'s.
    """
    visitors = []

    def open_tab(address, path="", stranger=False):
        wait_for_dashboard(address)
        visitors.append(Visitor(browser, address))
        token = None if stranger else Server.owner_token_at(address)
        return visitors[-1].open(f"{path}#token={token}" if token else path)

    yield open_tab
    for visitor in visitors:
        visitor.page.close()
        assert visitor.hosts_asked == {visitor.address.removeprefix("http://")}
