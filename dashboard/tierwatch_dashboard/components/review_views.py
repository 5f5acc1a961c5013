"""A review's sections."""

import streamlit as st
from markupsafe import Markup

from tierwatch.api import reviews
from tierwatch.api.backtest import Backtest
from tierwatch.api.drift import CallFilter, UsageTest
from tierwatch.api.reviews import Figure, Review, Section, Table
from tierwatch.vocabulary import Tier
from tierwatch_dashboard.components.charts import show_intervals
from tierwatch_dashboard.markup import (
    below,
    muted,
    notice,
    show,
    table,
    tag,
    tier_bar,
    tile,
    tiles,
    url,
)
from tierwatch_dashboard.theme import tier_label


def calls_link(label: object, calls: CallFilter | None) -> object:
    """The link opens a new tab, so that the review keeps its half-filled forms."""
    return tag("a", label, href=url("calls", **calls), target="_blank") if calls else label


def tier_mix(review: Review) -> Markup:
    headings = [*map(tier_label, Tier), "All"]
    rows: list[list[object]] = []
    for month, by_tier in (review.earlier_by_tier | {review.month: review.by_tier}).items():
        whole = review.filter if month == review.month else {}
        counts = [calls_link(f"{by_tier[t]:,}", whole and whole | {"risk_tier": t}) for t in Tier]
        rows.append(
            [month, tier_bar(by_tier), *counts, calls_link(f"{sum(by_tier.values()):,}", whole)]
        )
    return table(["Month", "Tier mix", *headings], rows, numbers=headings)


def show_section(section: Section, tests: list[UsageTest]) -> None:
    show(
        tag("p", section.finding) if section.finding else "",
        tiles(*map(_tile, section.figures), css="roomy") if section.figures else "",
        below(f"To consider: {section.consider}") if section.consider else "",
    )
    if section.key == "drift" and (compared := [test for test in tests if test.before.runs]):
        for column, tier in zip(st.columns(2), (Tier.T4, Tier.T3), strict=True):
            with column:
                show_intervals([test for test in compared if test.min_tier == tier])
    for each in section.tables:
        show(_table(each))


def backtest_of(result: Backtest) -> Markup:
    rows = (
        (tag("b", c.tool_name) + below(c.agent), *c.moves, calls_link(f"{c.calls:,}", c.filter))
        for c in result.changes
    )
    changes = table(("Tool", "Tier", "Decision", "Calls"), rows, numbers=("Calls",))
    return notice(result.summary) + (changes if result.changes else "")


def _tile(figure: Figure) -> Markup:
    earlier = " → ".join(reviews.show(value, figure.unit) for value in figure.earlier.values())
    value = calls_link(reviews.show(figure.value, figure.unit), figure.filter)
    return tile(
        figure.label, value, earlier and f"before: {earlier}", "warn" if figure.attention else ""
    )


def _table(source: Table) -> Markup:
    first = zip(source.columns, source.rows[0].cells, strict=True)
    numbers = [column for column, cell in first if isinstance(cell, int)]
    rows = (
        [
            *(f"{cell:,}" if isinstance(cell, int) else cell for cell in row.cells),
            calls_link(tag("span", "Calls →", css="nowrap"), row.filter) if row.filter else "",
        ]
        for row in source.rows
    )
    more = muted(f"And {source.left_out:,} more.") if source.left_out else ""
    whole = table([*source.columns, ""], rows, numbers=[*numbers, ""])
    return tag("div", tag("b", source.title), whole, more, css="evidence")
