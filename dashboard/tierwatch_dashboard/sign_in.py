"""Signing in, with a link or by typing a token.

The browser keeps a link's token for all its tabs. A typed token, which may be an approver's, stays
in one tab. The session holds them as `linked` and `typed`.
"""

import streamlit as st

from tierwatch_dashboard.markup import below, show, tag
from tierwatch_dashboard.session import act, client_for, show_failure, status, visitors_token
from tierwatch_dashboard.theme import ASSETS

_SCRIPT = (ASSETS / "browser.js").read_text()


def connect_browser() -> None:
    """Syncs the tokens with the browser. None asks for a stored token, and '' deletes it."""
    st.components.v2.component("tierwatch_browser", js=_SCRIPT)(
        key="browser",
        data={kind: st.session_state.get(kind) for kind in ("typed", "linked")},
        on_tokens_change=_take_browsers_tokens,
    )


def browser_has_answered() -> bool:
    return "linked" in st.session_state


def show_sign_in() -> None:
    if visitors_token() and "status" in st.session_state:
        role = status().token_role
        show(tag("b", status().token_name or "Owner"), below(f"signed in as {role or 'a reader'}"))
        st.button("Sign out", on_click=sign_out, icon=":material/logout:")
    if not st.session_state.get("typed"):
        with st.form("sign_in", clear_on_submit=True, border=False):
            st.text_input("Your token", key="token_field", type="password", autocomplete="off")
            st.form_submit_button(
                "Sign in",
                on_click=lambda: _sign_in("typed", st.session_state["token_field"]),
                width="stretch",
            )
    show_failure("sign_in")


def sign_out() -> None:
    st.session_state["typed" if st.session_state.get("typed") else "linked"] = ""


def _take_browsers_tokens() -> None:
    offered = st.session_state["browser"].get("tokens") or {}
    # The next request checks these tokens. A check here would sign people out during an outage.
    for kind in ("typed", "linked"):
        st.session_state[kind] = _sendable(offered.get(kind))
    if fresh := _sendable(offered.get("fresh")):
        _sign_in("linked", fresh)


def _sendable(token: object) -> str:
    return token if isinstance(token, str) and token.isascii() and token.isprintable() else ""


def _sign_in(kind: str, token: str) -> None:
    """A token that the server refuses does not replace the one that works."""

    def check() -> None:
        client_for(token).status()
        st.session_state[kind] = token

    if token := token.strip():
        act("sign_in", check)
