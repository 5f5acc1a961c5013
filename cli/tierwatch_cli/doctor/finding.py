"""What one check found."""

from typing import Literal, NamedTuple


class CheckResult(NamedTuple):
    check: str
    # Only a problem makes the command fail.
    status: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""
