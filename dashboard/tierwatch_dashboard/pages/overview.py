"""What needs a person now, and how the agents are behaving."""

import streamlit as st

from tierwatch.api.alerts import AlertState, Severity
from tierwatch.vocabulary import Outcome, Tier
from tierwatch_dashboard.components import filters
from tierwatch_dashboard.components.alert_views import alert_table
from tierwatch_dashboard.components.budget_views import gauge, most_used_first
from tierwatch_dashboard.components.charts import show_tier_mix
from tierwatch_dashboard.components.first_span import show_first_steps, store_is_empty
from tierwatch_dashboard.components.formats import compact, dollars
from tierwatch_dashboard.components.layout import section, title
from tierwatch_dashboard.markup import empty_state, joined, link, muted, row, show, tile, tiles, url
from tierwatch_dashboard.session import FAST, SLOW, api, live

_ALERTS_SHOWN = 4
_BUDGETS_SHOWN = 4
_MOST_COUNTED = 100
_STEPS = {"1h": "minute", "24h": "hour", "7d": "day", "30d": "day", "90d": "day", "all": "week"}


def draw() -> None:
    if store_is_empty():
        title("Overview")
        show_first_steps()
        return
    with title("Overview"):
        period = filters.choose_period("30d")
    filters.show_link_filters("", ["agent"])
    scope = filters.from_url("agent")
    now, lately = st.columns(2)
    with now:
        _show_waiting(scope)
    with lately:
        _show_totals(period, scope)
    _show_open_alerts(scope)
    mix, budgets = st.columns([2, 1], gap="medium")
    with mix:
        with section("Tier mix"):
            as_shares = filters.switch("Show", "show", ("calls", "share"), "calls") == "share"
        _show_mix(period, scope, as_shares)
    with budgets:
        section("Budgets nearest their limit")
        _show_budgets()


@live(FAST)
def _show_waiting(scope: dict[str, str]) -> None:
    counts = api().alert_counts(**scope)
    critical, warnings = (counts.open_by_severity[s] for s in (Severity.CRITICAL, Severity.WARNING))
    pending = api().approvals(state="pending", limit=_MOST_COUNTED, **scope)
    show(
        tiles(
            tile(
                "Critical alerts",
                f"{critical:,}",
                "open now",
                "bad" if critical else "",
                url("alerts", severity="critical", **scope),
            ),
            tile(
                "Warnings",
                f"{warnings:,}",
                "open now",
                "warn" if warnings else "",
                url("alerts", severity="warning", **scope),
            ),
            tile(
                "Approvals",
                f"{len(pending.items)}{'+' if pending.next_cursor else ''}",
                "waiting for a person",
                "info" if pending.items else "",
                url("approvals", **scope),
            ),
        )
    )


@live(SLOW)
def _show_totals(period: str, scope: dict[str, str]) -> None:
    summary = api().summary(since=filters.start_of(period), **scope)
    risky = summary.by_tier[Tier.T4] + summary.by_tier[Tier.T5]
    tokens = summary.input_tokens + summary.output_tokens
    show(
        tiles(
            tile(
                "Calls",
                compact(summary.calls),
                f"{summary.by_outcome[Outcome.BLOCKED]:,} blocked",
                href=url("calls", period=period, **scope),
            ),
            tile(
                "T4 and T5 calls",
                compact(risky),
                f"{risky / (summary.calls or 1):.1%} of all",
                href=url("calls", period=period, min_tier=Tier.T4, **scope),
            ),
            tile(
                "Model cost",
                dollars(summary.cost, bool(summary.unpriced_models)),
                f"{compact(tokens)} tokens",
                href=url("agents", period=period),
            ),
        )
    )


@live(FAST)
def _show_open_alerts(scope: dict[str, str]) -> None:
    critical_first = [
        alert
        for severity in (Severity.CRITICAL, Severity.WARNING)
        for alert in api()
        .alerts(state=AlertState.OPEN, severity=severity, limit=_ALERTS_SHOWN, **scope)
        .items
    ]
    show(
        alert_table(critical_first[:_ALERTS_SHOWN], "No alert is open."),
        row(link("All alerts →", "alerts", **scope), css="pager"),
    )


@live(SLOW)
def _show_mix(period: str, scope: dict[str, str], as_shares: bool) -> None:
    since, step = filters.start_of(period), _STEPS[period]
    if (mix := api().tier_mix(since=since, step=step, **scope)).buckets:
        show_tier_mix(mix, step, since, as_shares)
    else:
        show(empty_state("No calls in this period."))


@live(SLOW)
def _show_budgets() -> None:
    used = [
        (use, use.spenders[0]) for use in most_used_first(api().budgets().items) if use.spenders
    ]
    gauges = [
        gauge(joined([link(use.budget.name, "budgets"), muted(top.owner)]), use, top)
        for use, top in used[:_BUDGETS_SHOWN]
    ]
    show(*gauges or [empty_state("Nothing counts against a budget just now.")])
