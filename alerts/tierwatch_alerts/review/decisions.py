"""The decisions of all reviews. They are stored only in the ledger."""

import glob
import secrets
import threading
from typing import Any
from zoneinfo import ZoneInfo

from tierwatch.api.reviews import Closing, DecisionRequest, ReviewDecision
from tierwatch.classifier import canonical_tool_name
from tierwatch.policy.model import Policy, TierRule
from tierwatch.vocabulary import Tier
from tierwatch_alerts.drift.months import Month
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Conflict, Invalid, NotFound
from tierwatch_collector.interface import Entry, Ledger, PolicySource, stated_for

DECIDED, CLOSED = "review.decided", "review.decision_closed"


class DecisionStore:
    def __init__(self, ledger: Ledger, policies: PolicySource) -> None:
        self._ledger = ledger
        self._policies = policies
        self._lock = threading.Lock()

    def all(self) -> list[ReviewDecision]:
        """Oldest first."""
        bodies: dict[str, dict[str, object]] = {}
        for entry in self._ledger.entries(DECIDED, CLOSED):
            bodies.setdefault(entry.subject, {}).update(entry.body)
        policy = self._policies.current.policy
        decisions = [ReviewDecision.model_validate(body) for body in bodies.values()]
        today = now().astimezone(ZoneInfo(policy.timezone)).date()
        for place, decision in enumerate(decisions):
            if decision.status != "open":
                continue
            later = (d for d in decisions[place + 1 :] if d.new_tier and d.status != "withdrawn")
            if decision.action == "keep" or is_in_force(decision, policy):
                decision.status = "carried_out"
            elif decision.new_tier and any(each.subject == decision.subject for each in later):
                decision.status = "superseded"
            elif decision.due < today:
                decision.status = "overdue"
        return decisions

    def record(self, month: Month, request: DecisionRequest, actor: str) -> ReviewDecision:
        compiled = self._policies.current
        if request.new_tier and not request.command and "*" in request.tool_name:
            raise Invalid("a tier decision names one tool, and not a pattern")
        stated = stated_tier(request, compiled.policy)
        tier, action = request.tier, request.action
        if tier and stated and not (tier > stated if action == "raise" else tier < stated):
            raise Invalid(f"the policy has it at {stated}, so {tier} would not {action} it")
        texts: dict[str, Any] = {
            n: compiled.redaction.text(getattr(request, n)) for n in ("command", "owner", "reason")
        }
        texts["tool_name"] = compiled.redaction.text(canonical_tool_name(request.tool_name))
        decision = ReviewDecision(
            **request.model_dump() | texts,
            id=f"dec_{secrets.token_hex(10)}",
            month=str(month),
            decided_by=actor,
            decided_at=now(),
        )
        self._ledger.append(Entry(DECIDED, decision.id, actor, decision.model_dump(mode="json")))
        return self._get(decision.id)

    def close(self, decision_id: str, closing: Closing, actor: str) -> ReviewDecision:
        with self._lock:
            decision = self._get(decision_id)
            if decision.closed_by:
                raise Conflict(f"{decision.closed_by} has already closed this decision")
            if closing.status == "carried_out" and decision.new_tier:
                raise Conflict("a tier decision is carried out by changing the policy")
            note = self._policies.current.redaction.text(closing.note)
            body = {"status": closing.status, "closed_by": actor, "note": note}
            self._ledger.append(Entry(CLOSED, decision_id, actor, body))
        return self._get(decision_id)

    def _get(self, decision_id: str) -> ReviewDecision:
        if found := next((each for each in self.all() if each.id == decision_id), None):
            return found
        raise NotFound("there is no decision with that id")


def pattern_of(decision: DecisionRequest) -> str:
    """The pattern by which a policy rule names the decision's tool or command."""
    return decision.command or glob.escape(decision.tool_name)


def own_rules(decision: DecisionRequest, policy: Policy) -> list[TierRule]:
    """The policy rules that name exactly the decision's tool or command."""
    key, other = ("command", "tool") if decision.command else ("tool", "command")
    named = (pattern_of(decision),)
    return [r for r in policy.rules if getattr(r, key) == named and getattr(r, other) is None]


def stated_tier(decision: DecisionRequest, policy: Policy) -> Tier | None:
    if decision.command:
        general = (r for r in own_rules(decision, policy) if not (r.when or r.environment))
        return next((rule.tier for rule in general), None)
    stated = stated_for(canonical_tool_name(decision.tool_name), policy)
    return stated.tier if stated else None


def is_in_force(decision: DecisionRequest, policy: Policy) -> bool:
    wanted, stated = decision.new_tier, stated_tier(decision, policy)
    if wanted is None or stated is None:
        return False
    if decision.action == "lower":
        return stated <= wanted
    return min([stated, *(rule.tier for rule in own_rules(decision, policy))]) >= wanted
