"""Signing in to the dashboard, in a real browser and against a real OpenID Connect provider."""

import json
import os
import re
import time

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.browser import Visitor, wait_for_dashboard
from tests.support.identity_provider import IdentityProvider
from tests.support.receiver import Receiver
from tests.support.server import JUSTIFICATION, Server, eventually
from tests.support.spans import bash_span

LOCKED, BUTTON = "Sign in to see this page", "Sign in with your company account"
PHONE = {"width": 390, "height": 844}
POLICY = """
alerting:
  receivers:
    chat: {kind: webhook, url: "env:CHAT_URL", secret: "env:CHAT_KEY"}
  routes: [{to: chat, approvals: true}]
"""


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    folder = tmp_path_factory.mktemp("company")
    with Receiver() as chat:
        environment = {"CHAT_URL": chat.url, "CHAT_KEY": "k" * 32}
        options = "--require-tokens", "--sign-in", str(folder / "sign-in.yaml")
        server = Server(folder, POLICY, options, dashboard=True, environment=environment)
        with IdentityProvider(folder, server.dashboard_url) as provider:
            provider.settings_file("recheck_every: 1s")
            server.chat, server.provider = chat, provider
            server.start()
            server.send(bash_span("git status"), token=server.token("release-bot", "agent"))
            wait_for_dashboard(server.dashboard_url)
            yield server
            server.stop()


@pytest.fixture
def new_tab(company, browser):
    """`new_tab(path)` opens another tab of one browser."""
    company.provider.behave()
    company.provider.set_person("kim", "leads")
    with browser.new_context() as profile:
        yield lambda path="": Visitor(profile, company.dashboard_url).open(path)


def sign_in(visitor, login="kim"):
    visitor.follow(BUTTON)
    visitor.page.get_by_label("Login").fill(login)
    visitor.press("Continue")


def shot(visitor, name):
    if folder := os.environ.get("TIERWATCH_TEST_SHOTS"):
        visitor.page.screenshot(path=f"{folder}/{name}.png")


def test_a_person_signs_in_once_and_approves_from_a_link_on_a_phone(company, new_tab):
    first, waiting = new_tab("calls?agent=release-bot"), new_tab("alerts")
    waiting.sees(LOCKED)
    shot(waiting, "locked")
    sign_in(first)
    first.sees("git status")
    assert first.page.url == f"{company.dashboard_url}/calls?agent=release-bot"
    expect(waiting.page.get_by_text("kim@example.com")).to_be_visible()
    shot(first, "calls")

    request = {"agent": "release-bot", "agent_run_id": "run-1", "requested_tool": "bash"}
    request |= JUSTIFICATION | {"arguments": {"command": "npm publish"}}
    company.post("/api/v1/approvals", request, company.token("release-bot", "agent"))
    notification = json.dumps(eventually(lambda: company.chat.requests)[0].json)
    link = re.search(r"http://[\d.:]+/approvals\?approval=\w+", notification)[0]

    phone = new_tab()
    phone.page.set_viewport_size(PHONE)
    phone.open(link).sees("npm publish")
    shot(phone, "phone-request")
    phone.press("Approve")
    phone.sees("Approved by kim@example.com")
    shot(phone, "phone-done")
    entries = company.ledger_entries(company.token("auditor", "auditor"))
    assert [e["actor"] for e in entries if e["kind"] == "approval.approved"] == ["kim@example.com"]


def test_signing_out_ends_every_tab_and_a_copy_of_the_cookie(company, new_tab):
    first = new_tab("calls")
    sign_in(first)
    first.sees("git status")
    second = new_tab("calls")
    second.sees("git status")
    [cookie] = (c for c in first.page.context.cookies() if c["name"].startswith("tierwatch"))
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    as_cookie = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    assert httpx.get(f"{company.url}/api/v1/status", headers=as_cookie).status_code == 401

    first.page.get_by_role("button", name="Sign out").click()
    first.sees(LOCKED)
    second.sees(LOCKED, "you signed out")
    first.page.context.add_cookies([cookie])
    third = new_tab("calls")
    third.sees(LOCKED, "you signed out")
    assert "git status" not in third.page.content()


def test_a_removed_group_ends_the_session_and_refuses_the_next(company, new_tab):
    visitor = new_tab("calls")
    visitor.page.set_viewport_size(PHONE)
    sign_in(visitor)
    visitor.sees("git status")
    company.provider.set_person("kim", "sales")
    visitor.sees(LOCKED, "kim@example.com is in no group that has a role here")
    shot(visitor, "removed")
    visitor.follow(BUTTON)
    expect(visitor.page.get_by_role("heading")).to_have_text("Not signed in")
    expect(visitor.page.get_by_text("in no group that has a role")).to_be_visible()
    shot(visitor, "refused")


def test_a_wrong_audience_and_an_expired_session_are_refused(company, new_tab):
    company.provider.behave(id_token_claims={"aud": "another-application"})
    visitor = new_tab("calls")
    sign_in(visitor)
    expect(visitor.page.get_by_text("'aud'")).to_be_visible()

    # With no refresh token, a session lasts as long as its ID token.
    soon = {"exp": int(time.time()) + 5}
    company.provider.behave(no_refresh_tokens=True, id_token_claims=soon)
    visitor.page.get_by_role("link", name="Sign in again").click()
    visitor.sees(LOCKED, "this session has expired")


def test_another_site_can_neither_sign_a_browser_in_nor_lead_it_away(company):
    start = f"{company.dashboard_url}/sign-in"
    with httpx.Client(timeout=60) as own:
        company.provider.behave()
        company.provider.set_person("kim", "leads")
        sent_to = own.get(start, params={"next": "//other.example"}).headers["location"]
        callback = company.provider.sign_in(sent_to, "kim")
        another_browser = httpx.get(callback)
        assert another_browser.status_code == 401 and not another_browser.cookies
        assert own.get(callback).next_request.url.host == "127.0.0.1"
        assert own.get(callback).status_code == 401

        page = company.dashboard_url
        for origin in ("https://other.example", "http://127.0.0.1:1", "null"):
            assert own.get(page, headers={"Origin": origin}).status_code == 403
            with pytest.raises(InvalidStatus, match="403"):
                connect(f"ws{page.removeprefix('http')}/_stcore/stream", origin=origin)


def test_a_typed_token_serves_all_tabs_too(company, new_tab):
    first = new_tab("calls")
    first.page.get_by_text("Use a token").click()
    first.sign_in(company.token("lee", "approver"))
    eventually(lambda: first.page.evaluate("localStorage['tierwatch.typed-token']"))
    second = new_tab("calls")
    second.sees("git status")
    second.page.get_by_role("button", name="Sign out").click()
    first.sees(LOCKED)
