"""The running total of one budget, in memory, so that racing calls cannot pass a limit together.

A total has two parts. For example, with a `cutoff` of 10:00:

    stored      7 calls    read from the store, without those that the gate admitted since 10:00
    admitted    2 calls    admitted by the gate since 10:00, which the store may not show yet

The total is 9, and no call is in both parts. A read from the store moves the cutoff forward.
"""

import math
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.durations import format_duration
from tierwatch.policy.model import Budget
from tierwatch_collector.budgets import spending
from tierwatch_collector.common.clock import microseconds, now


class StoredCharges(NamedTuple):
    """An owner's charges as the store has them. Times are in microseconds."""

    times: np.ndarray = np.zeros(0)
    amounts: np.ndarray = np.zeros(0)
    # When each model with no price was last used.
    unpriced: dict[str, int] = {}


class WindowSum:
    """The exact total of some amounts, which must be added in the order of their times."""

    def __init__(self) -> None:
        self._by_key: OrderedDict[str, tuple[datetime, Fraction]] = OrderedDict()
        self.total = Fraction()

    def add(self, key: str, time: datetime, amount: float) -> None:
        self.remove(key)
        self._by_key[key] = time, Fraction(amount)
        self.total += Fraction(amount)

    def remove(self, key: str) -> None:
        if key in self._by_key:
            self.total -= self._by_key.pop(key)[1]

    def forget_before(self, time: datetime) -> None:
        while self._by_key and self._by_key[oldest := next(iter(self._by_key))][0] < time:
            self.remove(oldest)


@dataclass
class BudgetCounter:
    """One budget, for one run, agent or user."""

    budget: Budget
    owner: str
    timezone: str
    # Calls that the gate admitted from this time on are counted in `admitted`, not in `stored`.
    cutoff: datetime = field(default_factory=now)
    stored: StoredCharges | None = None
    admitted: WindowSum = field(default_factory=WindowSum)
    # The tokens or dollars of all spans that have arrived, now and when `stored` was read. A resent
    # span counts twice, so the difference is an upper bound on what `stored` lacks.
    usage_arrived: float = 0
    usage_at_read: float = 0
    stale: bool = False
    # These are `monotonic()` times: when the read of `stored` began, the watermark at that read,
    # and when usage with no price last arrived. `usage_arrived` cannot bound such usage.
    read_at: float = -math.inf
    watermark: float = -math.inf
    unpriced_at: float = -math.inf
    last_used: datetime = field(default_factory=now)
    read_lock: threading.Lock = field(default_factory=threading.Lock)

    def total(self, time: datetime) -> float:
        start, _ = spending.window_around(self.budget, time, self.timezone)
        self.admitted.forget_before(start)
        total = float(self.admitted.total)
        if self.stored is not None:
            times, amounts, _ = self.stored
            total += float(amounts[times >= microseconds(start)].sum())
        return round(total, spending.DECIMALS)

    def refusal(self, amount: float | None, time: datetime) -> Refusal | None:
        budget, total = self.budget, self.total(time)
        assert budget.limit is not None
        if amount is None:
            return Refusal(
                Code.BUDGET, f"Budget {budget.name} needs {budget.argument} as a number."
            )
        if not spending.passes(total + amount, budget.limit):
            return self._unpriced_refusal(time)
        limit, used = (spending.describe_amount(budget, each) for each in (budget.limit, total))
        can_wait = amount <= budget.limit and (
            budget.window or budget.measure == "concurrent_calls"
        )
        advice = _when_to_retry(budget) if can_wait else "Waiting will not help: stop and report."
        reason = f"Budget {budget.name} allows {limit} per {budget.per}, with {used} used. {advice}"
        return Refusal(Code.BUDGET, reason, retryable=bool(can_wait))

    def _unpriced_refusal(self, time: datetime) -> Refusal | None:
        """Refuses if a model has no price, because the true total could then be over any limit."""
        start, _ = spending.window_around(self.budget, time, self.timezone)
        for model, last_used in (self.stored or StoredCharges()).unpriced.items():
            if last_used >= microseconds(start):
                reason = f"Budget {self.budget.name} cannot be checked, so stop and report this."
                return Refusal(
                    Code.BUDGET, f"{reason} {spending.describe_uncounted(self.budget, model)}"
                )
        return None


def _when_to_retry(budget: Budget) -> str:
    if isinstance(budget.window, timedelta):
        return f"Wait up to {format_duration(budget.window)}, then retry."
    return (
        f"It starts again next {budget.window}."
        if budget.window
        else "Retry when a call has ended."
    )
