from playwright.sync_api import expect

from tests.support.browser import Visitor, wait_for_dashboard
from tests.support.cli import tierwatch
from tests.support.server import eventually
from tests.support.spans import bash_span

LOCKED = "Sign in with your token"


def kept_token(visitor):
    return visitor.page.evaluate("localStorage.getItem('tierwatch.token')")


def test_the_printed_link_signs_in_one_browser_for_good(start_process, browser, visit, agent):
    server = start_process(dashboard=True)
    server.send(bash_span("git status", agent=agent))
    wait_for_dashboard(server.dashboard_url)
    link = tierwatch("dashboard", "--url", server.url).out.strip()
    assert link in server.log_file.read_text().split()

    with browser.new_context() as profile:
        owner = Visitor(profile, server.dashboard_url).open(link)
        owner.sees("Last span")
        assert owner.page.url == f"{server.dashboard_url}/"
        owner.go_to("Calls")
        owner.page.reload()
        owner.sees("git status")

        stranger = visit(server.dashboard_url, "calls", stranger=True)
        stranger.sees(LOCKED)
        assert agent not in stranger.page.content()

        server.stop()
        server.start()
        wait_for_dashboard(server.dashboard_url)
        new_tab = Visitor(profile, server.dashboard_url).open("calls")
        new_tab.sees("git status")
        server.send(bash_span("git log", agent=agent))
        owner.sees("git log")

        new_tab.page.get_by_role("button", name="Sign out").click()
        new_tab.sees(LOCKED)
        owner.sees(LOCKED)
        assert kept_token(owner) is None


def test_a_link_works_in_an_open_tab_and_a_wrong_one_signs_nobody_out(site, visit):
    visitor = visit(site.dashboard_url, stranger=True)
    visitor.sees(LOCKED)
    visitor.open(f"#token={site.owner_token}").sees("Last span")
    eventually(lambda: kept_token(visitor))

    visitor.open("alerts#token=tw_wrong")
    expect(visitor.page.get_by_text("not known here")).to_be_visible()
    visitor.sees("Last span")
    assert kept_token(visitor) == site.owner_token
