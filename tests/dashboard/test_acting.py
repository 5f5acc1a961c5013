import subprocess
import sys

from playwright.sync_api import expect

from tests.support.server import eventually
from tests.support.spans import bash_span
from tierwatch_collector.auth.token_file import TokenFile

WAITING_AGENT = """
import sys, tierwatch
tierwatch.configure(agent=sys.argv[1], endpoint=sys.argv[2], mode="enforce", approval_timeout=90)

@tierwatch.tool
def bash(command):
    print("ran", command)

with tierwatch.run():
    bash("wrangler deploy")
"""


def test_from_a_webhook_to_the_timeline_and_through_an_alerts_life(site, pager, visit, agent, run):
    site.send(bash_span("git status", agent=agent, run=run, at=-2))
    site.send(bash_span("npm publish", agent=agent, run=run))
    (alert,) = pager.wait_for(agent)[0].json["alerts"]
    visitor = visit(site.dashboard_url, alert["links"]["timeline"])
    visitor.sees("git status", "npm publish", "executed", "without approval")
    expect(visitor.page.get_by_role("button", name="Acknowledge")).to_be_disabled()

    token = site.token("on-call", "approver")
    visitor.sign_in(token)
    visitor.press("Acknowledge")
    visitor.sees("acknowledged by on-call")

    visitor.press("Silence")
    visitor.fill("Reason", "a planned release")
    visitor.press("Silence it")
    visitor.sees("silenced by on-call")

    visitor.press("Resolve")
    visitor.page.get_by_text("Near miss").click()
    visitor.press("Resolve it")
    visitor.sees("resolved: near miss")
    assert site.get(f"/api/v1/alerts/{alert['id']}")["disposition"] == "near_miss"

    visitor.follow("runbook")
    visitor.sees("a planned release", "pager", "sent", "What to do now")
    assert token not in visitor.page.url and token not in str(visitor.page.context.cookies())


def test_approving_a_waiting_agents_call_lets_it_run(site, visit, agent):
    command = [sys.executable, "-c", WAITING_AGENT, agent, site.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as waiting:
        try:
            visitor = visit(site.dashboard_url, f"approvals?agent={agent}")
            visitor.sign_in(site.token("release-manager", "approver"))
            visitor.follow("Review")
            visitor.sees("What will really run", "wrangler deploy")
            assert waiting.poll() is None
            visitor.fill("Business owner", "web team")
            visitor.press("Approve")
            visitor.sees("Approved by release-manager")
            assert waiting.communicate(timeout=60)[0] == "ran wrangler deploy\n"
        finally:
            waiting.kill()
    assert eventually(lambda: site.calls(agent=agent, outcome="ok", approval_verdict="verified"))


def test_a_refused_answer_is_explained_and_a_rejection_keeps_its_reason(site, visit, agent, run):
    request = site.request_approval(agent, run, "bash", {"command": "npm publish"}, user="asker")
    visitor = visit(site.dashboard_url, f"approvals?approval={request}")
    visitor.sign_in(site.token("asker", "approver"))
    visitor.press("Approve")
    visitor.sees("asker may not approve a request made by them or for them")
    visitor.fill("Why not", "wrong version")
    visitor.press("Reject")
    visitor.sees("Rejected by asker", "wrong version")


def test_signing_in_outlasts_a_reload_but_not_signing_out_or_revocation(site, visit):
    visitor = visit(site.dashboard_url, "approvals")
    visitor.page.get_by_label("Your token").fill("not-a-token")
    visitor.press("Sign in")
    expect(visitor.page.get_by_text("not known here")).to_be_visible()

    visitor.sign_in(site.token("returning", "viewer"))
    eventually(lambda: visitor.page.evaluate("localStorage.getItem('tierwatch.typed-token')"))
    visitor.page.reload()
    visitor.page.get_by_role("button", name="Sign out").click()
    expect(visitor.page.get_by_label("Your token")).to_be_visible()
    eventually(lambda: not visitor.page.evaluate("localStorage.getItem('tierwatch.typed-token')"))

    visitor.sign_in(site.token("leaver", "approver"))
    TokenFile(site.data).revoke("leaver")
    expect(visitor.page.get_by_text("was revoked")).to_be_visible()
    expect(visitor.page.get_by_label("Your token")).to_be_visible()
