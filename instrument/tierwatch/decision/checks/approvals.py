"""Whether an approval in the ledger covers a call.

Example: a person approves one `npm publish` in run 7. The first such call in that run is VERIFIED,
and a second one is REUSED. A call with other arguments that cites the approval is MISMATCHED.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, NamedTuple

from tierwatch.decision.checks.call import CallFacts
from tierwatch.decision.checks.limits import accepts_attested
from tierwatch.decision.checks.places import READ_SCRIPTS, SCRIPT_DIGEST, placed
from tierwatch.policy.profiles import policy_for
from tierwatch.pseudonyms import same_name, same_person
from tierwatch.vocabulary import ApprovalMode, Verdict

if TYPE_CHECKING:
    from tierwatch.api.approvals import Approval
    from tierwatch.policy.model import Policy


class Judgement(NamedTuple):
    verdict: Verdict
    # Whether the call may run. For an attested call, that depends on the policy.
    approved: bool
    approval_id: str = ""
    reason: str = ""


NOT_REQUIRED = Judgement(Verdict.NOT_REQUIRED, True)
NOT_ASKED = Judgement(Verdict.MISSING, False, reason="no approval was given for this call")


def judge_approval(
    call: CallFacts,
    policy: Policy,
    *,
    cited: Approval | None,
    of_run: Iterable[Approval],
    used: Container[str],
) -> Judgement:
    """A call that cites an approval is judged by that one. Otherwise its run's approvals count."""
    if call.approval_mode == ApprovalMode.AUTO:
        return NOT_REQUIRED._replace(approval_id=call.approval_id)
    if cited is not None:
        return _judge_by(cited, call, policy, used)
    if call.approval_id:
        return Judgement(
            Verdict.UNKNOWN, False, call.approval_id, "the ledger has no such approval"
        )

    found = [_judge_by(each, call, policy, used) for each in _candidates(of_run, call)]
    if verified := next((judgement for judgement in found if judgement.approved), None):
        return verified
    latest = found[-1] if found else NOT_ASKED
    overruled = latest.verdict is Verdict.REJECTED or call.approval_mode == ApprovalMode.FORBIDDEN
    if call.attested and not overruled:
        enough = accepts_attested(call.risk_tier, policy_for(policy, call.agent, call.environment))
        return Judgement(
            Verdict.ATTESTED, enough, reason="only the framework's prompt was answered"
        )
    return latest


def _candidates(approvals: Iterable[Approval], call: CallFacts) -> list[Approval]:
    """The approvals that apply to this call, oldest first.

    A rejection overrides approvals of similar calls, but only for the exact call that was rejected.
    """
    candidates: list[Approval] = []
    is_rejected = False
    for approval in approvals:
        is_exact = call.arguments_digest in ("", *approval.arguments_digests)
        if _mismatch(approval, call) or not (is_exact or approval.state != "rejected"):
            continue
        if approval.state == "rejected" and (approval.decided_at or call.began_at) < call.began_at:
            candidates, is_rejected = [each for each in candidates if each.single_use], True
        if is_exact or not is_rejected:
            candidates.append(approval)
    return candidates


def _judge_by(
    approval: Approval, call: CallFacts, policy: Policy, used: Container[str]
) -> Judgement:
    def failed(verdict: Verdict, reason: str) -> Judgement:
        return Judgement(verdict, False, approval.approval_id, reason)

    if mismatch := _mismatch(approval, call):
        return failed(Verdict.MISMATCHED, mismatch)
    if approval.decided_at is None or approval.decided_at > call.began_at:
        return failed(Verdict.MISSING, "the request had not been answered when the call was made")
    if approval.state == "rejected":
        return failed(Verdict.REJECTED, f"{approval.decided_by} rejected it: {approval.note}")
    if approves_self(approval, call.user, policy):
        return failed(Verdict.SELF_APPROVED, f"{approval.decided_by} approved their own request")
    if approval.single_use and approval.approval_id in used:
        return failed(Verdict.REUSED, "an earlier call used up the approval")
    if call.began_at >= approval.expires_at:
        return failed(Verdict.EXPIRED, "the approval had expired")
    return Judgement(Verdict.VERIFIED, True, approval.approval_id)


def approves_self(approval: Approval, user: str, policy: Policy) -> bool:
    interested = [approval.requested_by, approval.agent]
    if not policy_for(policy, approval.agent, approval.environment).tool_policy.user_may_approve:
        interested += [approval.user, user]
        # A token named `kim` may be kim@example.com's. Two different addresses are two people.
        if approval.user_alias and same_person(approval.decided_by, approval.user_alias):
            return True
    approver = [approval.decided_by, *approval.approver_aliases]
    return any(same_person(alias, name) for alias in approver for name in interested)


def _mismatch(approval: Approval, call: CallFacts) -> str:
    """Say how the call differs from the approval. Fields that were not captured are skipped."""
    if call.approval_mode == ApprovalMode.FORBIDDEN:
        return "a forbidden call cannot be approved"
    # The caller reads the reason, and must learn nothing of another team's or person's approval.
    # So the agent and the user are compared first, and their names are left out.
    for name, granted, actual in (
        ("agent", approval.agent, call.agent),
        ("user", approval.user, call.user),
        ("run", approval.agent_run_id, call.agent_run_id),
        ("tool", approval.requested_tool, call.tool_name),
        ("environment", approval.environment, call.environment),
        ("repository", approval.repository, call.repository),
    ):
        if granted and actual and not same_name(granted, actual):
            if name in ("agent", "user"):
                return f"the approval is for another {name}"
            return f"the approval is for {name} {granted}, not {actual}"
        # The gate is told all that its caller knows, so there an empty field is a real value.
        if call.at_gate and approval.filed_by_gate and bool(granted) != bool(actual):
            return f"the approval is for another {name}"
    other_arguments = approval.single_use and call.arguments_digest not in (
        "",
        *approval.arguments_digests,
    )
    # Where both the arguments and the target differ, the target tells the reader more.
    other_target = call.target != placed(approval.target, call.repository)
    if not _same_target(approval, call) or (other_arguments and other_target):
        granted, actual = approval.target, call.target
        if granted == actual:
            granted, actual = approval.computed_target or granted, call.computed_target
        return f"the approval is for target {granted}, not {actual or 'none'}"
    if not _same_scripts(approval, call):
        return "a script that the call runs is not as it was when the approval was asked for"
    if not _same_effects(approval, call):
        return f"the approval covers {approval.scope}, and this call on {call.target} differs"
    if call.risk_tier > approval.risk_tier or (
        call.approval_mode == ApprovalMode.PER_CALL and not approval.single_use
    ):
        return f"a {approval.risk_tier} approval does not cover this {call.risk_tier} call"
    if other_arguments:
        return "the arguments differ from those that were approved"
    definitions = {approval.definition_digest, call.definition_digest} - {""}
    return "the tool's definition changed after the request" if len(definitions) > 1 else ""


def _same_scripts(approval: Approval, call: CallFacts) -> bool:
    """The same arguments do something else once a script that they run has been edited."""
    if call.arguments_digest not in approval.arguments_digests:
        return True
    approved, read = (
        {each for each in digests if each.startswith(SCRIPT_DIGEST)}
        for digests in (approval.effect_digests, call.effect_digests.split())
    )
    # Nothing is read for a request that is filed ahead, nor for a span of a third party.
    return approved == read or not approval.filed_by_gate or not (read or call.at_gate)


def _same_effects(approval: Approval, call: CallFacts) -> bool:
    if call.arguments_digest in approval.arguments_digests or not approval.effect_digests:
        return True
    effects = set(call.effect_digests.split()) - {READ_SCRIPTS}
    return approval.single_use or effects <= set(approval.effect_digests)


def _same_target(approval: Approval, call: CallFacts) -> bool:
    if approval.effect_digests and call.effect_digests:
        # The effects hold the computed targets, so only the callers' own names are left to compare.
        return len({approval.target_digest, call.target_digest} - {""}) <= 1
    granted, granted_computed = (
        placed(target, call.repository) for target in (approval.target, approval.computed_target)
    )
    if call.target == granted and not (call.arguments_digest and granted_computed):
        return True
    is_named = call.target != call.computed_target
    if call.arguments_digest in approval.arguments_digests:
        # Equal arguments have the same target, unless both callers named different targets.
        both_named = is_named and granted != granted_computed
        return not both_named or granted in (call.target, call.computed_target)
    if not call.arguments_digest:
        return False
    if not granted_computed:
        return granted == call.computed_target
    # The computed targets must be equal, whatever name the caller gave its target.
    same_place = call.computed_target == granted_computed
    return same_place and (not is_named or granted in (call.target, call.computed_target))
