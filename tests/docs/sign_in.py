"""Gives a page's reader an identity provider, and signs them in when a command opens a browser."""

import threading

import httpx

from tests.support.browser import wait_for_dashboard
from tests.support.identity_provider import IdentityProvider

# As the pages write them.
ISSUER, _SECRET = "https://login.example.com", "the-secret-from-your-provider"


class ReadersProvider(IdentityProvider):
    def __init__(self, folder, dashboard_url):
        super().__init__(folder, dashboard_url, secret=_SECRET)

    def browser_of(self, login):
        """Stands in for `webbrowser.open`. The person `web-lead` is in the group `web-leads`."""
        self.set_person(login, f"{login}s")
        wait_for_dashboard(self.dashboard_url)

        def browse(url):
            httpx.get(self.sign_in(url, login), follow_redirects=True, timeout=60)

        return lambda url: threading.Thread(target=browse, args=[url]).start()
