"""All that a review reads from one month. Each part is read once, when it is first needed."""

from collections.abc import Mapping
from datetime import date
from functools import cached_property
from typing import Any

from tierwatch.policy.model import Policy
from tierwatch_alerts.drift.counts import Counts, read_counts, total
from tierwatch_alerts.drift.months import IN_MONTH, Month
from tierwatch_alerts.drift.profiles import Profile, read_profile
from tierwatch_collector.interface import Database, Reclassified, Reclassifier

# This bounds the time that one review spends on classifying calls again.
_MOST_DISTINCT_CALLS = 3_000


class MonthFacts:
    def __init__(self, database: Database, month: Month) -> None:
        self._database = database
        self._month = month
        self._retiered: dict[str, Reclassified] = {}

    @cached_property
    def profile(self) -> Profile:
        return read_profile(self._database, self._month)

    @cached_property
    def counts(self) -> Counts:
        return read_counts(self._database, self._month)

    @cached_property
    def active_days(self) -> dict[str, list[date]]:
        """For each agent, the days on which it made calls, in order."""
        rows = self._rows(
            f"""
            SELECT agent, arraySort(groupUniqArray(toDate32(time, {{zone:String}}))) AS days
            FROM calls WHERE {IN_MONTH} GROUP BY agent
            """
        )
        return {row["agent"]: row["days"] for row in rows}

    @cached_property
    def unpriced_models(self) -> list[dict[str, Any]]:
        """Each `model` with its `tokens`, the most used first."""
        return self._rows(
            f"""
            SELECT model, sum(input_tokens + output_tokens) AS tokens FROM usage
            WHERE {IN_MONTH} AND cost IS NULL GROUP BY model ORDER BY tokens DESC, model
            """
        )

    def retiered(self, policies: Mapping[str, Policy], version: str) -> Reclassified:
        """The calls to which that version of the policy gives another tier."""
        others = total(cell for cell in self.counts if cell.policy_version != version)
        if not others or version not in policies:
            return Reclassified(not_judged=others)
        if version not in self._retiered:
            reclassifier = Reclassifier(
                self._database, policies, policies[version], tiers_only=True
            )
            found = reclassifier.reclassify(IN_MONTH, self._month.parameters, _MOST_DISTINCT_CALLS)
            found.judged = [
                r for r in found.judged if r.stored["risk_tier"] != r.classified.risk_tier
            ]
            self._retiered[version] = found
        return self._retiered[version]

    def _rows(self, sql: str) -> list[dict[str, Any]]:
        return self._database.rows(sql, **self._month.parameters, zone=self._month.zone)
