"""The markers that replace masked, omitted or shortened text."""

import hashlib
import re
from collections.abc import Callable

MASK = "[REDACTED]"
_OMISSION = re.compile(r"\[omitted \d{1,15} bytes sha256:[0-9a-f]{12}\]")
_ANY_MARK = re.compile(rf"{re.escape(MASK)}|{_OMISSION.pattern}|\[shortened by \d+ \w+\]")


def omitted(text: str | bytes) -> str:
    """The length and digest that stand in for a body. A marker stays as it is."""
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    if data.startswith(b"[omitted ") and _OMISSION.fullmatch(marker := data.decode("latin-1")):
        return marker
    return f"[omitted {len(data)} bytes sha256:{hashlib.sha256(data).hexdigest()[:12]}]"


def shortening(count: int, unit: str) -> str:
    return f"[shortened by {count} {unit}]"


def was_altered(text: str) -> bool:
    """Whether `text` holds a mask, an omission or a shortening mark."""
    return _ANY_MARK.search(text) is not None


def may_hide_secrets(text: str) -> bool:
    """Whether a secret may have been taken out of `text`. If not, quoting it is safe."""
    return MASK in text or "[shortened by " in text


def replaced(text: str, spans: list[tuple[int, int]], mark: Callable[[str], str]) -> str:
    """Put a mark in place of each span. The spans are sorted, and those that touch share one."""
    parts, first, last = list[str](), 0, 0
    for start, end in spans:
        # A policy's pattern may match part of a mask, which must not grow on each pass.
        if end - start <= len(MASK) and MASK in text[max(end - len(MASK), 0) : start + len(MASK)]:
            continue
        if start > last:
            parts += mark(text[first:last]) if last else "", text[last:start]
            first = start
        if end > last:
            last = end
    return "".join(parts) + (mark(text[first:last]) if last else "") + text[last:]
