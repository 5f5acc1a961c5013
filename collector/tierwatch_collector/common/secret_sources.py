"""Settings say where a secret is, and never hold it."""

import os
from pathlib import Path


def secret_at(source: str) -> str:
    """The value behind `env:NAME` or `file:PATH`. Raises ValueError if there is none."""
    kind, _, name = source.partition(":")
    try:
        value = os.environ.get(name, "") if kind == "env" else Path(name).read_text("utf-8-sig")
    except (OSError, ValueError):
        raise ValueError(f"the server cannot read the file {name} as text") from None
    if not value.strip():
        raise ValueError(f"{source} is empty or not set on the server")
    return value.strip()
