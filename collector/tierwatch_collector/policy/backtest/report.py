"""What a proposed policy would have changed."""

from typing import Any

from tierwatch.api.backtest import Backtest, Change
from tierwatch.classifier import Classification
from tierwatch.conventions.arguments import parse_json
from tierwatch.decision.checks.limits import accepts_attested, agent_refusals
from tierwatch.plain_text import arguments_text
from tierwatch.policy.model import Policy, policy_version
from tierwatch.policy.profiles import policy_for
from tierwatch.vocabulary import ApprovalMode, Basis, Decision, Operation, Tier, Verdict
from tierwatch_collector.audit.ledger import Ledger
from tierwatch_collector.ingest.classification import ClassifiedCall
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.policy.backtest.history import History, compare
from tierwatch_collector.policy.backtest.reclassify import Reclassifier, recorded_policies
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import ActivityFilter

MOST_DISTINCT_CALLS = 50_000
_MOST_CHANGES = 200


def backtest(
    database: Database,
    ledger: Ledger,
    policies: PolicySource,
    policy: Policy,
    scope: ActivityFilter,
) -> Backtest:
    in_force, (condition, parameters) = policies.current, scope.sql()
    reclassifier = Reclassifier(
        database, recorded_policies(ledger, policies), policy, tiers_only=False
    )
    reclassified = reclassifier.reclassify(condition, parameters, MOST_DISTINCT_CALLS)

    changes: dict[tuple[str, ...], Change] = {}
    period = scope.model_dump(mode="json", exclude_none=True)
    for stored, classified in reclassified.judged:
        was, (now, reason) = _stored_decision(stored), _decision(stored, classified, policy)
        if (stored["risk_tier"], was) == (classified.risk_tier, now):
            continue
        which = {name: stored[name] for name in ("agent", "tool_name", "risk_tier")}
        if (key := (*which.values(), classified.risk_tier, was, now)) not in changes:
            changes[key] = Change(
                agent=stored["agent"],
                tool_name=stored["tool_name"],
                tier_before=stored["risk_tier"],
                tier_after=Tier(classified.risk_tier),
                decision_before=was,
                decision_after=now,
                calls=0,
                example=arguments_text(parse_json(stored["arguments"] or "null"))[:200],
                reason=reason,
                filter=period | which,
            )
        changes[key].calls += stored["calls"]

    history = History(database, condition, parameters)
    return Backtest(
        policy_version=policy_version(policy),
        calls=reclassified.calls,
        changed=sum(change.calls for change in changes.values()),
        not_judged=reclassified.not_judged,
        changes=sorted(changes.values(), key=lambda change: -change.calls)[:_MOST_CHANGES],
        sequences=compare(in_force.policy.sequences, policy.sequences, history.out_of_sequence),
        budgets=compare(
            in_force.policy.budgets,
            policy.budgets,
            lambda budget: history.over_budget(budget, policy),
        ),
    )


def _stored_decision(stored: dict[str, Any]) -> Decision:
    if stored["denied"]:
        return Decision.DENY
    return Decision.ALLOW if stored["approved"] else Decision.NEEDS_APPROVAL


def _decision(
    stored: dict[str, Any], classified: ClassifiedCall, policy: Policy
) -> tuple[Decision, str]:
    policy = policy_for(policy, stored["agent"], stored["environment"])
    call = Classification(
        Tier(classified.risk_tier),
        classified.computed_target,
        Basis(classified.basis),
        classified.reason,
        operations=tuple(map(Operation, classified.operations)),
        hosts=classified.hosts,
    )
    refusals = agent_refusals(call, policy, stored["agent"], stored["environment"])
    breach = classified.boundary_breach or next((refusal.reason for refusal in refusals), "")
    if classified.barred or breach:
        return Decision.DENY, breach or classified.reason
    approved = _is_approved(stored, call.risk_tier, ApprovalMode(classified.approval_mode), policy)
    return Decision.ALLOW if approved else Decision.NEEDS_APPROVAL, classified.reason


def _is_approved(stored: dict[str, Any], tier: Tier, mode: ApprovalMode, policy: Policy) -> bool:
    """An approval that was given still counts, unless the call would now need a stronger one."""
    if mode is ApprovalMode.AUTO:
        return True
    if stored["approval_verdict"] == Verdict.VERIFIED:
        return tier <= stored["risk_tier"] and mode in (
            stored["approval_mode"],
            ApprovalMode.PER_RUN,
        )
    attested = stored["attested"] and stored["approval_verdict"] != Verdict.REJECTED
    return bool(attested) and accepts_attested(tier, policy)
