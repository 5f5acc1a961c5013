"""Vega-Lite charts. Times are sent as the policy's local time, so no browser shifts them."""

from datetime import datetime, timedelta
from typing import Any

import streamlit as st

from tierwatch.api.activity import TierMix
from tierwatch.api.budgets import BudgetUse
from tierwatch.api.drift import UsageTest
from tierwatch.plain_text import printable
from tierwatch.vocabulary import Tier
from tierwatch_dashboard.components.formats import local
from tierwatch_dashboard.session import status
from tierwatch_dashboard.theme import SERIES_COLOURS, TIER_COLOURS, tier_label

STEPS = {
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
}
_MOST_CHARTED = 20
_LEGEND = {"orient": "top", "title": None, "symbolType": "square", "offset": 6}


def show_tier_mix(mix: TierMix, step: str, since: datetime | None, as_shares: bool) -> None:
    rows = [
        {
            "start": _wall_clock(bucket.start),
            "end": _wall_clock(bucket.start + STEPS[step] * 0.85),
            "From": f"{local(bucket.start):%b %d %Y, %H:%M}",
            "Tier": tier_label(tier),
            "Calls": calls,
        }
        for bucket in mix.buckets
        for tier, calls in bucket.by_tier.items()
        if calls
    ]
    first = min(since or status().time, mix.buckets[0].start)
    last = max(status().time, mix.buckets[-1].start + STEPS[step])
    colours = {"domain": [*map(tier_label, TIER_COLOURS)], "range": [*TIER_COLOURS.values()]}
    # The highest tiers are stacked next to the axis, where a change is easiest to see.
    stack = {
        "stack": "Calls",
        "groupby": ["start"],
        "sort": [{"field": "Tier", "order": "descending"}],
        "offset": "normalize" if as_shares else "zero",
        "as": ["low", "high"],
    }
    amounts = {"format": "%" if as_shares else "~s", "tickCount": 4}
    chart = {
        "data": {"values": rows},
        "transform": [stack],
        "mark": "rect",
        "encoding": {
            "x": _time_axis("start", first, last),
            "x2": {"field": "end"},
            "y": {"field": "low", "type": "quantitative", "title": None, "axis": amounts},
            "y2": {"field": "high"},
            "color": {"field": "Tier", "scale": colours, "legend": _LEGEND},
            "tooltip": [{"field": name} for name in ("From", "Tier", "Calls")],
        },
    }
    _show(chart, height=250, alt=f"Calls by tier for each {step}")


def show_burn_down(use: BudgetUse) -> None:
    """Charts what each spender has left. Runs are short and far apart, so all start at zero."""
    of_runs = use.budget.per == "run"
    first = use.since or min(spender.burn[0].time for spender in use.spenders)
    now = max(status().time, *(spender.burn[-1].time for spender in use.spenders))
    rows = []
    for spender, colour in zip(use.spenders, SERIES_COLOURS, strict=False):
        start = spender.burn[0].time if of_runs else first
        levels = [(start, 0.0), *((level.time, level.used) for level in spender.burn)]
        for step, (time, used) in enumerate(levels if of_runs else [*levels, (now, spender.used)]):
            x = (time - start).total_seconds() if of_runs else _wall_clock(time)
            point = {"Who": printable(spender.owner), "Left": round(use.bound - used, 4)}
            rows.append(point | {"x": x, "step": step, "colour": colour})
    elapsed = {"field": "x", "type": "quantitative", "title": "Seconds into the run"}
    amounts = {"format": "$~f" if use.budget.measure == "cost" else "~s", "tickCount": 4}
    lines = {
        "data": {"values": rows},
        "mark": {"type": "line", "interpolate": "step-after"},
        "encoding": {
            "x": elapsed if of_runs else _time_axis("x", first, use.resets_at or now),
            "y": {"field": "Left", "type": "quantitative", "axis": amounts},
            "color": {"field": "colour", "scale": None},
            "order": {"field": "step", "type": "quantitative"},
            "tooltip": [{"field": "Who"}, {"field": "Left"}],
        },
    }
    floor = {
        "data": {"values": [{}]},
        "mark": {"type": "rule", "color": TIER_COLOURS[Tier.T5], "strokeDash": [4, 4]},
        "encoding": {"y": {"datum": 0}},
    }
    _show(lines, floor, height=220, alt=f"What is left of {use.budget.name}, over time")


def show_intervals(tests: list[UsageTest]) -> None:
    """Each agent's share of higher tiers in two months, for those most likely to have drifted."""
    colours = {"Month before": TIER_COLOURS[Tier.T0], "This month": SERIES_COLOURS[0]}
    colours["Drift"] = TIER_COLOURS[Tier.T5]
    rows = [
        {"Agent": printable(test.agent), "place": place, "Series": series} | share.model_dump()
        for test in sorted(tests, key=lambda test: test.p_value)[:_MOST_CHARTED]
        for place, series, share in (
            (0, "Month before", test.before),
            (1, "Drift" if test.status == "drift" else "This month", test.after),
        )
    ]
    title = f"Share of {tests[0].min_tier}+ calls, with 95% intervals"
    axis = {"type": "quantitative", "title": title, "axis": {"format": "%", "tickCount": 5}}
    chart = {
        "data": {"values": rows},
        "encoding": {
            "y": {"field": "Agent", "title": None, "axis": {"labelLimit": 160}},
            "yOffset": {"field": "place"},
            "color": {
                "field": "Series",
                "scale": {"domain": [*colours], "range": [*colours.values()]},
                "legend": {"orient": "top", "title": None},
            },
            "tooltip": [{"field": "Agent"}, {"field": "share", "format": ".1%"}, {"field": "runs"}],
        },
        "layer": [
            {
                "mark": {"type": "rule", "size": 2},
                "encoding": {"x": {"field": "lower"} | axis, "x2": {"field": "upper"}},
            },
            {
                "mark": {"type": "circle", "size": 60, "opacity": 1},
                "encoding": {"x": {"field": "share"} | axis},
            },
        ],
    }
    _show(chart, height=110 + 17 * len(rows), alt=title)


def _show(*layers: dict[str, Any], height: int, alt: str) -> None:
    # Streamlit sends a layer's data as JSON. For top-level data it would import pandas.
    st.vega_lite_chart(spec={"layer": list(layers)}, height=height, alt=alt)


def _wall_clock(time: datetime) -> str:
    return f"{local(time):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"


def _time_axis(field: str, first: datetime, last: datetime) -> dict[str, Any]:
    labels = "%H:%M" if last - first < timedelta(days=2) else "%b %d"
    ticks = min((last - first).days, 7) if labels == "%b %d" else 7
    return {
        "field": field,
        "type": "temporal",
        "title": None,
        "scale": {"type": "utc", "domain": [_wall_clock(first), _wall_clock(last)]},
        "axis": {"format": labels, "tickCount": ticks, "grid": False},
    }
