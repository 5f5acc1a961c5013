import json
import secrets

import pytest

from tests.support.receiver import Receiver
from tests.support.spans import bash_span


class Paging:
    """A server whose policy sends to mock receivers. URLs and the key are kept in files."""

    def __init__(self, policed, folder, pager):
        self.pager, self.key = pager, secrets.token_hex(16)
        self._policed, self._folder = policed, folder

    def source(self, value):
        file = self._folder / secrets.token_hex(4)
        file.write_text(f"{value}\n")
        return f"file:{file}"

    def webhook(self, url):
        return {"kind": "webhook", "url": self.source(url), "secret": self.source(self.key)}

    def policy(self, **alerting):
        """Receivers get names of their own, since the server and its outbox are shared."""
        self.name = f"pager-{secrets.token_hex(4)}"
        default = {self.name: self.webhook(f"{self.pager.url}/pager")}
        return json.dumps({"alerting": {"receivers": default} | alerting})

    def configure(self, **alerting):
        self.server = self._policed(self.policy(**alerting))
        return self.server

    def flush(self):
        """Returns when the pager has had all that was due before now."""
        # The first waits for a second record, as those before it may. The other need not.
        for more in (None, {"tierwatch.layer": "library", "tierwatch.outcome": "ok"}):
            last = f"last-{secrets.token_hex(4)}"
            self.server.send(bash_span("npm publish", agent=last, run=last, more=more))
            self.server.alerts(agent=last)
            self.pager.wait_for(last)


@pytest.fixture
def paging(policed, tmp_path):
    with Receiver() as pager:
        yield Paging(policed, tmp_path, pager)
        policed("{}")
