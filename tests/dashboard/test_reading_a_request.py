from tests.alerts.test_places import at
from tests.support.spans import bash_span

LETTER = "Dear Kim,\n\n" + "Your refund of <b>$20</b> is on its way, and we are sorry. " * 30


def test_an_approver_reads_a_whole_mail_and_nobody_else_does(site, visit, agent, run):
    mail = {"to": ["kim@mail.example"], "subject": "Refund", "body": f"{LETTER}\n\nBye\u202e!"}
    where = {"environment": "staging", "user": "kim", "risk_tier": "T4"}
    request = site.request_approval(agent, run, "send_email", mail, **where)
    visitor = visit(site.dashboard_url, f"approvals?approval={request}")
    visitor.sees("[omitted", "shown only to an approver")
    assert "Dear Kim" not in visitor.page.content()

    visitor.sign_in(site.token("reader", "approver"))
    visitor.sees("Dear Kim", "A yes covers one call", "in the environment staging")
    body = visitor.main.locator(".arguments pre", has_text="Dear Kim")
    assert body.inner_text() == f"{LETTER}\n\nBye\\u202e!"
    assert body.evaluate("e => e.scrollHeight <= e.clientHeight && e.scrollWidth <= e.clientWidth")

    visitor.follow("The inbox")
    visitor.sees(agent)
    saved = visitor.download_csv()
    assert request in saved and "Dear Kim" not in saved


def test_pages_say_where_a_call_was_made_and_what_a_silence_covers(site, visit, agent, run):
    site.send(bash_span("npm publish", agent=agent, run=run, more=at()))
    (alert,) = site.alerts(agent=agent, rule="unapproved_t4")
    visitor = visit(site.dashboard_url, f"calls?agent={agent}")
    visitor.sees("staging", "acme/site")
    visitor.open(f"run?run={run}").sees("in staging", "on acme/site")
    visitor.open(f"alerts?alert={alert['id']}").sees("staging", "acme/site")

    visitor.sign_in(site.token("on-call", "approver"))
    visitor.press("Silence")
    covers = "environment staging; repository acme/site; user kim"
    visitor.page.get_by_text(covers).wait_for()
    visitor.fill("Reason", "a planned release")
    visitor.press("Silence it")
    visitor.sees("silenced by on-call")
    visitor.open(f"alerts?agent={agent}&state=all").sees("Silences in force", covers)


def test_on_a_phone_a_link_changes_nothing_and_one_tap_answers(site, visit, agent, run):
    visitor = visit(site.dashboard_url)
    visitor.sign_in(site.token("on-the-train", "approver"))
    visitor.page.set_viewport_size({"width": 390, "height": 664})
    for button, outcome in (("Approve", "Approved"), ("Reject", "Rejected")):
        command = {"command": f"npm publish --tag {button * 30}"}
        request = site.request_approval(agent, run, "bash", command)
        visitor.open(f"approvals?approval={request}").sees("npm publish")
        assert visitor.main.evaluate("e => e.scrollWidth <= e.clientWidth")
        assert site.get(f"/api/v1/approvals/{request}")["state"] == "pending"
        visitor.press(button)
        visitor.sees(f"{outcome} by on-the-train")
