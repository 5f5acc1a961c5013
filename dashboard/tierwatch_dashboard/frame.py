"""The frame around every page: navigation, sign-in, and the age of the data."""

from datetime import timedelta

import streamlit as st
from markupsafe import Markup

from tierwatch.api.status import Status
from tierwatch.api.transport import ApiError, TransportError
from tierwatch_dashboard.components.formats import ago, moment
from tierwatch_dashboard.markup import chip, joined, link, muted, notice, row, show
from tierwatch_dashboard.pages import PAGES
from tierwatch_dashboard.session import FAST, api, explain, showing_errors, visitors_token
from tierwatch_dashboard.sign_in import (
    connect_browser,
    forget_credential,
    show_sign_in,
    show_welcome,
)
from tierwatch_dashboard.theme import ASSETS, stylesheet

_QUIET = timedelta(minutes=15)


def show_app() -> None:
    # Streamlit fetches a page's Material icon from Google, so only the links get icons.
    icons = [
        (st.Page(draw, title=title, url_path=path, default=not path), f":material/{icon}:")
        for path, title, icon, draw in PAGES
    ]
    page = st.navigation([each for each, _ in icons], position="hidden")
    icon = str(ASSETS / "icon.svg")
    st.set_page_config(f"{page.title} · tierwatch", icon, layout="wide", initial_sidebar_state=224)
    st.logo(str(ASSETS / "logo.svg"), size="large", icon_image=icon)
    st.html(stylesheet())
    st.session_state["drawing_all"] = True
    _top_line()
    with st.sidebar:
        with st.container(gap="xsmall"):
            for each, symbol in icons:
                st.page_link(each, icon=symbol, width="stretch")
        st.space("xsmall")
        show_sign_in(page.url_path)
        connect_browser()
    if st.session_state["condition"] in ("empty", "filled"):
        with showing_errors():
            page.run()
    elif st.session_state["condition"] == "locked":
        show_welcome(page.url_path)


def show_page_error(_: Exception) -> bool:
    show(notice("This page failed. The server's log says why.", "bad"))
    return True


@st.fragment(run_every=FAST)
def _top_line() -> None:
    try:
        st.session_state["status"] = status = api().status()
    except TransportError as error:
        condition = _show_refusal(error)
    else:
        condition = "filled" if status.last_span_at else "empty"
        with showing_errors():
            _show_freshness(status)
    if st.session_state.pop("drawing_all", False):
        st.session_state["condition"] = condition
    # Redraw when the condition changes, but not for an outage: that would lose what was typed.
    elif condition not in (st.session_state["condition"], "down"):
        st.rerun()


def _show_refusal(error: TransportError) -> str:
    if not (isinstance(error, ApiError) and error.status in (401, 403)):
        show(notice(f"{explain(error)} This page keeps trying.", "bad"))
        return "down"
    if visitors_token():
        forget_credential(explain(error))
        st.rerun()
    return "locked"


def _scope(teams: list[str] | None) -> Markup | None:
    """Every total on a member's pages leaves out the other teams, so each page says so."""
    if teams is None:
        return None
    if not teams:
        return chip("You are in no team, so you see only your own calls", "info")
    return chip(f"Showing {', '.join(teams)} and your own calls", "info")


def _show_freshness(status: Status) -> None:
    if status.last_span_at is None:
        freshness = chip("No span has arrived yet", "warn")
    else:
        is_quiet = status.time - status.last_span_at > _QUIET
        freshness = chip(
            joined(["Last span", ago(status.last_span_at)], " "), "warn" if is_quiet else "good"
        )
    problems = api().health().problems
    show(
        row(
            status.demo and chip("Demo: all of this data is made up", "info"),
            _scope(status.teams),
            freshness,
            problems and link(chip("tierwatch itself needs attention", "bad"), "health"),
            muted(
                "Checked at ", moment(status.time, "%H:%M:%S"), f" · Times are in {status.timezone}"
            ),
            css="topline",
        )
    )
