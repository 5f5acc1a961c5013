"""Times and amounts, as the pages write them."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from markupsafe import Markup

from tierwatch_dashboard.markup import tag
from tierwatch_dashboard.session import status


def local(time: datetime) -> datetime:
    return time.astimezone(ZoneInfo(status().timezone))


def moment(time: datetime | None, pattern: str = "") -> Markup:
    """A time in the policy's time zone, which the top of every page names."""
    if time is None:
        return Markup()
    shown = local(time)
    usual = "%b %d, %H:%M:%S" if abs(status().time - time).days < 300 else "%b %d %Y, %H:%M"
    return tag("span", f"{shown:{pattern or usual}}", css="nowrap", title=shown.isoformat())


def ago(time: datetime) -> Markup:
    """How long ago a time was, by the server's clock."""
    age = max(status().time - time, timedelta())
    words = "just now" if age < timedelta(seconds=5) else f"{duration_text(age, 0)} ago"
    return tag("span", words, css="nowrap", title=local(time).isoformat())


def duration_text(duration: timedelta, decimals: int = 1) -> str:
    seconds = duration.total_seconds()
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60), ("s", 1)):
        if seconds >= (1 if unit == "s" else 2 * size):
            return f"{seconds / size:,.{decimals}f} {unit}"
    return f"{seconds * 1000:.0f} ms"


def compact(number: float) -> str:
    for suffix, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= max(size, 100_000):
            return f"{number / size:,.1f} {suffix}"
    return f"{number:,.0f}"


def dollars(cost: float | None, incomplete: bool = False) -> str:
    if cost is None:
        return "unpriced"
    amount = f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}"
    return f"over {amount}" if incomplete else amount
