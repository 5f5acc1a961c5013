"""The dashboard, as a visitor's browser sees it."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.server import eventually
from tierwatch.api.transport import Transport, TransportError

# For a hang. It is no measure of speed.
PATIENCE_MS = 45_000
expect.set_options(timeout=PATIENCE_MS)


def wait_for_dashboard(address):
    def answers():
        try:
            return Transport(address).request("GET", "/_stcore/health")
        except TransportError:
            return False

    eventually(answers, 90)


class Visitor:
    def __init__(self, browser, address):
        self.address, self.hosts_asked = address, set()
        self.page = browser.new_page()
        self.page.set_viewport_size({"width": 1366, "height": 900})
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("request", self._note)
        self.main = self.page.get_by_test_id("stMain")

    def _note(self, request):
        if request.url.startswith("http"):
            self.hosts_asked.add(urlsplit(request.url).netloc)

    def open(self, path=""):
        self.page.goto(path if "://" in path else f"{self.address}/{path}")
        return self

    def go_to(self, title):
        self.page.get_by_test_id("stSidebar").get_by_role("link", name=title).click()
        expect(self.main.locator("h1").first).to_contain_text(title)

    def follow(self, text):
        self.main.get_by_role("link", name=text).first.click()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def fill(self, label, text):
        self.page.get_by_role("textbox", name=label).fill(text)

    def sees(self, *texts):
        for text in texts:
            expect(self.main).to_contain_text(text)
        self.wait_until_drawn()
        assert "This page failed" not in self.main.inner_text()

    def wait_until_drawn(self):
        expect(self.page.locator('[data-test-script-state="notRunning"]')).to_be_visible()

    def sign_in(self, token):
        self.page.get_by_label("Your token").fill(token)
        self.press("Sign in")
        expect(self.page.get_by_label("Your token")).to_be_hidden()
        expect(self.page.get_by_text("signed in as")).to_be_visible()
        self.wait_until_drawn()

    def download_csv(self):
        with self.page.expect_download() as download:
            self.main.get_by_role("button", name="CSV").first.click()
        return download.value.path().read_text(encoding="utf-8-sig")
