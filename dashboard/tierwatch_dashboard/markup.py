"""Builds the HTML of every page.

Streamlit reads Markdown in nearly every label, so text from agents or people goes only through
here. Every function escapes what it is given, unless that is already `Markup`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal
from urllib.parse import urlencode

import streamlit as st
from markupsafe import Markup, escape

from tierwatch.plain_text import printable
from tierwatch.vocabulary import Tier
from tierwatch_dashboard.theme import tier_label

Tone = Literal["", "good", "info", "warn", "bad"]
_LONG_FACT = 70


def show(*parts: object) -> None:
    st.html(str(tag("div", *parts, css="tw")))


def text(value: object) -> Markup:
    return value if isinstance(value, Markup) else escape(printable(value))


def tag(name: str, *children: object, css: str = "", **attributes: str) -> Markup:
    pairs = (attributes | {"class": css}).items()
    opening = Markup().join(Markup(' {}="{}"').format(k, text(v)) for k, v in pairs if v)
    return Markup("<{0}{1}>{2}</{0}>").format(name, opening, joined(children, ""))


def joined(parts: Iterable[object], separator: str = " · ") -> Markup:
    return escape(separator).join(filter(None, map(text, parts)))


def url(page: str, /, **filters: object) -> str:
    """A relative URL, which also works under a proxy's path. `page` is '' for the overview."""
    query = urlencode({name: value for name, value in filters.items() if value not in (None, "")})
    return f"./{page}?{query}" if query else f"./{page}"


def link(label: object, page: str, /, **filters: object) -> Markup:
    return tag("a", label, href=url(page, **filters)) if label != "" else Markup()


def muted(*parts: object) -> Markup:
    return tag("span", *parts, css="muted")


def below(*parts: object) -> Markup:
    """A second line, in muted text."""
    return tag("span", joined(parts), css="muted below")


def stacked(first: object, *second: object) -> Markup:
    """`first`, with a muted second line below it."""
    return text(first) + below(*second)


def row(*parts: object, css: str = "") -> Markup:
    return tag("div", *(tag("span", part) for part in parts if part), css=f"row {css}")


def chip(label: str, tone: Tone = "") -> Markup:
    return tag("span", label, css=f"chip {tone}")


def tier_chip(tier: Tier) -> Markup:
    return tag("span", tier_label(tier), css=f"chip tier {tier}")


def code_block(source: str) -> Markup:
    return tag("pre", Markup("\n").join(map(text, source.split("\n")))) if source else Markup()


def notice(message: object, tone: Tone = "info") -> Markup:
    return tag("div", message, css=f"notice {tone}", role="status")


def empty_state(message: object) -> Markup:
    return tag("div", message, css="empty muted")


def tile(label: str, value: object, note: object = "", tone: Tone = "", href: str = "") -> Markup:
    parts = muted(label), tag("b", value), below(note)
    return tag("a" if href else "div", *parts, css=f"tile {tone}", href=href)


def tiles(*each: Markup, css: str = "") -> Markup:
    return tag("div", *each, css=f"tiles {css}")


def facts(named: Mapping[str, object]) -> Markup:
    """A list of names with their values. Empty values are left out."""

    def fact(name: str, value: object) -> Markup:
        is_long = len(text(value).striptags()) > _LONG_FACT
        return tag("div", tag("dt", muted(name)), tag("dd", value), css="long" if is_long else "")

    return tag("dl", *(fact(name, value) for name, value in named.items() if value))


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    numbers: Collection[str] = (),
    empty: object = "Nothing here.",
) -> Markup:
    """`numbers` names the columns to align on the right."""

    def line(kind: str, cells: Sequence[object]) -> Markup:
        styles = ("number" if heading in numbers else "" for heading in headings)
        return tag("tr", *(tag(kind, c, css=s) for c, s in zip(cells, styles, strict=True)))

    if not (lines := [line("td", cells) for cells in rows]):
        return empty_state(empty)
    whole = tag("table", tag("thead", line("th", headings)), tag("tbody", *lines))
    return tag("div", whole, css="table")


def bar(share: float, css: str, start: float = 0) -> Markup:
    """A bar that begins at `start` and is `share` long. Both are fractions of the full width."""
    style = f"margin-left: min({start:.2%}, 100% - 3px); width: {min(share, 1):.2%}"
    return tag("div", tag("i", css=css, style=style), css="bar")


def tier_bar(by_tier: Mapping[Tier, int]) -> Markup:
    used = {tier: calls for tier, calls in by_tier.items() if calls}
    label = ", ".join(f"{tier_label(tier)}: {calls:,}" for tier, calls in used.items())
    parts = (tag("i", css=tier, style=f"flex: {calls}") for tier, calls in used.items())
    return tag("div", *parts, css="bar", title=label, role="img", **{"aria-label": label})
