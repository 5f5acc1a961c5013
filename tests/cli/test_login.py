"""`tierwatch login`, against a real OpenID Connect provider."""

import stat
import subprocess
import sys
import threading
from datetime import timedelta

import httpx
import pytest

from tests.support.cli import tierwatch
from tests.support.hosts import FakeHost
from tests.support.identity_provider import IdentityProvider, session_of
from tests.support.server import JUSTIFICATION, eventually, status_of
from tests.support.spans import bash_span
from tierwatch.api.logins import logins_folder, saved_login
from tierwatch.api.sign_in import loopback_port_in
from tierwatch.export.folders import spool_root

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with IdentityProvider(tmp_path_factory.mktemp("idp"), "https://tierwatch.example") as running:
        running.set_person("kim", "leads")
        running.set_person("eve", "sales")
        yield running


@pytest.fixture
def company(start_server, provider, monkeypatch, tmp_path):
    policy = "teams: {ops: {agents: bot, approvers: 'group:leads'}}"
    server = start_server(policy=policy, sign_in=provider.settings_file(), require_tokens=True)
    monkeypatch.setenv("TIERWATCH_ENDPOINT", server.url)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return server


@pytest.fixture
def login(company, provider, monkeypatch):
    """Plays the browser, and the dashboard's redirect. The quick start tests the real one."""

    def run(*options, person="kim"):
        def browse(url):
            answer = provider.sign_in(url, person).params
            command = f"http://127.0.0.1:{loopback_port_in(answer['state'])}"
            httpx.get(command, params={"state": "another", "code": "planted"}, timeout=60)
            httpx.get(command, params=answer, timeout=60)

        monkeypatch.setattr(
            "webbrowser.open", lambda url: threading.Thread(target=browse, args=[url]).start()
        )
        return tierwatch("login", *options)

    return run


def status(server, token):
    return status_of(server.get, "/api/v1/policy", token)


def test_commands_read_with_the_session_and_decide_only_when_told_to(company, login):
    request = {"agent": "bot", "agent_run_id": "r", "requested_tool": "bash"}
    request |= JUSTIFICATION | {"arguments": {"command": "npm publish"}}
    asked = company.post("/api/v1/approvals", request, company.token("bot", "agent"))["approval_id"]
    assert "tierwatch login" in tierwatch("approvals").err

    assert "Signed in as kim@example.com, with the role viewer" in login().out
    [file] = logins_folder().iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert asked in tierwatch("approvals").out
    assert "--decide" in tierwatch("approvals", "approve", asked).err
    reading = saved_login(company.url).session

    assert "with the role approver" in login("--decide").out
    [approved] = tierwatch("approvals", "approve", asked, "--json").lines
    assert approved["decided_by"] == "kim@example.com"
    deciding = saved_login(company.url).session

    assert tierwatch("logout").out == "Signed out.\n"
    assert (status(company, reading), status(company, deciding)) == (401, 401)
    assert not file.exists()


def test_a_refused_login_says_why_and_saves_nothing(login, server):
    refused = login(person="eve")
    assert refused.status == 1 and "eve@example.com is in no group" in refused.err
    assert "no identity provider" in login("--url", server.url).err
    assert not logins_folder().exists()


def test_hooks_report_as_the_person_with_a_token_that_can_do_no_more(company, login, tmp_path):
    assert "The hooks of claude-code and codex report as you" in login("--hooks").out
    tierwatch("logout")
    host = FakeHost(tmp_path, company.url)
    host.environment["TIERWATCH_USER"] = "someone-else"
    assert host.before("Bash", "git status").returncode == 0
    host.after()
    auditor = company.token("auditor", "auditor")
    [call] = eventually(lambda: company.get("/api/v1/calls", auditor)["items"])
    assert (call["agent"], call["user"]) == ("claude-code", "kim@example.com")
    assert host.before("Bash", f"rm -r {logins_folder()}").returncode == 2

    command = sys.executable, "-m", "tierwatch_cli", "hook", "token", "claude-code"
    token = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True).strip()
    assert "has the role agent" in tierwatch("doctor").out
    assert status_of(company.get, "/api/v1/calls", token) == 403
    assert status_of(company.post, "/api/v1/sign-in/hook-tokens", {"name": "x"}, token) == 403
    company.advance(timedelta(days=91))
    assert status(company, token) == 401


def test_new_hook_tokens_replace_the_old_and_keep_their_spool(company, login):
    login("--hooks")
    old = saved_login(company.url).hook_tokens["codex"]
    (spool_root(company.url, old) / "unsent").mkdir(parents=True)
    login("--hooks")
    new = saved_login(company.url).hook_tokens["codex"]
    assert (status(company, old), status(company, new)) == (401, 200)
    assert (spool_root(company.url, new) / "unsent").exists()

    assert tierwatch("logout", "--hooks").status == 0
    assert status(company, new) == 401
    assert tierwatch("hook", "token", "codex").status == 1


def test_a_person_gets_tokens_for_twenty_machines_at_most(company, provider):
    session, path = session_of(company, provider, "kim"), "/api/v1/sign-in/hook-tokens"
    answers = [status_of(company.post, path, {"name": f"m{n}"}, session) for n in (*range(21), 0)]
    assert answers == [200] * 20 + [409, 200]


def test_under_teams_a_person_sees_their_hooks_calls_and_nobody_elses(company, provider, login):
    provider.set_person("lee", "staff")
    for person in ("lee", "kim"):
        login("--hooks", person=person)
        token = saved_login(company.url).hook_tokens["codex"]
        company.send(bash_span(f"cat {person}.txt"), token=token)
    assert [call["target"] for call in tierwatch("calls", "--json").lines] == ["file:kim.txt"]
    assert "sent, and read back" in tierwatch("doctor").out

    company.advance(timedelta(days=91))
    assert "expired on" in (advice := tierwatch("doctor").out)
    assert ": run `tierwatch login --hooks`" in advice
