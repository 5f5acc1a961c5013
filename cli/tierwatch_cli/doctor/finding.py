"""What one check found."""

from typing import Literal, NamedTuple


class CheckResult(NamedTuple):
    check: str
    # Only a problem makes the command fail.
    status: Literal["ok", "warning", "problem"]
    detail: str
    fix: str = ""


def ok(check: str, detail: str) -> CheckResult:
    return CheckResult(check, "ok", detail)


def problem(check: str, detail: str, fix: str) -> CheckResult:
    return CheckResult(check, "problem", detail, fix)
