"""The first steps that pages show while no span has arrived."""

import streamlit as st

from tierwatch_dashboard.components.layout import section
from tierwatch_dashboard.markup import code_block, notice, show
from tierwatch_dashboard.session import api, status

_NOTHING_IN_SCOPE = (
    "Nothing has been recorded for you or your teams. "
    "An admin can add you to a team, or give its agents tokens."
)
_LIBRARY = """\
import tierwatch

tierwatch.configure(
    agent="my-agent", endpoint="{url}"
)

@tierwatch.tool
def bash(command: str) -> str:
    return "ok"

with tierwatch.run("first-run"):
    bash("git status")"""


def store_is_empty() -> bool:
    return status().last_span_at is None


def show_first_steps() -> None:
    if status().teams is not None:
        show(notice(_NOTHING_IN_SCOPE))
        return
    url = api().transport.url
    show(notice("Nothing has been recorded yet. This page fills in when the first span arrives."))
    ours, others = st.columns(2, gap="medium")
    with ours:
        section("Send your first span from Python")
        st.code(_LIBRARY.format(url=url))
    with others:
        section("Or from an agent that has OpenTelemetry")
        show(code_block(f"export OTEL_EXPORTER_OTLP_ENDPOINT={url}"))
        section("Or from a file of spans or calls")
        show(code_block(f"tierwatch import calls.jsonl --url {url}"))
        section("Or look around on made-up data")
        show(code_block("tierwatch demo"))
