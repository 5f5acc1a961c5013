"""Signing in: with the identity provider, with the owner's link, or by typing a token.

Each serves all of a browser's tabs. The provider's session is in a cookie. The two kinds of token
are in local storage, and Streamlit's session state holds them as `linked` and `typed`.
"""

from urllib.parse import urlencode

import streamlit as st

from tierwatch_dashboard.cookies import public_url
from tierwatch_dashboard.markup import below, notice, show, tag
from tierwatch_dashboard.session import (
    act,
    api,
    client_for,
    sendable,
    show_failure,
    status,
    visitors_session,
    visitors_token,
)
from tierwatch_dashboard.single_sign_on import start_url
from tierwatch_dashboard.theme import ASSETS

_SCRIPT = (ASSETS / "browser.js").read_text()
_HOW_TO_SIGN_IN = (
    "Sign in with your token, in the side bar, to see this dashboard. "
    "If you run this server, open the link that “tierwatch dashboard” prints."
)


def connect_browser() -> None:
    """Syncs the tokens with the browser. None asks for a stored token, and '' deletes it."""
    tokens = {kind: st.session_state.get(kind) for kind in ("typed", "linked")}
    st.components.v2.component("tierwatch_browser", js=_SCRIPT)(
        key="browser",
        data=tokens | {"hasSession": bool(visitors_session()) and "status" in st.session_state},
        on_tokens_change=_take_browsers_tokens,
    )


def show_welcome(page: str) -> None:
    """Takes the place of the page for a visitor who is not signed in."""
    # Until the browser has answered, the visitor may yet turn out to have a token.
    if "linked" not in st.session_state:
        return
    if refusal := st.session_state.get("refusal"):
        show(notice(refusal, "warn"))
    if public_url():
        show(notice("Sign in to see this page."), _sign_in_link(page))
    else:
        show(notice(_HOW_TO_SIGN_IN))


def show_sign_in(page: str) -> None:
    is_signed_in = visitors_token() and "status" in st.session_state
    if is_signed_in:
        role = status().token_role
        show(tag("b", status().token_name or "Owner"), below(f"signed in as {role or 'a reader'}"))
        st.button("Sign out", on_click=act, args=("sign_in", _sign_out), icon=":material/logout:")
        # Another credential took over from the refused one, and it may have fewer rights.
        if refusal := st.session_state.get("refusal"):
            show(notice(refusal, "warn"))
    if not (st.session_state.get("typed") or visitors_session()):
        if public_url() and is_signed_in:
            show(_sign_in_link(page))
        with st.expander("Use a token") if public_url() else st.container():
            _show_token_form()
    show_failure("sign_in")


def forget_credential(refusal: str = "") -> None:
    """Stops using the credential that `visitors_token` gives."""
    st.session_state["refusal"] = refusal
    if st.session_state.get("typed"):
        st.session_state["typed"] = ""
    elif visitors_session():
        st.session_state["session_ended"] = True
    else:
        st.session_state["linked"] = ""


def _sign_in_link(page: str) -> object:
    query = urlencode(st.query_params.to_dict())
    address = start_url(f"{page}?{query}" if query else page)
    return tag("a", "Sign in with your company account", css="sign-in", href=address)


def _show_token_form() -> None:
    with st.form("sign_in", clear_on_submit=True, border=False):
        st.text_input("Your token", key="token_field", type="password", autocomplete="off")
        st.form_submit_button(
            "Sign in",
            on_click=lambda: _sign_in("typed", st.session_state["token_field"]),
            width="stretch",
        )


def _sign_out() -> None:
    """If the server cannot end the session, the visitor is told so and stays signed in."""
    if visitors_token() == visitors_session():
        api().sign_out()
    forget_credential()


def _take_browsers_tokens() -> None:
    offered = st.session_state["browser"].get("tokens") or {}
    # The next request checks these tokens. A check here would sign people out during an outage.
    for kind in ("typed", "linked"):
        st.session_state[kind] = sendable(offered.get(kind))
    if fresh := sendable(offered.get("fresh")):
        _sign_in("linked", fresh)


def _sign_in(kind: str, token: str) -> None:
    """A token that the server refuses does not replace the one that works."""

    def check() -> None:
        client_for(token).status()
        st.session_state[kind], st.session_state["refusal"] = token, ""

    if token := token.strip():
        act("sign_in", check)
