"""Compares two shares of calls, when calls come in runs. docs/review.md explains the method.

Calls in one run are alike, so they are not independent. For example, if each of 50 runs makes
either 10 T4 calls or 10 T0 calls, the 500 calls are worth about 50 observations: a design effect of
10.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

_NORMAL = NormalDist()
_Z_95 = _NORMAL.inv_cdf(0.975)
# The early boundary is tightest when the month so far has about a third of the earlier one's runs.
_BOUNDARY_TUNING = 0.02


@dataclass(frozen=True)
class Sample:
    """Sums over the runs of a month. `high` counts the calls at or above some tier."""

    runs: int = 0
    calls: int = 0
    high: int = 0
    calls_squared: float = 0
    high_squared: float = 0
    calls_by_high: float = 0

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def share(self) -> float:
        return self.high / self.calls if self.calls else 0.0

    @property
    def is_mixed(self) -> bool:
        return 0 < self.high < self.calls

    @property
    def others_in_run(self) -> float:
        """How many other calls share the run of the average call."""
        return self.calls_squared / self.calls - 1

    @property
    def design_effect(self) -> float:
        """How many of these calls are worth one independent call. It is at least one."""
        if not self.is_mixed or self.runs < 2:
            return 1.0
        p = self.share
        spread = self.high_squared - 2 * p * self.calls_by_high + p * p * self.calls_squared
        return max(1.0, spread * self.runs / (self.runs - 1) / (self.calls * p * (1 - p)))

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval. With no spread to measure, each run counts as one observation."""
        if not self.runs:
            return 0.0, 1.0
        size = self.calls / self.design_effect if self.is_mixed and self.runs > 1 else self.runs
        p, pull = self.share, _Z_95**2 / size
        reach = math.sqrt(pull * p * (1 - p) + pull**2 / 4)
        lower, upper = ((p + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
        return max(0.0, min(lower, p)), min(1.0, max(upper, p))


def change_interval(before: Sample, after: Sample) -> tuple[float, float]:
    """Newcombe's 95% interval for the change in share."""
    (low_before, high_before), (low_after, high_after) = before.interval, after.interval
    change = after.share - before.share
    return (
        change - math.hypot(after.share - low_after, high_before - before.share),
        change + math.hypot(high_after - after.share, before.share - low_before),
    )


def evidence(before: Sample, after: Sample) -> float:
    """How far apart the shares are, in standard deviations, whichever is higher.

    This is the root of a likelihood-ratio statistic on counts divided by the design effect. Unlike
    a plain z-test, it keeps its level when events are rare or one month is much the smaller.
    """
    both = before + after
    if not (both.is_mixed and before.calls and after.calls):
        return 0.0
    # The design effect is the larger of the pooled one and the months' separate ones. A few long
    # runs can hide their variance, so the correlation of the month with more runs is used for both.
    fuller = max(before, after, key=lambda sample: sample.runs)
    correlation = min((fuller.design_effect - 1) / (fuller.others_in_run or 1), 1)
    first, second = (
        max(s.design_effect, 1 + correlation * s.others_in_run) for s in (before, after)
    )
    effect = max(both.design_effect, (first * after.calls + second * before.calls) / both.calls)
    excess = after.high - both.share * after.calls
    # This is a continuity correction of half an independent event, because counts are whole.
    excess = math.copysign(max(abs(excess) - effect / 2, 0), excess)
    deviance = 0.0
    for calls, surplus in ((before.calls, -excess), (after.calls, excess)):
        for expected, extra in (
            (calls * both.share, surplus),
            (calls * (1 - both.share), -surplus),
        ):
            deviance += 2 * (expected + extra) * math.log1p(extra / expected)
    return math.sqrt(max(deviance, 0) / effect)


def p_value(z: float) -> float:
    return _NORMAL.cdf(-z)


def clear_at_any_time(z: float, before: Sample, after: Sample, alpha: float) -> bool:
    """Robbins's mixture boundary. However often it is tested, false alarms stay under `alpha`."""
    progress = after.runs / (before.runs + after.runs) / _BOUNDARY_TUNING
    return z * z > (1 + 1 / progress) * (math.log1p(progress) - 2 * math.log(alpha))
