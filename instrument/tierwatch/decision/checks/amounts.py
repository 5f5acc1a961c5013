"""The numbers in a call's arguments, which `sum` budgets add up.

They are read before redaction, and kept apart from the stored arguments in the same shape. For
`{"to": "kim", "body": "{\\"total\\": \\"25.50\\"}"}` the amounts are `{"body": {"total": 25.5}}`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tierwatch.decision.checks.carried import parsed_json, value_at

if TYPE_CHECKING:
    from tierwatch.policy.model import Policy

_MAX_DEPTH = 8
_MAX_ITEMS = 64
_MAX_NUMBER_CHARS = 40


def amount_at(arguments: Any, path: str) -> float | None:
    """The number at a dotted path, or None if there is no finite number."""
    return _number(value_at(arguments, path))


def budgeted_paths(tool: str, policy: Policy) -> list[str]:
    return [
        budget.argument
        for budget in policy.budgets
        if budget.argument and (budget.tool is None or budget.tool.match(tool))
    ]


def numbers_in(
    value: Any, may_keep: Callable[[str, Any], bool] = lambda key, item: True, depth: int = 0
) -> Any:
    """A copy of the value that keeps only its numbers, or None if it has none."""
    value = parsed_json(value)
    if not isinstance(value, dict | list):
        return _number(value)
    if depth >= _MAX_DEPTH:
        return None
    items = value.items() if isinstance(value, dict) else enumerate(value)
    found = {}
    for _, (key, item) in zip(range(_MAX_ITEMS), items, strict=False):
        if (kept := numbers_in(item, may_keep, depth + 1)) is not None and may_keep(str(key), item):
            found[key] = kept
    if found and isinstance(value, list):
        return [found.get(index) for index in range(max(found) + 1)]
    return found or None


def with_amounts(amounts: Any, paths: list[str], *sources: Any) -> Any:
    """`amounts`, with the number at each path taken from the first source that has one."""
    for path in paths:
        found = (amount_at(source, path) for source in sources)
        if (amount := next((each for each in found if each is not None), None)) is not None:
            amounts = _put(amounts, path.split("."), amount)
    return amounts


def _put(into: Any, steps: list[str], amount: float) -> Any:
    if not steps:
        return amount
    step, *rest = steps
    if step.isdecimal() and int(step) < 1_000:
        items = into if isinstance(into, list) else []
        items += [None] * (int(step) + 1 - len(items))
        items[int(step)] = _put(items[int(step)], rest, amount)
        return items
    fields = into if isinstance(into, dict) else {}
    return fields | {step: _put(fields.get(step), rest, amount)}


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        # Most texts are not numbers, and this test is quicker than an error from `float`.
        if len(value) > _MAX_NUMBER_CHARS or not value.rstrip(". ")[-1:].isdigit():
            return None
    elif type(value) not in (int, float):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
