"""Times reading from 10 M spans: beside the stock OpenTelemetry table, and beside 1 M spans.

python -m benchmarks.queries [--keep DIR]

`large_store` describes the stores, and `stock_questions` and `pages` their parts of the method.
Every GET route is asked for over HTTP, with the parameters that the dashboard sends, once to warm
up and then on each store in turn. A cold review is the first request to a server that has just
started, and so shares the machine with the rules' own first look at the last months.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from benchmarks import large_store, pages, stock_questions
from benchmarks.figures import heading, milliseconds, show
from benchmarks.large_store import LONG_RUN, last_month, serving
from tests.support.server import Server

ROUNDS = 3
# With their parameters. Any other GET route is asked for bare.
_REQUESTS = (
    "summary?since={month_ago}",
    "summary",
    "summary?agent_run_id={long_run}",
    "tier-mix?since={month_ago}&step=day",
    "tier-mix?step=week",
    "agents?since={month_ago}&limit=50",
    "tools?since={month_ago}&limit=50",
    "tools/unclassified?since={month_ago}&limit=10",
    "calls?limit=50",
    "calls?limit=50&risk_tier=T5",
    "calls?limit=50&agent=team-007-assistant",
    "calls?limit=50&agent=nobody",
    "calls?limit=50&agent_run_id={old_run}",
    "calls?limit=50&request_id=none",
    "calls?limit=50&search=wrangler",
    "calls?limit=50&search=nothing+has+this",
    "timeline?limit=200&agent_run_id={old_run}",
    "timeline?limit=200&agent_run_id={long_run}",
    "alerts?limit=50&state=open",
    "alerts?limit=4&state=open&severity=warning",
    "alerts?agent_run_id={old_run}",
    "approvals?limit=50",
    "trail?cursor={trail_cursor}",
    "policy/suggestions?since={month_ago}",
)


def examples(server: Server) -> dict[str, str]:
    """A value for each name in braces, in a route's path or in a page's address."""
    now = datetime.now(UTC)

    def newest(listed: str, **filters: str) -> dict[str, str]:
        return server.get(f"/api/v1/{listed}", limit=1, **filters)["items"][0]

    old_call = newest("calls", until=f"{now - timedelta(days=50):%F}")
    return {
        "month_ago": f"{now - timedelta(days=30):%FT%H:%M}",
        "month": f"{last_month():%Y-%m}",
        "long_run": LONG_RUN,
        "old_run": old_call["agent_run_id"],
        "trace_id": old_call["trace_id"],
        "alert_id": newest("alerts", rule="unapproved_t4")["id"],
        "approval_id": newest("approvals")["approval_id"],
        "rule": "unapproved_t4",
        "trail_cursor": server.get("/api/v1/trail")["next_cursor"],
    }


def every_request(server: Server) -> list[str]:
    listed = [f"/api/v1/{request}" for request in _REQUESTS]
    covered = {request.partition("?")[0] for request in listed}
    routes = server.get("/openapi.json")["paths"]
    return listed + [path for path in routes if "get" in routes[path] and path not in covered]


def compare(what: str, actions: Mapping[str, Callable[[], object]], at_most: float) -> None:
    """`actions` has the same thing to do on each store."""
    times: dict[str, list[float]] = {size: [] for size in actions}
    for _ in range(ROUNDS + 1):
        for size, action in actions.items():
            times[size] += milliseconds(action, 1)
    show(what, times["10m"][1:], "ms", at_most=at_most)
    show("    on 1 M", times["1m"][1:], "ms")


def time_routes(servers: Mapping[str, Server]) -> None:
    heading("Every GET route, on 10 M spans")
    values = {size: examples(server) for size, server in servers.items()}
    for request in every_request(servers["10m"]):
        asks = {
            size: partial(
                server.client(server.owner_token).request, "GET", request.format(**values[size])
            )
            for size, server in servers.items()
        }
        compare(request.removeprefix("/api/v1/"), asks, 5_000 if "{month}" in request else 300)


def time_pages(servers: Mapping[str, Server]) -> None:
    heading("Every page until it is drawn, on 10 M spans")
    values = {size: examples(server) for size, server in servers.items()}
    with pages.chromium() as browser:
        tabs = {size: pages.Tab(browser, server) for size, server in servers.items()}
        times = {(page, size): [] for page in pages.PAGES for size in tabs}
        for _ in range(ROUNDS + 1):
            for size, tab in tabs.items():
                for page in pages.PAGES:
                    times[page, size] += milliseconds(partial(tab.go, page, values[size]), 1)
        for page in pages.PAGES:
            show(f"/{page.address}", times[page, "10m"][1:], "ms", at_most=1_500)
            show("    on 1 M", times[page, "1m"][1:], "ms")
        loads = {size: partial(tab.load, pages.PAGES[0]) for size, tab in tabs.items()}
        compare("/, with Streamlit loaded afresh", loads, 1_500)


def cold_review(folder: Path) -> float:
    with serving(folder) as server:
        review = partial(server.get, f"/api/v1/reviews/{last_month():%Y-%m}")
        (took,) = milliseconds(review, 1)
        assert review()["calls"] > large_store.SAMPLE
    return took / 1000


def main() -> None:
    with large_store.stores(__doc__) as root:
        large, small = root / "10m", root / "1m"
        with serving(large, dashboard=True) as ten, serving(small, dashboard=True) as one:
            stock_questions.compare(ten, large / "stock", ROUNDS)
            time_routes({"10m": ten, "1m": one})
            time_pages({"10m": ten, "1m": one})
        heading("A monthly review, cold")
        show("on 10 M spans", [cold_review(large) for _ in range(ROUNDS)], "s", at_most=5)
        show("on 1 M spans", [cold_review(small) for _ in range(ROUNDS)], "s")


if __name__ == "__main__":
    main()
