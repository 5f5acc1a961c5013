"""The dashboard's pages in Chromium, for `queries`.

A page is reached as by a link, from the page before it. It is drawn when its script has ended,
nothing of the last page is left, a text that needs its data shows, and every chart is painted.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from playwright.sync_api import Browser, sync_playwright

from tests.support.browser import Visitor, wait_for_dashboard
from tests.support.server import Server


class Page(NamedTuple):
    address: str
    # Not on the page before it.
    text: str
    charts: int = 0


PAGES = (
    Page("", "rolling-spend", charts=1),
    Page("alerts", "Next page"),
    Page("alerts?alert={alert_id}", "opened by"),
    Page("approvals", "wrangler deploy"),
    Page("approvals?approval={approval_id}", "A yes covers"),
    Page("calls", "Agent and run"),
    Page("run", "Latest runs"),
    Page("run?run={long_run}", "When in the run"),
    Page("agents", "agent-07"),
    Page("tools", "purge_tickets"),
    Page("budgets", "rolling-spend", charts=2),
    Page("review", "Signing freezes", charts=2),
    Page("health", "Policy in force"),
)
_FOLLOW = """address => {
    history.pushState(null, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
}"""
_IS_DRAWN = """([text, charts]) =>
    document.querySelector('[data-test-script-state="notRunning"]')
    && !document.querySelector('[data-stale="true"]')
    && document.querySelector('[data-testid="stMain"]').textContent.includes(text)
    && document.querySelectorAll(".stVegaLiteChart .marks").length >= charts
"""


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        yield playwright.chromium.launch(executable_path=path)


class Tab(Visitor):
    def __init__(self, browser: Browser, server: Server) -> None:
        wait_for_dashboard(server.dashboard_url)
        super().__init__(browser, server.dashboard_url)
        self.open(f"{PAGES[-1].address}#token={server.owner_token}")
        self._wait_for(PAGES[-1])

    def load(self, page: Page) -> None:
        self.open(page.address)
        self._wait_for(page)

    def go(self, page: Page, values: Mapping[str, str]) -> None:
        self.page.evaluate(_FOLLOW, f"./{page.address.format(**values)}")
        self._wait_for(page)

    def _wait_for(self, page: Page) -> None:
        self.page.wait_for_function(_IS_DRAWN, arg=[page.text, page.charts], polling=20)
