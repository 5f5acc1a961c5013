from contextlib import suppress
from datetime import UTC, datetime, timedelta

from playwright.sync_api import TimeoutError as BrowserTimeout
from playwright.sync_api import expect

from tests.support.server import eventually
from tests.support.spans import bash_span
from tierwatch_cli.demo import POLICY_FILE
from tierwatch_cli.demo.history import history, requests

TOOL = "mcp.tracker.set_priority"


def choose(visitor, label, option):
    def is_chosen():
        """The list closes if the page is drawn again while it is open."""
        visitor.main.get_by_role("combobox", name=label).click()
        with suppress(BrowserTimeout):
            visitor.page.get_by_role("option", name=option, exact=True).click(timeout=3000)
            return True

    eventually(is_chosen)


def download(visitor, label):
    with visitor.page.expect_download() as started:
        visitor.main.get_by_role("button", name=label).click()
    return started.value.path().read_text(encoding="utf-8")


def test_a_whole_review_from_opening_it_to_the_signed_report(start_process, visit):
    now = datetime.now(UTC)
    last_month = now.replace(day=1) - timedelta(days=15)
    server = start_process(policy=POLICY_FILE.read_text(), dashboard=True)
    for body, _ in requests([s for s in history(now) if s.start > last_month - timedelta(days=48)]):
        server.send_bytes(body)
    server.wait_for_rules()

    lead = visit(server.dashboard_url, "review")
    lead.sees("Not signed.", "hash chain holds", "support-agent's share of T4+ calls rose")
    lead.sees("Mostly changed behaviour, in mcp.tracker.reply_to_customer")
    expect(lead.main.get_by_role("button", name="Sign off")).to_be_disabled()
    behind = lead.main.locator(".tile", has_text="T5 attempts").get_by_role("link")
    visit(server.dashboard_url, behind.get_attribute("href")[2:]).sees("delete from sessions")

    lead.sign_in(server.token("governance-lead", "approver"))
    choose(lead, "Action", "raise")
    choose(lead, "Tool", "mcp.tracker.reply_to_customer")
    lead.fill("Reason", "It <b>pages</b> people.")
    lead.fill("Owner", "support-platform")
    lead.press("Record decision")
    lead.sees("need a tier")
    lead.main.get_by_role("combobox", name="Tool").fill(TOOL)
    lead.page.keyboard.press("Enter")
    choose(lead, "New tier", "T4")
    lead.press("Record decision")
    lead.sees(f"raise {TOOL} to T4", "It <b>pages</b> people.", "T3 → T4")
    assert "+      set_priority: {tier: T4}" in download(lead, "Download the patch")

    lead.press("Sign off")
    lead.sees("Signed by governance-lead")
    server.send(bash_span("git status", agent="code-agent", at=last_month))
    lead.page.reload()
    lead.sees("not on record yet")
    expect(lead.main.get_by_role("button", name="Record amendment")).to_be_enabled()
    lead.fill("Why it is amended", "A late span.")
    lead.press("Record amendment")
    lead.sees("1 amendment on record")

    report = download(lead, "HTML")
    for expected in ("Signed by governance-lead", f"raise {TOOL} to T4", "A late span.", "<svg"):
        assert expected in report
