import csv
import io

from playwright.sync_api import expect

from tests.support.spans import bash_span
from tierwatch_dashboard.pages.calls import FILTERS

WITH_DATA = {
    "Overview": ("T4 and T5 calls", "T4 external", "daily-spend"),
    "Alerts": ("Severity",),
    "Approvals": ("pending",),
    "Calls": ("T0 read", "Next page"),
    "Run timeline": ("Latest runs",),
    "Agents": ("support-agent", "tokens"),
    "Tools and catalog": ("mcp.tracker.get_ticket", "support-platform"),
    "Budgets": ("rolling-spend", "support-agent", "Seconds into the run"),
    "Health": ("Spans dropped", "pager", "unapproved_t4"),
}
WITH_NONE = {
    "Alerts": "No alerts match",
    "Approvals": "Nobody is waiting",
    "Calls": "Send your first span",
    "Run timeline": "No run has been recorded",
    "Agents": "No agent called a tool",
    "Tools and catalog": "The policy has no catalog",
    "Budgets": "The policy sets no budget",
    "Health": "an alert notifies nobody",
    "Overview": "Send your first span",
}


def test_every_page_shows_its_data_and_how_fresh_it_is(site, visit):
    visitor = visit(site.dashboard_url)
    for title, texts in WITH_DATA.items():
        visitor.go_to(title)
        visitor.sees(*texts, "Last span", "Times are in UTC")
    assert "made up" not in visitor.main.inner_text()


def test_an_empty_store_says_how_to_begin_and_fills_in_by_itself(start_process, visit):
    empty = start_process(dashboard=True, policy="timezone: Asia/Tokyo")
    visitor = visit(empty.dashboard_url)
    for title, text in WITH_NONE.items():
        visitor.go_to(title)
        visitor.sees(text, "No span has arrived yet", "Times are in Asia/Tokyo")
    visitor.sees(empty.url)
    empty.send(bash_span("git status"))
    visitor.sees("Tier mix", "No alert is open")


def test_filters_and_pages_live_in_the_url(site, visit, agent, run):
    site.send(*(bash_span(f"cat {n}.txt", agent=agent, run=run, at=n - 99) for n in range(60)))
    site.send(bash_span("pnpm test", agent=agent, run=run, at=-200))
    visitor = visit(site.dashboard_url, f"calls?agent_run_id={run}&risk_tier=T0")
    rows = visitor.main.locator("tbody tr")
    expect(rows).to_have_count(50)
    assert len(list(csv.DictReader(io.StringIO(visitor.download_csv())))) == 60

    visitor.follow("Next page")
    expect(rows).to_have_count(10)
    visitor.fill("Search", "59.txt")
    visitor.page.keyboard.press("Enter")
    expect(rows).to_have_count(1)
    assert "search=59.txt" in visitor.page.url and "cursor" not in visitor.page.url

    visitor.page.go_back()
    expect(rows).to_have_count(10)
    expect(visitor.page.get_by_role("textbox", name="Search")).to_have_value("")


def test_a_refresh_keeps_what_is_typed_and_the_row_being_read(site, visit, agent):
    site.send(bash_span("git status", agent=agent))
    visitor = visit(site.dashboard_url, f"calls?agent={agent}")
    visitor.main.locator("summary").click()
    search = visitor.page.get_by_role("textbox", name="Search")
    search.press_sequentially("half a wo")
    site.send(bash_span("git diff", agent=agent))
    visitor.sees("git diff")
    expect(search).to_have_value("half a wo")
    expect(search).to_be_focused()
    expect(visitor.main.locator("details[open]")).to_contain_text("git status")


def test_a_bad_link_gets_a_sentence(site, visit):
    visitor = visit(site.dashboard_url, "run?run=no/such+run")
    visitor.sees("there is no run with that id")
    visitor.open("calls?risk_tier=T9&tier=T4").sees("should be 'T0'", "no filter named tier")


def test_the_calls_page_takes_every_filter_of_the_api(site):
    parameters = site.get("/openapi.json")["paths"]["/api/v1/calls"]["get"]["parameters"]
    assert {each["name"] for each in parameters} == {*FILTERS, "limit", "cursor"}
