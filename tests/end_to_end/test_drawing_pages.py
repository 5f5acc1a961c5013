"""Each dashboard page is drawn from a real server, with no browser. See also tests/dashboard."""

from tests.support.spans import bash_span


def draw(path):
    """Streamlit runs this function's source as a script."""
    import streamlit as st

    from tierwatch_dashboard.pages import PAGES
    from tierwatch_dashboard.session import api

    st.session_state["status"] = api().status()
    next(page for address, _, _, page in PAGES if address == path)()


def test_every_page_draws_and_shows_what_was_sent(start_server, agent, run, monkeypatch):
    from streamlit.testing.v1 import AppTest

    from tierwatch_dashboard.pages import PAGES

    server = start_server(policy="budgets: [{name: daily, measure: calls, per: agent, limit: 9}]")
    monkeypatch.setenv("TIERWATCH_ENDPOINT", server.url)
    server.send(bash_span("npm publish", agent=agent, run=run))
    server.request_approval(agent, run, "bash", {"command": "wrangler deploy"})
    server.wait_for_rules()

    shown = {}
    for path, *_ in PAGES:
        page = AppTest.from_function(draw, args=(path,), default_timeout=60)
        page.session_state["typed"] = server.owner_token
        page.query_params["run"] = run
        page.run()
        assert not page.exception, path
        shown[path] = "".join(element.proto.body for element in page.get("html"))
    assert all(shown.values())
    for path in ("", "agents", "alerts", "approvals", "budgets", "calls", "run"):
        assert agent in shown[path], path
