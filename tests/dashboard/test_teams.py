"""The dashboard as a member of one of two teams sees it."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.server import Server
from tests.support.teams import add_records, policy_of
from tierwatch_dashboard.pages import PAGES


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    policy = json.dumps(policy_of("zebra", "otter"))
    server = Server(tmp_path_factory.mktemp("teams"), policy=policy, dashboard=True).start()
    yield server, add_records(server, "otter"), add_records(server, "zebra")
    server.stop()


def signed_in(visit, server, name, role, path=""):
    visitor = visit(server.dashboard_url, path, stranger=True)
    visitor.sign_in(server.token(name, role))
    return visitor


def test_every_page_shows_only_the_members_team(visit, company):
    member = signed_in(visit, company[0], "otter-member", "viewer")
    for _, title, *_ in PAGES:
        member.go_to(title)
        member.sees("Showing otter and your own calls")
        text = member.main.inner_text()
        assert "zebra" not in text, title
        assert "The server says" not in text, title
    member.go_to("Monthly review")
    member.sees("The review covers every team")


def test_a_link_opens_only_for_the_team_and_says_who_answers(visit, company):
    server, otter, zebra = company
    member = signed_in(
        visit, server, "otter-member", "viewer", f"approvals?approval={otter.approval_id}"
    )
    member.sees("To answer, sign in as an approver of the team otter (otter-lead).")
    expect(member.page.get_by_role("button", name="Approve", exact=True)).to_be_disabled()

    lead = signed_in(visit, server, "otter-lead", "approver", f"alerts?alert={zebra.alert_id}")
    lead.sees("there is no alert with that id")
    lead.open(f"approvals?approval={otter.approval_id}").press("Approve")
    lead.sees("Approved by otter-lead")


def test_someone_in_no_team_is_told_why_the_pages_are_empty(visit, company):
    newcomer = signed_in(visit, company[0], "newcomer", "viewer")
    newcomer.sees("You are in no team", "Nothing has been recorded for you or your teams")
