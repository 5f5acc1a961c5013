"""A real OpenID Connect provider on loopback: npm's oidc-provider, which the Makefile installs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.server import eventually, free_ports

CLIENT_SECRET = "only-for-tests-" + "s" * 32
SETTINGS = """
issuer: {issuer}
client_id: tierwatch
client_secret: file:{secret_file}
dashboard_url: {dashboard_url}
roles: {{admin: platform, approver: [leads], auditor: audit, viewer: staff}}
"""


class IdentityProvider:
    """Use it in a `with` block. It knows one client, whose dashboard is at `dashboard_url`."""

    def __init__(self, folder, dashboard_url, secret=CLIENT_SECRET):
        self._port = free_ports(1)[0]
        self.url, self.dashboard_url = f"http://127.0.0.1:{self._port}", dashboard_url
        self._folder, self._people = folder, {}
        self._client = {
            "client_id": "tierwatch",
            "client_secret": secret,
            "redirect_uris": [f"{dashboard_url}/sign-in/callback"],
            "grant_types": ["authorization_code", "refresh_token"],
        }
        self.behave()

    def __enter__(self):
        modules = Path(sys.prefix, "node_modules")
        if not (shutil.which("node") and (modules / "oidc-provider").exists()):
            pytest.skip("needs Node.js, and oidc-provider as `make test-all` installs it")
        script = Path(__file__).with_suffix(".mjs")
        command = ["node", script, modules, str(self._port), self._folder / "directory.json"]
        with (self._folder / "provider.log").open("w") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        eventually(self._answers, 90)
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "provider.log").read_text()
        try:
            return httpx.get(f"{self.url}/jwks", timeout=60)
        except httpx.TransportError:
            return False

    def settings_file(self, more="", secret=CLIENT_SECRET):
        """Writes a file for `serve --sign-in`."""
        (secret_file := self._folder / "client-secret").write_text(secret)
        text = SETTINGS.format(
            issuer=self.url, secret_file=secret_file, dashboard_url=self.dashboard_url
        )
        (path := self._folder / "sign-in.yaml").write_text(text + more)
        return path

    def set_person(self, login, *groups, **claims):
        usual = {"email": f"{login}@example.com", "email_verified": True, "groups": groups}
        self._people[login] = usual | {"preferred_username": login} | claims
        self._write()

    def remove_person(self, login):
        del self._people[login]
        self._write()

    def behave(self, **faults):
        """Takes `is_down`, `no_refresh_tokens`, `wrong_key` and `id_token_claims`, or none."""
        self._faults = faults
        self._write()

    def _write(self):
        directory = {"clients": [self._client], "people": self._people} | self._faults
        (draft := self._folder / "directory.draft").write_text(json.dumps(directory))
        draft.replace(self._folder / "directory.json")

    def sign_in(self, url, login):
        """Does what a browser would at the provider. Gives the address that it is sent back to."""
        with httpx.Client(base_url=self.url, timeout=60) as browser:
            form = browser.get(url).next_request.url
            resumed = browser.get(form, params={"login": login}).next_request.url
            return browser.get(resumed).next_request.url


def answer_of(server, provider, login, **request):
    """Signs in at the provider. Gives the body that would finish the sign-in."""
    started = server.post("/api/v1/sign-in/start", request)
    returned = provider.sign_in(started["url"], login).params
    return {"attempt": started["attempt"], "state": returned["state"], "code": returned["code"]}


def session_of(server, provider, login, **request):
    answer = answer_of(server, provider, login, **request)
    return server.post("/api/v1/sign-in/finish", answer)["token"]
