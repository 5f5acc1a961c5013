"""Puts a month's review together from what is stored now."""

from collections import defaultdict

from tierwatch.api.reviews import Review
from tierwatch.vocabulary import Tier
from tierwatch_alerts.drift.cache import MonthCache
from tierwatch_alerts.drift.comparison import compare
from tierwatch_alerts.drift.facts import MonthFacts
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.drift.novelty import months_needed
from tierwatch_alerts.drift.tally import Tally, closing_policy, total
from tierwatch_alerts.engine.engine import Engine
from tierwatch_alerts.review import approvals, changes, faults, tools
from tierwatch_alerts.review.decisions import DecisionStore
from tierwatch_alerts.review.sheet import Sheet
from tierwatch_alerts.review.statements import digest_of
from tierwatch_alerts.review.trust import trust
from tierwatch_collector.common.clock import now
from tierwatch_collector.control import Control
from tierwatch_collector.ingest.policy_source import PolicyRecord
from tierwatch_collector.policy.backtest.rereading import recorded_policies


class ReviewBuilder:
    def __init__(self, control: Control, engine: Engine, decisions: DecisionStore) -> None:
        self._control = control
        self._engine = engine
        self._decisions = decisions
        self._start_cache()

    def _start_cache(self) -> None:
        self._cached_since_expiry = self._control.retention.done
        self._facts = MonthCache(self._control.database, MonthFacts)

    def build(self, month: Month) -> Review:
        control, in_force = self._control, self._control.policies.current
        self._engine.catch_up()
        if self._cached_since_expiry != control.retention.done:
            self._start_cache()
        facts = self._facts.of(months_needed(month), control.call_builder.revision)
        tallies = [each.tally for each in facts]
        requests = defaultdict(list)
        for approval in reversed(list(control.approvals.newest_first())):
            requests[Month.of(approval.requested_at, month.zone)].append(approval)
        sheet = Sheet(control.database, in_force.policy, month, now(), tallies, dict(requests))

        complete = month.end <= sheet.now
        policies = recorded_policies(control.ledger, control.policies)
        comparison = compare(month, facts, policies, final=complete)
        decisions = self._decisions.all()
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
            calls=total(tallies[0]),
            by_tier=_by_tier(tallies[0]),
            earlier_by_tier={str(m): _by_tier(sheet.tally(m)) for m in sheet.earlier_months},
            filter=month.filter(),
            policy_version=closing_policy(tallies[0]) or in_force.version,
            drift=comparison.drift,
            usage=comparison.usage,
            shifts=comparison.shifts,
            sections=[
                trust(sheet, facts, control.chain.fault()),
                changes.earlier_decisions(earlier),
                approvals.t4_approvals(sheet),
                approvals.t3_rejections(sheet),
                tools.failed_reads(sheet),
                tools.mcp_tools(sheet, comparison.drift),
                faults.incidents(sheet),
                changes.drift(comparison, month),
                faults.violations(sheet),
                faults.overuse(sheet),
                tools.catalog(sheet, control.ledger.entries(PolicyRecord.KIND), decisions),
                approvals.fatigue(sheet),
            ],
            decisions=[each for each in decisions if each.month == str(month)],
            earlier_decisions=earlier,
        )
        review.digest = digest_of(review)
        return review


def _by_tier(tally: Tally) -> dict[Tier, int]:
    return {tier: total(cell for cell in tally if cell.risk_tier == tier) for tier in Tier}
