"""The data from which a review's sections are built, and helpers for figures and tables."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tierwatch.api.approvals import Approval
from tierwatch.api.reviews import Figure, Row, Table, Unit
from tierwatch.policy.model import Policy
from tierwatch_alerts.drift.counts import Cell, Counts, total
from tierwatch_alerts.drift.months import Month
from tierwatch_collector.interface import Database

MONTHS_SHOWN = 3
MAX_ROWS = 50
_HEADINGS = {"tool_name": "Tool", "risk_tier": "Tier", "approval_verdict": "Approval"}


@dataclass(frozen=True)
class ReviewData:
    database: Database
    policy: Policy
    month: Month
    now: datetime
    # The reviewed month comes first, and then the earlier months, latest first.
    monthly_counts: Sequence[Counts]
    # Oldest first, by the month in which they were requested.
    approvals: dict[Month, list[Approval]]

    @property
    def earlier_months(self) -> list[Month]:
        """The months shown for comparison, oldest first. Leading empty months are left out."""
        months = [self.month - back for back in range(MONTHS_SHOWN, 0, -1)]
        while months and not (self.counts(months[0]) or self.approvals.get(months[0])):
            del months[0]
        return months

    @property
    def cells(self) -> Counts:
        """The counts of the reviewed month."""
        return self.monthly_counts[0]

    def counts(self, month: Month) -> Counts:
        return self.monthly_counts[self.month.number - month.number]

    def rows(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        return self.database.rows(sql, **self.month.parameters, **parameters)

    def figure(
        self,
        key: str,
        label: str,
        measure: Callable[[Month], float | None],
        where: dict[str, str] | None = None,
        *,
        unit: Unit = "count",
        warn_above: float | None = None,
    ) -> Figure:
        value = measure(self.month)
        return Figure(
            key=key,
            label=label,
            unit=unit,
            value=value,
            earlier={str(month): measure(month) for month in self.earlier_months},
            filter=None if where is None else self.month.filter(**where),
            attention=warn_above is not None and (value or 0) > warn_above,
        )

    def count(self, key: str, label: str, warn_above: float | None = None, **where: str) -> Figure:
        """Counts the calls that match `where`. The figure links to the same filter."""

        def measure(month: Month) -> int:
            return total(matching(self.counts(month), where))

        return self.figure(key, label, measure, where, warn_above=warn_above)

    def share(self, key: str, label: str, warn_above: float, **where: str) -> Figure:
        def measure(month: Month) -> float | None:
            return ratio(total(matching(self.counts(month), where)), total(self.counts(month)))

        return self.figure(key, label, measure, where, unit="share", warn_above=warn_above)

    def breakdown(
        self, key: str, title: str, cells: Iterable[Cell], by: Sequence[str], **where: str
    ) -> list[Table]:
        sums: Counter[tuple[str, ...]] = Counter()
        for cell in matching(cells, where):
            sums[tuple(getattr(cell, name) for name in by)] += cell.calls
        rows = [
            Row(
                cells=[*values, calls],
                filter=self.month.filter(**where, **dict(zip(by, values, strict=True))),
            )
            for values, calls in sums.most_common()
        ]
        return table(key, title, [*(_HEADINGS.get(n, n.capitalize()) for n in by), "Calls"], rows)


def matching(cells: Iterable[Cell], where: dict[str, str]) -> list[Cell]:
    found = list(cells)
    for name, value in where.items():
        found = [cell for cell in found if getattr(cell, name) == value]
    return found


def ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def table(key: str, title: str, columns: list[str], rows: Sequence[Row]) -> list[Table]:
    """A list of one table, or of none if it would be empty."""
    kept, left_out = list(rows[:MAX_ROWS]), max(len(rows) - MAX_ROWS, 0)
    whole = Table(key=key, title=title, columns=columns, rows=kept, left_out=left_out)
    return [whole] if rows else []


def listed(key: str, label: str, items: Sequence[object]) -> Figure:
    """A figure that counts problems, and asks for attention if there are any."""
    return Figure(key=key, label=label, value=len(items), attention=bool(items))
