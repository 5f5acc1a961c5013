import re

from playwright.sync_api import expect

from tests.support.server import eventually, status_of
from tests.support.spans import bash_span


def test_an_admin_creates_a_token_sees_its_machine_and_revokes_it(site, visit, agent):
    visitor = visit(
        site.dashboard_url, f"tokens#token={site.token('root', 'admin')}", stranger=True
    )
    page = visitor.page
    page.get_by_role("button", name="New token").click()
    page.get_by_label("Name", exact=True).fill(agent)
    page.get_by_label("Person", exact=True).fill("kim@example.com")
    page.get_by_role("button", name="Create").click()
    secret = page.locator("pre", has_text=re.compile("^tw_")).inner_text()

    site.send(bash_span("git status"), token=secret)
    assert [call["user"] for call in site.calls(agent=agent)] == ["kim@example.com"]
    page.reload()
    expect(page.get_by_role("row", name=re.compile(f"reporting.*{agent}"))).to_be_visible()
    expect(page.get_by_text(secret)).to_have_count(0)

    page.get_by_role("button", name="Revoke").click()
    page.get_by_role("combobox").fill(agent)
    page.get_by_role("option", name=agent).click()
    page.get_by_role("button", name="Revoke for good").click()
    eventually(lambda: status_of(site.get, "/api/v1/policy", secret) == 401)
    expect(page.get_by_text("is revoked")).to_be_visible()
