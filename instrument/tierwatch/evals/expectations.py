"""The tiers that a team expects of its policy, kept in a file beside it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from tierwatch.classifier import Classification, Classifier
from tierwatch.decision.checks.limits import approval_mode, limit_refusals
from tierwatch.digests import canonical_json
from tierwatch.policy.document import PolicyError, read_document
from tierwatch.policy.fields import AnyCase, PolicySection, TierName
from tierwatch.policy.model import Policy
from tierwatch.policy.profiles import policy_for
from tierwatch.policy.validation import type_arguments, validate
from tierwatch.vocabulary import ApprovalMode, Decision


class Expectation(PolicySection):
    name: str = ""
    command: str | None = None
    tool: str | None = None
    server: str | None = None
    arguments: dict[str, Any] | None = None
    agent: str = ""
    environment: str = ""

    tier: TierName | None = None
    target: str | None = None
    decision: Annotated[Decision, AnyCase] | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.command is None) == (self.tool is None):
            raise ValueError("a test needs either `command` or `tool`")
        if self.command is not None and (self.arguments, self.server) != (None, None):
            raise ValueError("`arguments` and `server` go with `tool`, not with `command`")
        if (self.tier, self.target, self.decision) == (None, None, None):
            raise ValueError("a test needs `tier`, `target` or `decision`")
        return self

    @property
    def label(self) -> str:
        arguments = canonical_json(self.arguments) if self.arguments else ""
        return self.name or self.command or f"{self.tool} {arguments}".strip()


class _File(PolicySection):
    tests: tuple[Expectation, ...] = Field(min_length=1)


class Result(NamedTuple):
    line: int
    label: str
    reason: str
    failures: list[str]


def tests_beside(policy_file: Path) -> Path:
    return policy_file.with_name(f"{policy_file.stem}.tests.yaml")


def check_expectations(path: Path, policy: Policy) -> Iterator[Result]:
    document = read_document(path)
    type_arguments(document, "tests", "arguments")
    file = validate(document, _File)
    if file is None or document.problems:
        raise PolicyError(document.problems)
    for index, test in enumerate(file.tests):
        arguments = test.arguments if test.command is None else {"command": test.command}
        own = policy_for(policy, test.agent, test.environment)
        call = Classifier(own).classify(
            test.tool or "bash", arguments, server=test.server, environment=test.environment
        )
        decision, why = decide_alone(call, own, test.agent, test.environment)
        found = {"tier": call.risk_tier, "target": call.target, "decision": decision}
        failures = [
            f"expected {key} {expected}, got {value}"
            for key, value in found.items()
            if (expected := getattr(test, key)) not in (None, value)
        ]
        yield Result(document.places["tests", index][1], test.label, why or call.reason, failures)


def decide_alone(
    call: Classification, policy: Policy, agent: str, environment: str
) -> tuple[Decision, str]:
    """What enforcing would say, leaving aside sequences and budgets, and why if it denies."""
    refusals = limit_refusals(call, policy, agent=agent, environment=environment, workspace="")
    if refusals:
        return Decision.DENY, refusals[0].reason
    is_auto = approval_mode(call, policy) is ApprovalMode.AUTO
    return Decision.ALLOW if is_auto else Decision.NEEDS_APPROVAL, ""
