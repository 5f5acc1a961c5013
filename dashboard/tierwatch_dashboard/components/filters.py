"""Filters. Their values live in the URL, so any view can be pasted into a chat."""

from collections.abc import Callable, Iterable
from datetime import datetime

import streamlit as st

from tierwatch.durations import parse_duration
from tierwatch.plain_text import printable
from tierwatch_dashboard.markup import link, muted, row, show, tag
from tierwatch_dashboard.session import status

ALL_TIME = "all"
_PERIODS = ("1h", "24h", "7d", "30d", "90d", ALL_TIME)


def from_url(*names: str) -> dict[str, str]:
    return {name: st.query_params[name] for name in names if st.query_params.get(name)}


def choose(
    label: str,
    name: str,
    options: Iterable[str],
    spelled: Callable[[str], str] = printable,
    width: int = 170,
) -> None:
    known = list(map(str, options))
    current = st.query_params.get(name)
    st.selectbox(
        label,
        [*known, current] if current and current not in known else known,
        index=None,
        format_func=lambda value: spelled(value) if value in known else printable(value),
        key=_bound(name, current or None),
        on_change=_store,
        args=(name,),
        placeholder=label,
        label_visibility="collapsed",
        width=width,
    )


def type_in(label: str, name: str, width: int | None = None) -> None:
    st.text_input(
        label,
        key=_bound(name, st.query_params.get(name, "")),
        on_change=_store,
        args=(name,),
        placeholder=label,
        label_visibility="collapsed",
        width=width or "stretch",
    )


def switch(label: str, name: str, options: Iterable[str], default: str) -> str:
    """A row of buttons, of which exactly one is always selected."""
    known = list(map(str, options))
    current = st.query_params.get(name, "")
    current = current if current in known else str(default)
    st.segmented_control(
        label,
        known,
        required=True,
        key=_bound(name, current),
        on_change=_store,
        args=(name,),
        label_visibility="collapsed",
    )
    return current


def choose_period(default: str) -> str:
    return switch("Period", "period", _PERIODS, default)


def start_of(period: str) -> datetime | None:
    return None if period == ALL_TIME else status().time - parse_duration(period)


def show_link_filters(page: str, names: Iterable[str]) -> None:
    """Shows the filters that came in the URL and have no control, as removable chips."""

    def removable(name: str, value: str) -> object:
        rest = {k: v for k, v in st.query_params.items() if k not in (name, "cursor")}
        return tag("span", muted(name), " ", value, " ", link("✕", page, **rest), css="chip info")

    if given := from_url(*names):
        show(row(*(removable(name, value) for name, value in given.items())))


def _bound(name: str, value: str | None) -> str:
    st.session_state[f"filter.{name}"] = value
    return f"filter.{name}"


def _store(name: str) -> None:
    query = {k: v for k, v in st.query_params.items() if k not in (name, "cursor")}
    value = st.session_state[f"filter.{name}"]
    st.query_params.from_dict(query | {name: value} if value else query)
