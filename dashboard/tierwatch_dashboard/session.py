"""One visitor's session: their token, the API client that uses it, and failed requests."""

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
from tierwatch_dashboard.cookies import SESSION, cookie_name, public_url
from tierwatch_dashboard.markup import notice, show

P = ParamSpec("P")

# Seconds between refreshes. FAST is for what a person may be waiting on, and SLOW is for totals.
FAST, SLOW = 5, 30


@lru_cache(maxsize=1_000)
def client_for(token: str | None) -> Client:
    # This process runs as the server's owner, but a visitor must not get the owner's rights.
    return Client(Transport(os.environ["TIERWATCH_ENDPOINT"], token, timeout=30, as_owner=False))


def visitors_session() -> str:
    """The session from single sign-on. The dashboard only passes it on, and the API checks it."""
    if st.session_state.get("session_ended") or not public_url():
        return ""
    return sendable(st.context.cookies.get(cookie_name(SESSION)))


def visitors_token() -> str | None:
    """A typed token wins over a session, and both win over the token from the owner's link."""
    return st.session_state.get("typed") or visitors_session() or st.session_state.get("linked")


def sendable(token: object) -> str:
    return token if isinstance(token, str) and token.isascii() and token.isprintable() else ""


def api() -> Client:
    return client_for(visitors_token())


def status() -> Status:
    """The server's status, as `frame.py` last fetched it."""
    seen: Status = st.session_state["status"]
    return seen


def may_decide() -> bool:
    """About what covers every team, such as a review. For one agent, ask `api().deciders`."""
    return status().token_role in ("approver", "admin") and status().teams is None


def explain(error: Exception) -> str:
    match error:
        case Unreachable():
            return f"The tierwatch server is not answering: {error}."
        case ApiError():
            return f"The server says: {error.message}."
        case ValidationError():
            return " ".join(f"{problem['loc'][0]}: {problem['msg']}." for problem in error.errors())
    return str(error)


@contextmanager
def showing_errors() -> Iterator[None]:
    """Shows a failed request as a sentence."""
    try:
        yield
    except TransportError as error:
        show(notice(explain(error), "bad"))


def live(seconds: int) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Redraws a part of a page on a timer. Keep forms outside it, so that typing is not lost."""

    def decorate(draw: Callable[P, None]) -> Callable[P, None]:
        @wraps(draw)
        def part(*args: P.args, **kwargs: P.kwargs) -> None:
            with showing_errors():
                draw(*args, **kwargs)

        return st.fragment(part, run_every=seconds)

    return decorate


def act(subject: str, action: Callable[[], object]) -> None:
    """Runs a button's action as its callback, so that it applies to what the visitor saw."""
    try:
        action()
    except (TransportError, ValueError) as error:
        st.session_state[f"failure.{subject}"] = explain(error)


def show_failure(subject: str) -> None:
    # The slot exists even with no failure. Otherwise the form below would move and lose its input.
    slot = st.empty()
    if failure := st.session_state.pop(f"failure.{subject}", ""):
        with slot:
            show(notice(failure, "bad"))
