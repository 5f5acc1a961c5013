"""The checks that need only the call itself, and no earlier calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from tierwatch.classifier.result import ANY_HOST, Classification
from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.decision.checks.zones import zone_refusals
from tierwatch.vocabulary import ApprovalMode, Operation, Tier

if TYPE_CHECKING:
    from tierwatch.policy.model import Agent, Limits, Policy


def _changes_remote(call: Classification) -> bool:
    return call.axes.direction == "write" and call.axes.target in ("shared", "production")


_BREAKS_CONSTRAINT: dict[str, Callable[[Classification], bool]] = {
    "local_only": _changes_remote,
    "no_network_write": lambda call: Operation.NET_POST in call.operations,
    "branch_or_sandbox_only": lambda call: (
        call.axes.direction == "write" and call.axes.target == "production"
    ),
    "no_external_send": lambda call: (
        Operation.NET_POST in call.operations and call.axes.externality == "external"
    ),
}


def approval_mode(call: Classification, policy: Policy) -> ApprovalMode:
    by_tier = policy.tool_policy.tiers[call.risk_tier].approval
    mode = by_tier if by_tier is ApprovalMode.FORBIDDEN else call.approval or by_tier
    # A guess may make approval stricter, but it never lets a call run without one.
    if call.basis.unclassified and mode is ApprovalMode.AUTO:
        return ApprovalMode.PER_RUN if policy.tool_policy.default == "ask" else mode
    return mode


def accepts_attested(tier: Tier, policy: Policy) -> bool:
    """Whether a yes at the host's or framework's own prompt is enough at this tier."""
    return tier < Tier.T4 or policy.tool_policy.accept_attested


def agent_policy(agent: str, policy: Policy) -> Agent | None:
    if agent in policy.agents:
        return policy.agents[agent]
    return next((entry for name, entry in policy.agents.items() if fnmatchcase(agent, name)), None)


def limit_refusals(
    call: Classification, policy: Policy, *, agent: str, environment: str, workspace: str
) -> list[Refusal]:
    """Every limit that the call breaks, in the order in which the gate checks."""
    refusals = [
        *call_refusals(call, policy, workspace),
        *agent_refusals(call, policy, agent, environment),
    ]
    return sorted(refusals, key=lambda refusal: list(Code).index(refusal.code))


def call_refusals(call: Classification, policy: Policy, workspace: str) -> Iterator[Refusal]:
    """The limits that hold for every agent."""
    if approval_mode(call, policy) is ApprovalMode.FORBIDDEN:
        yield Refusal(
            Code.FORBIDDEN,
            f"This call is {call.risk_tier} and forbidden ({call.reason}). Nobody can approve it.",
        )
    elif call.basis.unclassified and policy.tool_policy.default == "deny":
        yield Refusal(
            Code.UNCLASSIFIED,
            f"This call has no agreed tier ({call.reason}). Use a known tool or command, "
            "or ask the policy's owner to give it a tier.",
        )
    if policy.zones is not None:
        yield from zone_refusals(call, policy.zones, workspace)
    for name in policy.tool_policy.tiers[call.risk_tier].constraints:
        if _BREAKS_CONSTRAINT[name](call):
            yield Refusal(Code.CONSTRAINT, f"A {call.risk_tier} call must keep to {name}.")


def agent_refusals(
    call: Classification, policy: Policy, agent: str, environment: str
) -> Iterator[Refusal]:
    """Check one agent's limits. They are separate, as only a parent span may name the agent."""
    if (entry := agent_policy(agent, policy)) is None:
        return
    local = entry.environments.get(environment)

    def source(key: str) -> tuple[Limits, Code, str]:
        if local is not None and getattr(local, key) is not None:
            return local, Code.ENVIRONMENT, f"{agent} in {environment}"
        return entry, Code.CALLER, agent

    limits, code, who = source("max_tier")
    if limits.max_tier is not None and call.risk_tier > limits.max_tier:
        yield Refusal(code, f"{who} may go up to {limits.max_tier}; this call is {call.risk_tier}.")

    limits, code, who = source("operations")
    if limits.operations is not None:
        allowed = ", ".join(limits.operations) or "nothing"
        if extra := [name for name in call.operations if name not in limits.operations]:
            yield Refusal(code, f"{who} may not do {', '.join(extra)}. It may do {allowed}.")
        elif ANY_HOST in call.hosts and set(Operation) - {Operation.CALC, *limits.operations}:
            yield Refusal(code, f"What this call does is not known, and {who} may do {allowed}.")

    limits, _, who = source("network")
    if limits.network is not None:
        uses_network = {Operation.NET_GET, Operation.NET_POST}.intersection(call.operations)
        named = [host for host in call.hosts if host != ANY_HOST]
        disallowed = [host for host in named if not limits.network.match(host)]
        unnamed = ANY_HOST in call.hosts or (uses_network and not named)
        if disallowed or (unnamed and "*" not in limits.network):
            where = ", ".join(disallowed) or "a host that the call does not name"
            allowed = ", ".join(limits.network) or "no host"
            yield Refusal(Code.NETWORK, f"{who} may not reach {where}. It may reach {allowed}.")
