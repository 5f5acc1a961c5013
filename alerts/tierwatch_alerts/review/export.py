"""A review as a file. In every format, what an agent or a person wrote stays text."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tierwatch.api.drift import CallFilter
from tierwatch.api.review_record import record_sections, standing
from tierwatch.api.reviews import ExportFormat, Review, Section, show
from tierwatch.plain_text import csv_text, printable
from tierwatch.vocabulary import Tier

MEDIA_TYPES: dict[ExportFormat, str] = {
    "html": "text/html",
    "md": "text/markdown",
    "json": "application/json",
    "csv": "text/csv",
}
_CSV_COLUMNS = ("month", "section", "table", "row", "name", "value", "calls")
# Characters that have a meaning in Markdown, or that turn a bare address into a link.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def export(review: Review, format: ExportFormat, dashboard_url: str) -> str:
    def calls_url(calls: CallFilter | None) -> str:
        return f"{dashboard_url}/calls?{urlencode(calls)}" if calls and dashboard_url else ""

    if format == "json":
        return review.model_dump_json(indent=2) + "\n"
    sections = review.sections + record_sections(review)
    if format == "csv":
        # The byte order mark makes Excel read the file as UTF-8.
        return "\ufeff" + csv_text(_CSV_COLUMNS, _csv_rows(review, sections))
    return (
        _templates(format)
        .get_template(f"review.{format}")
        .render(
            review=review,
            standing=standing(review),
            sections=sections,
            months=review.earlier_by_tier | {review.month: review.by_tier},
            tiers=list(Tier),
            show=show,
            calls_url=calls_url,
        )
    )


@cache
def _templates(format: ExportFormat) -> Environment:
    def as_text(value: Any) -> str:
        if isinstance(value, Markup):
            return value
        text = f"{value:,}" if isinstance(value, int) else printable(value)
        return text if format == "html" else _MARKDOWN.sub(r"\\\g<0>", text)

    return Environment(
        loader=PackageLoader(__package__),
        autoescape=format == "html",
        finalize=as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _csv_rows(review: Review, sections: list[Section]) -> Iterator[dict[str, object]]:
    """Each line has one value, which suits a pivot table."""

    def line(*values: object, calls: CallFilter | None = None) -> dict[str, object]:
        return dict(zip(_CSV_COLUMNS, (*values, urlencode(calls or {})), strict=True))

    yield line(review.month, "standing", "", "", "standing", standing(review))
    for month, by_tier in (review.earlier_by_tier | {review.month: review.by_tier}).items():
        yield from (line(month, "tier_mix", "", "", tier, n) for tier, n in by_tier.items())
    for section in sections:
        for figure in section.figures:
            for month, value in figure.earlier.items():
                yield line(month, section.key, "", "", figure.label, value)
            yield line(
                review.month, section.key, "", "", figure.label, figure.value, calls=figure.filter
            )
        for table in section.tables:
            for number, row in enumerate(table.rows, 1):
                for pair in zip(table.columns, row.cells, strict=True):
                    yield line(
                        review.month, section.key, table.title, number, *pair, calls=row.filter
                    )
