"""Turns a request for approval into the record that an approver reads and a call must match."""

import json
import secrets
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from tierwatch.api.approvals import Approval, ApprovalRequest, Justification
from tierwatch.classifier import canonical_tool_name
from tierwatch.classifier.catalog import catalog_entries
from tierwatch.classifier.names import split_tool_name
from tierwatch.decision.checks.claims import weigh_claim
from tierwatch.decision.checks.limits import approval_mode
from tierwatch.decision.checks.places import (
    covered_effects,
    depends_on_repository,
    effect_digests,
    named_target,
    placed,
)
from tierwatch.decision.checks.scripts import decode_scripts, without_script_secrets
from tierwatch.digests import arguments_digest, digest
from tierwatch.durations import parse_duration
from tierwatch.policy.model import Policy
from tierwatch.policy.profiles import policy_for
from tierwatch.policy.teams import owners
from tierwatch.pseudonyms import pseudonym
from tierwatch.vocabulary import ApprovalMode
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Invalid
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy
from tierwatch_collector.ingest.redaction import MAX_KEPT_BODY

THIS_CALL_ONLY = "this_call_only"
# How long an approval lasts when its expiry names no time.
DEFAULT_LIFETIME = timedelta(hours=24)


class HeldCallRequest(ApprovalRequest):
    """A request that the gate files. It has the whole call, so an empty field is truly empty."""

    annotations: dict[str, Any] | None = None
    scripts: str = ""


def draft(
    request: ApprovalRequest,
    requested_by: str,
    compiled: CompiledPolicy,
    known_definition: Callable[[str, str, Policy], str],
) -> Approval:
    """`known_definition(agent, tool, policy)` gives the digest that the agent last saw."""
    own = compiled.call_classifier.for_caller(request.agent, request.environment)
    policy, redaction, arguments = own.policy, compiled.redaction, request.arguments
    tool = canonical_tool_name(request.requested_tool)
    shown = redaction.redactor.arguments(arguments, MAX_KEPT_BODY, tool)
    quote = redaction.quoting(arguments, shown, tool)
    without_secrets = redaction.redactor.without_secrets_of(arguments, tool)
    justification: dict[str, Any] = {
        name: without_secrets(text) for name, text in redacted(request, compiled).items()
    }
    scripts = decode_scripts(request.scripts) if isinstance(request, HeldCallRequest) else {}
    found = own.classifier.classify(
        request.requested_tool,
        arguments,
        annotations=request.annotations if isinstance(request, HeldCallRequest) else None,
        environment=request.environment,
        workspace=request.workspace,
        scripts=scripts,
    )
    found = without_script_secrets(found, scripts, redaction.redactor)
    call = weigh_claim(found, request.risk_tier)
    mode = approval_mode(call, policy)
    if mode is ApprovalMode.FORBIDDEN:
        raise Invalid(
            f"a {call.risk_tier} call is forbidden, and cannot be approved: {quote(call.reason)}"
        )

    repository = request.repository if arguments is None or depends_on_repository(call) else ""
    computed = placed(call.target, repository)
    named = named_target(placed(request.target or "", repository), computed, arguments)
    # A request with no arguments shows no effects, so it covers any effect on its target.
    effects = () if arguments is None else covered_effects(call)
    requested_at, user = now(), request.user or ""
    approval = Approval(
        **justification,
        approval_id=f"apr_{secrets.token_hex(10)}",
        agent=redaction.label(request.agent),
        agent_run_id=redaction.identity(request.agent_run_id),
        user=redaction.identity(user),
        user_alias=pseudonym(user.partition("@")[0]) if "@" in user else "",
        environment=redaction.label(request.environment),
        repository=redaction.identity(repository),
        requested_tool=redaction.built_in.name(tool),
        arguments=json.loads(shown),
        arguments_digests=_digests(tool, arguments),
        definition_digest=redaction.label(request.definition_digest),
        target=quote(named or computed),
        computed_target="" if arguments is None else quote(computed),
        target_digest=digest(named) if named else "",
        effects=[quote(f"{does} on {placed(target, repository)}") for does, target in effects],
        effect_digests=effect_digests(call).split() if effects else [],
        risk_tier=call.risk_tier,
        tier_reason=quote(call.reason),
        single_use=mode is ApprovalMode.PER_CALL or request.expiry == THIS_CALL_ONLY,
        missing=[],
        requested_by=requested_by,
        filed_by_gate=isinstance(request, HeldCallRequest),
        requested_at=requested_at,
        expires_at=expiry_time(request.expiry, requested_at),
    )
    if not approval.definition_digest:
        approval.definition_digest = known_definition(
            approval.agent, approval.requested_tool, policy
        )
    approval = approval.model_copy(update=_prefilled(approval, compiled))
    approval.missing = missing_fields(approval, policy)
    return approval


def _prefilled(approval: Approval, compiled: CompiledPolicy) -> dict[str, Any]:
    """What the policy says for the fields that the request left empty."""
    policy = policy_for(compiled.policy, approval.agent, approval.environment)
    prefill = policy.tool_policy.prefill
    server, _ = split_tool_name(approval.requested_tool)
    teams = owners(policy.teams, approval.agent)
    business_owners = [
        approval.business_owner,
        *(entry.owner for entry in catalog_entries(policy, server)),
        *(team.business_owner for team in teams.values()),
        prefill.business_owner,
        *teams,
    ]
    answers = {name: getattr(prefill, name, "") for name in missing_fields(approval, policy)}
    answers["business_owner"] = next(filter(None, business_owners), "")
    return redacted(Justification(**answers), compiled)


def redacted(justification: Justification, compiled: CompiledPolicy) -> dict[str, Any]:
    """The fields of the justification that were filled in, with secrets removed."""
    stated = justification.model_dump(include=set(Justification.model_fields))
    texts = {
        name: value if isinstance(value, str) else "\n".join(value)
        for name, value in stated.items()
    }
    return {
        name: compiled.redaction.text(text, MAX_KEPT_BODY) for name, text in texts.items() if text
    }


def missing_fields(approval: Approval, policy: Policy) -> list[str]:
    own = policy_for(policy, approval.agent, approval.environment)
    required = own.tool_policy.tiers[approval.risk_tier].require
    # `target` is never missing: a tool that has no target is approved for the empty one.
    return [name for name in required if name != "target" and not getattr(approval, name)]


def expiry_time(expiry: str, requested_at: datetime) -> datetime:
    if expiry in ("", THIS_CALL_ONLY):
        return requested_at + DEFAULT_LIFETIME
    try:
        return requested_at + parse_duration(expiry)
    except ValueError:
        pass
    try:
        time = datetime.fromisoformat(expiry)
    except ValueError:
        raise Invalid(
            f"expiry {expiry[:50]!r} is not a time, a duration such as 10m, or {THIS_CALL_ONLY}"
        ) from None
    if time.tzinfo is None:
        raise Invalid(f"expiry {expiry!r} needs its offset from UTC, such as Z or +09:00")
    if not requested_at < time < requested_at + timedelta(days=3650):
        raise Invalid(f"expiry {expiry!r} must be in the future, and within 10 years")
    return time


def _digests(tool: str, arguments: Any) -> list[str]:
    """Every digest of the arguments that a span of this same call may have."""
    arguments = {} if arguments is None else arguments
    lone = list(arguments.values()) if isinstance(arguments, dict) and len(arguments) == 1 else []
    # Some instrumenters report a lone text argument without its name.
    bare = [digest(value) for value in lone if isinstance(value, str)]
    # A spool of release 0.1.0 holds digests of the arguments exactly as they were spelled.
    return list(dict.fromkeys([arguments_digest(tool, arguments), digest(arguments), *bare]))
