"""What belongs to one visitor: their token, and through it the API."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import ParamSpec

import streamlit as st
from pydantic import ValidationError

from tierwatch.api.client import Client
from tierwatch.api.status import Status
from tierwatch.api.transport import ApiError, Transport, TransportError, Unreachable
from tierwatch_dashboard.components.markup import notice, show

P = ParamSpec("P")

# Seconds between refreshes: for what someone may be waiting on, and for totals.
OFTEN, SELDOM = 5, 30


@lru_cache(maxsize=100)
def client_for(token: str | None) -> Client:
    # This process runs as the server's owner, and its visitors may be anyone.
    return Client(Transport(os.environ["TIERWATCH_ENDPOINT"], token, timeout=30, as_owner=False))


def visitors_token() -> str | None:
    """A token that was typed in this tab comes before the one from a sign-in link."""
    return st.session_state.get("typed") or st.session_state.get("linked")


def api() -> Client:
    return client_for(visitors_token())


def status() -> Status:
    """As the frame last saw it."""
    seen: Status = st.session_state["status"]
    return seen


def may_decide() -> bool:
    return status().token_role in ("approver", "admin")


def explain(error: Exception) -> str:
    match error:
        case Unreachable():
            return f"The tierwatch server is not answering: {error}."
        case ApiError():
            return f"The server says: {error.message}."
        case ValidationError():
            return " ".join(f"{fault['loc'][0]}: {fault['msg']}." for fault in error.errors())
    return str(error)


@contextmanager
def plainly() -> Iterator[None]:
    """Shows a failed request as a sentence."""
    try:
        yield
    except TransportError as error:
        show(notice(explain(error), "bad"))


def live(seconds: int) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Draws a part again and again, by itself. Keep forms outside it, and they are left alone."""

    def decorate(draw: Callable[P, None]) -> Callable[P, None]:
        @wraps(draw)
        def part(*args: P.args, **kwargs: P.kwargs) -> None:
            with plainly():
                draw(*args, **kwargs)

        return st.fragment(part, run_every=seconds)

    return decorate


def act(subject: str, action: Callable[[], object]) -> None:
    """A button's callback, so that it acts on what was on show when it was pressed."""
    try:
        action()
    except (TransportError, ValueError) as error:
        st.session_state[f"failure.{subject}"] = explain(error)


def show_failure(subject: str) -> None:
    # Always one element, so that the form after it keeps its place, and what was typed into it.
    slot = st.empty()
    if failure := st.session_state.pop(f"failure.{subject}", ""):
        with slot:
            show(notice(failure, "bad"))
