"""Puts a month's review together from what is stored now."""

from collections import defaultdict
from dataclasses import dataclass

from tierwatch.api.reviews import Review
from tierwatch.trail.format import POLICY_CHANGED
from tierwatch.vocabulary import Tier
from tierwatch_alerts.drift.cache import MonthCache
from tierwatch_alerts.drift.comparison import compare
from tierwatch_alerts.drift.counts import Counts, closing_policy, total
from tierwatch_alerts.drift.facts import MonthFacts
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.drift.novelty import months_needed
from tierwatch_alerts.engine.engine import Engine
from tierwatch_alerts.review import approvals, changes, data_quality, incidents, tools
from tierwatch_alerts.review.data import ReviewData
from tierwatch_alerts.review.decisions import DecisionStore
from tierwatch_alerts.review.statements import digest_of
from tierwatch_collector.common.clock import now
from tierwatch_collector.interface import (
    ApprovalStore,
    CallFeed,
    ChainWatch,
    Database,
    Ledger,
    PolicySource,
    Retention,
    recorded_policies,
)


@dataclass
class ReviewBuilder:
    engine: Engine
    database: Database
    calls: CallFeed
    policies: PolicySource
    ledger: Ledger
    approvals: ApprovalStore
    retention: Retention
    chain: ChainWatch
    decisions: DecisionStore

    def __post_init__(self) -> None:
        self._start_cache()

    def _start_cache(self) -> None:
        self._cached_since_expiry = self.retention.done
        self._facts = MonthCache(self.database, MonthFacts)

    def build(self, month: Month) -> Review:
        in_force = self.policies.current
        self.engine.evaluate_now()
        if self._cached_since_expiry != self.retention.done:
            self._start_cache()
        facts = self._facts.of(months_needed(month), self.calls.revision)
        requests = defaultdict(list)
        for approval in reversed(list(self.approvals.newest_first())):
            requests[Month.of(approval.requested_at, month.zone)].append(approval)
        counts = [each.counts for each in facts]
        data = ReviewData(self.database, in_force.policy, month, now(), counts, dict(requests))

        complete = month.end <= data.now
        policies = recorded_policies(self.ledger, self.policies)
        comparison = compare(month, facts, policies, final=complete)
        decisions = self.decisions.all()
        earlier = [
            each
            for each in decisions
            if each.month == str(month - 1)
            or (each.month < str(month) and each.status in ("open", "overdue"))
        ]
        review = Review(
            month=str(month),
            timezone=month.zone,
            since=month.start,
            until=month.end,
            complete=complete,
            calls=total(data.cells),
            by_tier=_by_tier(data.cells),
            earlier_by_tier={str(m): _by_tier(data.counts(m)) for m in data.earlier_months},
            filter=month.filter(),
            policy_version=closing_policy(data.cells) or in_force.version,
            drift=comparison.drift,
            usage=comparison.usage,
            shifts=comparison.shifts,
            sections=[
                data_quality.section(data, facts, self.chain.fault()),
                changes.earlier_decisions(earlier),
                approvals.t4_approvals(data),
                approvals.t3_rejections(data),
                tools.failed_reads(data),
                tools.mcp_tools(data, comparison.drift),
                incidents.incidents(data),
                changes.drift(comparison, month),
                incidents.violations(data),
                incidents.overuse(data),
                tools.catalog(data, self.ledger.entries(POLICY_CHANGED), decisions),
                approvals.fatigue(data),
            ],
            decisions=[each for each in decisions if each.month == str(month)],
            earlier_decisions=earlier,
        )
        review.digest = digest_of(review)
        return review


def _by_tier(counts: Counts) -> dict[Tier, int]:
    return {tier: total(cell for cell in counts if cell.risk_tier == tier) for tier in Tier}
