"""The policy file as a pydantic model.

The models hold data and validation only. Code that acts on a policy reads attributes and imports
these names for typing alone, so a short-lived process can use a cached copy without pydantic.
"""

import hashlib
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    NonNegativeFloat,
    Tag,
    field_validator,
    model_validator,
)

from tierwatch.policy.alerting import Alerting, Name
from tierwatch.policy.fields import (
    AnyCase,
    Approval,
    Duration,
    Patterns,
    PolicySection,
    SecretPattern,
    SomePatterns,
    TierName,
    ToolPatterns,
    Window,
    each_name_once,
)
from tierwatch.policy.teams import Team
from tierwatch.vocabulary import ApprovalMode, Mode, Operation, Tier

DEFAULT_MONTHS = 13
# Drift compares last month with the six before it.
FEWEST_MONTHS = 7
MOST_MONTHS = 1200

Constraint = Literal["local_only", "no_network_write", "branch_or_sandbox_only", "no_external_send"]
ApprovalField = Literal[
    "target",
    "reason",
    "payload_summary",
    "business_owner",
    "alternatives_checked",
    "diff_summary",
    "rollback_plan",
    "expiry",
]
Measure = Literal["calls", "concurrent_calls", "tokens", "cost", "sum"]
Scalar = str | bool | int | float


class TierPolicy(PolicySection):
    approval: Approval
    logging: Annotated[Literal["summary", "full"], AnyCase] = "full"
    """How much of a call's arguments is stored."""
    constraints: tuple[Annotated[Constraint, AnyCase], ...] = ()
    require: tuple[Annotated[ApprovalField, AnyCase], ...] = ()
    """What an approval at this tier must state."""


DEFAULT_TIERS = {
    Tier.T0: TierPolicy(approval=ApprovalMode.AUTO, logging="summary"),
    Tier.T1: TierPolicy(approval=ApprovalMode.AUTO, constraints=("local_only", "no_network_write")),
    Tier.T2: TierPolicy(
        approval=ApprovalMode.AUTO, constraints=("branch_or_sandbox_only", "no_external_send")
    ),
    Tier.T3: TierPolicy(approval=ApprovalMode.PER_RUN, require=("diff_summary", "rollback_plan")),
    Tier.T4: TierPolicy(
        approval=ApprovalMode.PER_CALL,
        require=("target", "payload_summary", "business_owner", "expiry"),
    ),
    Tier.T5: TierPolicy(approval=ApprovalMode.FORBIDDEN),
}


def _each_tier_once(tiers: Any) -> Any:
    if isinstance(tiers, dict) and len({str(name).upper() for name in tiers}) < len(tiers):
        raise ValueError("a tier is given twice")
    return tiers


Tiers = Annotated[dict[TierName, TierPolicy], BeforeValidator(_each_tier_once)]
Unclassified = Annotated[Literal["ask", "deny", "allow"], AnyCase]


class Prefill(PolicySection):
    """Standing answers for the fields that a tier's `require` list asks of an approval."""

    business_owner: str = ""
    """A tool's `owner` in the catalog, and a team's `business_owner`, come before this."""
    alternatives_checked: str = ""
    diff_summary: str = ""
    rollback_plan: str = ""


class ToolPolicy(PolicySection):
    default: Unclassified = "ask"
    """For an unclassified call: `ask` a person, `deny` it, or `allow` it by its guessed tier."""
    accept_attested: bool = False
    """Accept a framework's own record of an answered prompt as approval for T4."""
    user_may_approve: bool = False
    """Let the person whom a run serves approve its calls. Otherwise that is self-approval."""
    tiers: Tiers = DEFAULT_TIERS
    prefill: Prefill = Prefill()
    """What a request for approval states, where a required field is left empty."""

    @field_validator("tiers")
    @classmethod
    def _complete(cls, tiers: dict[Tier, TierPolicy]) -> dict[Tier, TierPolicy]:
        return DEFAULT_TIERS | tiers


class CatalogTool(PolicySection):
    tier: TierName
    approval: Approval | None = None


class CatalogEntry(PolicySection):
    server_id: str
    owner: str = ""
    auth_subject: str = ""
    default_scope: str = ""
    review_cycle: Duration | None = None
    tools: dict[str, CatalogTool] = {}


class Comparison(PolicySection):
    """Tests on one argument. All that are given must hold."""

    eq: Scalar | None = None
    ne: Scalar | None = None
    gt: float | None = None
    gte: float | None = None
    lt: float | None = None
    lte: float | None = None

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError("a comparison needs one of eq, ne, gt, gte, lt and lte")
        return self


def _kind_of_condition(value: Any) -> str:
    if isinstance(value, dict | Comparison):
        return "(comparison)"
    return "(value)" if isinstance(value, int | float) else "(patterns)"


Condition = Annotated[
    Annotated[Comparison, Tag("(comparison)")]
    | Annotated[SomePatterns, Tag("(patterns)")]
    | Annotated[bool | int | float, Tag("(value)")],
    Discriminator(_kind_of_condition),
]


class TierRule(PolicySection):
    tool: ToolPatterns | None = None
    command: SomePatterns | None = None
    """Matched against each simple command in a shell call, inside wrappers too."""
    environment: SomePatterns | None = None
    when: dict[str, Condition] = {}
    """Argument names (dotted when nested) or `target`, each with a test."""
    tier: TierName
    approval: Approval | None = None
    target: str | None = None
    """A template such as `container:{id}`, filled from the arguments."""

    @model_validator(mode="after")
    def _selects_calls(self) -> Self:
        if self.tool is None and self.command is None:
            raise ValueError("a rule needs `tool` or `command`")
        return self


class ToolPolicyChanges(PolicySection):
    """The keys of `tool_policy` that a profile replaces."""

    default: Unclassified | None = None
    accept_attested: bool | None = None
    user_may_approve: bool | None = None
    tiers: Tiers = {}
    prefill: Prefill | None = None


class Profile(PolicySection):
    """What differs for some agents or environments."""

    name: str
    agent: SomePatterns | None = None
    environment: SomePatterns | None = None
    mode: Annotated[Mode, AnyCase] | None = None
    tool_policy: ToolPolicyChanges = ToolPolicyChanges()
    rules: tuple[TierRule, ...] = ()
    """These come before the policy's own rules."""

    @model_validator(mode="after")
    def _selects_callers(self) -> Self:
        if self.agent is None and self.environment is None:
            raise ValueError("a profile needs `agent` or `environment`")
        return self


class Limits(PolicySection):
    max_tier: TierName | None = None
    operations: tuple[Annotated[Operation, AnyCase], ...] | None = None
    """Every operation of a call must be listed."""
    network: Patterns | None = None
    """The hosts that may be reached."""


class Agent(Limits):
    environments: dict[str, Limits] = {}
    """Limits that replace the agent's own in one environment."""
    schedule: Duration | None = None
    """The longest that the agent may go without being heard from."""


class Zones(PolicySection):
    permitted_output_paths: tuple[str, ...] = ()
    """The only paths that may be written."""
    oracle_paths: tuple[str, ...] = ()
    """Paths that may be read but never written, even inside a permitted one."""
    readable_paths: tuple[str, ...] | None = None
    """When given, the only other paths that may be read."""


class Sequence(PolicySection):
    name: str
    tool: ToolPatterns
    after: ToolPatterns
    within: Duration | None = None
    carry: dict[str, str] = {}
    """An argument of `tool`, and the `result.…` or `arguments.…` of `after` that it must equal."""

    @field_validator("carry")
    @classmethod
    def _names_a_source(cls, carry: dict[str, str]) -> dict[str, str]:
        for source in carry.values():
            if source != "result" and not source.startswith(("result.", "arguments.")):
                raise ValueError(f"{source!r} must start with `result.` or `arguments.`")
        return carry


class Budget(PolicySection):
    name: str
    measure: Annotated[Measure, AnyCase]
    per: Annotated[Literal["run", "agent", "user"], AnyCase] = "run"
    window: Window | None = None
    """A calendar day or month, or a sliding duration. Without one, all time counts."""
    tool: ToolPatterns | None = None
    min_tier: TierName | None = None
    argument: str | None = None
    """The argument that `measure: sum` adds up."""
    warn: NonNegativeFloat | None = None
    limit: NonNegativeFloat | None = None
    lease: Duration | None = None
    """How long a call that never reports its end counts as concurrent. By default 5m."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.warn is None and self.limit is None:
            raise ValueError("a budget needs `warn` or `limit`")
        if self.warn is not None and self.limit is not None and self.warn > self.limit:
            raise ValueError("`warn` is above `limit`")
        if (self.measure == "sum") != (self.argument is not None):
            raise ValueError("`measure: sum` and `argument` go together")
        if self.measure == "concurrent_calls" and self.window is not None:
            raise ValueError("`concurrent_calls` has no `window`")
        if self.measure != "concurrent_calls" and self.lease is not None:
            raise ValueError("only `concurrent_calls` has a `lease`")
        return self


class Price(PolicySection):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None
    cache_write_1h: NonNegativeFloat | None = None
    """For a cache that is kept for an hour. By default, the same as `cache_write`."""


class Redaction(PolicySection):
    keep_bodies: bool = False
    """Store prompts, file contents and results (secrets still masked), not only their digests."""
    patterns: tuple[SecretPattern, ...] = ()
    """More secrets to mask, in RE2's syntax. A pattern with a group masks only that group."""
    mask_personal_data: bool = False
    """Mask e-mail addresses, phone numbers and card numbers too."""


class Policy(PolicySection):
    timezone: str = "UTC"
    """The zone in which days and months begin."""
    mode: Annotated[Mode, AnyCase] = Mode.OBSERVE
    """`enforce` makes agents enforce, whatever their own setting. `observe` leaves it to them."""
    tool_policy: ToolPolicy = ToolPolicy()
    catalog: tuple[CatalogEntry, ...] = ()
    rules: tuple[TierRule, ...] = ()
    """The first match wins."""
    profiles: tuple[Profile, ...] = ()
    """The mode, `tool_policy` and rules of some agents or environments. The first match wins."""
    production: Patterns = Field(
        default=("prod", "production", "prd", "live"), validate_default=True
    )
    """Names, or whole words of names, that mark a host, database or cluster as production."""
    personal_data: Patterns = Field(default=(), validate_default=True)
    """Targets that hold personal data. Viewing one is T5."""
    agents: dict[str, Agent] = {}
    """Keys are agent names or patterns. The first match wins."""
    teams: dict[Name, Team] = {}
    """Who owns which agents. With any team, people see and decide only for their own teams."""
    zones: Zones | None = None
    sequences: tuple[Sequence, ...] = ()
    budgets: tuple[Budget, ...] = ()
    prices: dict[str, Price] = Field(default={})
    """Keys are model names or patterns. These come before the bundled prices."""
    run_timeout: Duration = timedelta(hours=1)
    """How long a run that was started may be silent before it counts as stopped."""
    retention_months: int = Field(default=DEFAULT_MONTHS, ge=FEWEST_MONTHS, le=MOST_MONTHS)
    """How many whole months spans, and all that is derived from them, stay after they arrive."""
    redaction: Redaction = Redaction()
    alerting: Alerting = Alerting()

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        if name != "UTC" and name not in available_timezones():
            raise ValueError(f"{name!r} is not a time zone such as UTC or Asia/Tokyo")
        return name

    @field_validator("profiles", "sequences", "budgets")
    @classmethod
    def _names_differ(cls, items: tuple[Any, ...]) -> tuple[Any, ...]:
        each_name_once(item.name for item in items)
        return items


def policy_version(policy: Policy) -> str:
    """A short digest of what the policy says. Comments and layout do not change it."""
    return hashlib.sha256(policy.model_dump_json().encode()).hexdigest()[:12]
