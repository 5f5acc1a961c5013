"""The markers that replace masked, omitted or shortened text."""

import hashlib
import re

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
