"""Pages through a list from the API, and exports the whole list as CSV."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from markupsafe import Markup

from tierwatch.api.base import Page
from tierwatch.api.client import every
from tierwatch.plain_text import csv_text
from tierwatch_dashboard.markup import link, row

PAGE_SIZE = 50
MOST_EXPORTED = 50_000

Fetch = Callable[..., Page[Any]]


def page_in_url() -> dict[str, Any]:
    return {"limit": PAGE_SIZE, "cursor": st.query_params.get("cursor")}


def pager(page: str, listed: Page[Any]) -> Markup:
    query = st.query_params.to_dict()
    cursor = query.pop("cursor", None)
    return row(
        cursor and link("← First page", page, **query),
        listed.next_cursor and link("Next page →", page, **query, cursor=listed.next_cursor),
        css="pager",
    )


def as_csv(fetch: Fetch, most: int, /, **filters: Any) -> bytes:
    rows = [item.model_dump(mode="json") for item in every(fetch, most + 1, **filters)]
    columns = list(dict.fromkeys(column for each in rows for column in each))
    if len(rows) > most:
        rows[-1] = {columns[0]: f"Cut off after {most:,} rows. Narrow the filters."}
    # The byte order mark tells Excel that the file is UTF-8.
    return csv_text(columns, rows).encode("utf-8-sig", errors="replace")


def export_button(name: str, fetch: Fetch, /, **filters: Any) -> None:
    st.download_button(
        "CSV",
        lambda: as_csv(fetch, MOST_EXPORTED, **filters),
        f"tierwatch-{name}.csv",
        "text/csv",
        key=f"export.{name}",
        on_click="ignore",
        icon=":material/download:",
    )
