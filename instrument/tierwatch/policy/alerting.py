"""The `alerting` section of the policy: receivers, routes and the user's own rules."""

import re
from datetime import timedelta
from difflib import get_close_matches
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tierwatch.policy.fields import (
    AnyCase,
    Duration,
    PolicySection,
    SomePatterns,
    TierName,
    ToolPatterns,
    each_name_once,
    one_or_more,
)
from tierwatch.policy.globs import Globs
from tierwatch.vocabulary import Decision, Operation, Outcome

BUILT_IN_RULES = (
    "unapproved_t4",
    "t5_attempt",
    "budget_overrun",
    "tier_drift",
    "sequence_violation",
    "boundary_violation",
    "tier_understated",
    "tool_changed",
    "trifecta",
    "retry_loop",
    "t3_concentration",
    "silent_stop",
    "missing_evidence",
)
# In a route's `to`, this stands for the receivers of the teams that own the agent.
OWNING_TEAM = "team"
MAX_RULE_WINDOW = timedelta(days=31)


def _matching(pattern: str, problem: str) -> AfterValidator:
    """Require a pattern. The error does not quote the value, which may be a pasted secret."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(problem)
        return text

    return AfterValidator(check)


SecretSource = Annotated[
    str,
    _matching(
        r"env:[A-Za-z_][A-Za-z0-9_]*|file:/[^/].*",
        "agents can read the policy, so say where the value is: env:NAME or file:/absolute/path",
    ),
]
Name = Annotated[
    str,
    _matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", "a name has up to 64 letters, digits, _ and -"),
]
WebAddress = Annotated[
    str,
    _matching(r"https?://[^\s/@]+(/\S*)?", "expected an http(s) address with no password in it"),
]
BaseAddress = Annotated[WebAddress, AfterValidator(lambda url: url.rstrip("/"))]
SeverityName = Annotated[Literal["warning", "critical"], AnyCase]
GroupKey = Annotated[Literal["agent", "run", "user", "environment", "tool", "target"], AnyCase]
ChannelId = Annotated[
    str,
    _matching(
        r"[CG][A-Z0-9]{6,20}",
        "expected the channel's ID, such as C0123ABCDEF. Slack shows it in the channel's details",
    ),
]
MemberId = Annotated[
    str,
    _matching(
        r"[UW][A-Z0-9]{6,20}",
        "expected a member ID, such as U0123ABCDEF. Slack shows it in the menu of a profile",
    ),
]


class SlackApp(PolicySection):
    bot_token: SecretSource
    """Where the server finds the app's `xoxb-` token."""
    app_token: SecretSource
    """Where it finds the `xapp-` token, for Socket Mode."""
    people: dict[str, MemberId] = {}
    """The member ID for a token's name or an address. Others are known by Slack's address."""
    url: SecretSource | None = None
    """Where it finds the address of the Web API, if that is not https://slack.com/api/."""

    @model_validator(mode="after")
    def _members_differ(self) -> Self:
        each_name_once(self.people.values())
        return self


class Receiver(PolicySection):
    kind: Annotated[Literal["webhook", "alertmanager", "apprise", "slack"], AnyCase]
    url: SecretSource | None = None
    """Where the server finds the URL: `env:NAME` or `file:/absolute/path`."""
    secret: SecretSource | None = None
    """Where it finds a webhook's signing key."""
    channel: ChannelId | None = None
    """The ID of a Slack receiver's channel."""
    team: Annotated[tuple[Name, ...], one_or_more(str)] = ()
    """The team, or teams, that it belongs to. No route sends it anything about other agents."""

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if self.kind == "slack" and (self.channel is None or self.url):
            raise ValueError("a Slack receiver needs `channel`, such as C0123ABCDEF, and no `url`")
        if self.kind != "slack" and (self.url is None or self.channel):
            raise ValueError(f"the kind {self.kind} needs `url`, such as env:URL, and no `channel`")
        return self

    @model_validator(mode="after")
    def _signs_webhooks(self) -> Self:
        if self.kind == "webhook" and self.secret is None:
            raise ValueError("a webhook needs `secret`, its signing key, such as env:WEBHOOK_KEY")
        if self.kind != "webhook" and self.secret is not None:
            raise ValueError("only a webhook has a `secret`")
        return self


class Route(PolicySection):
    """Every test that is given must hold."""

    to: Annotated[tuple[str, ...], Field(min_length=1), one_or_more(str)]
    """Receivers' names. `team` stands for the receivers of the teams that own the agent."""
    otherwise: Annotated[tuple[str, ...], one_or_more(str)] | None = None
    """Who is told instead, if `to` has only receivers of teams that do not own the agent."""
    rule: SomePatterns | None = None
    min_severity: SeverityName = "critical"
    agent: SomePatterns | None = None
    environment: SomePatterns | None = None
    approvals: bool = False
    """Route pending approvals, and not alerts."""
    after: Duration | None = None
    """Escalate: take a request for approval only once it has waited this long."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.approvals and (self.rule or self.min_severity != "critical"):
            raise ValueError("approvals have no `rule` or `min_severity`")
        if self.after and not self.approvals:
            raise ValueError("only a route with `approvals: true` has `after`")
        return self


class CallCondition(PolicySection):
    """Every test that is given must hold."""

    tool: ToolPatterns | None = None
    target: SomePatterns | None = None
    agent: SomePatterns | None = None
    user: SomePatterns | None = None
    environment: SomePatterns | None = None
    min_tier: TierName | None = None
    operation: Annotated[Operation, AnyCase] | None = None
    decision: Annotated[Decision, AnyCase] | None = None
    outcome: Annotated[Outcome, AnyCase] | None = None


class AlertRule(PolicySection):
    name: Name
    description: str = ""
    """What it means and what to do. Its alerts give this as their reason."""
    runbook: WebAddress | None = None
    severity: SeverityName = "warning"
    filter: CallCondition
    group_by: Annotated[tuple[GroupKey, ...], one_or_more(GroupKey)] = ("agent",)
    threshold: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    """It alerts when a group has this many calls, or more, within `window`."""
    window: Duration = timedelta(hours=1)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.name in BUILT_IN_RULES:
            raise ValueError(f"{self.name} is the name of a built-in rule")
        if self.window > MAX_RULE_WINDOW:
            raise ValueError(f"`window` is at most {MAX_RULE_WINDOW.days}d")
        return self


class Heartbeat(PolicySection):
    url: SecretSource
    every: Duration = timedelta(minutes=1)


class Alerting(PolicySection):
    receivers: dict[Name, Receiver] = {}
    routes: tuple[Route, ...] = ()
    """Every route that matches is taken. With none, each receiver gets the critical alerts."""
    group_window: Duration = timedelta(minutes=5)
    """After a notification, like alerts are gathered for this long."""
    resend: Duration = timedelta(minutes=1)
    """How often Alertmanager is told again of what is still firing."""
    remind_after: Duration | None = timedelta(minutes=15)
    """When those who were asked are reminded of a request that still waits. `null` is never."""
    slack: SlackApp | None = None
    """The Slack app through which receivers of the kind `slack` are reached."""
    rules: tuple[AlertRule, ...] = ()
    heartbeat: Heartbeat | None = None
    dashboard_url: BaseAddress | None = None
    """Where people reach the dashboard, for links. By default the server's own address."""
    api_url: BaseAddress | None = None
    """Where people reach the API, which serves the runbooks."""

    def rule(self, name: str) -> AlertRule | None:
        return next((rule for rule in self.rules if rule.name == name), None)

    def named_in(self, names: tuple[str, ...]) -> set[str]:
        """The receivers in a route's list, with those of every team in place of `team`."""
        if OWNING_TEAM not in names or OWNING_TEAM in self.receivers:
            return set(names)
        of_teams = {name for name, receiver in self.receivers.items() if receiver.team}
        return (set(names) - {OWNING_TEAM}) | of_teams

    @model_validator(mode="after")
    def _slack_is_reachable(self) -> Self:
        if self.slack is None and any(each.kind == "slack" for each in self.receivers.values()):
            raise ValueError("a Slack receiver needs `slack`, with `bot_token` and `app_token`")
        return self

    @model_validator(mode="after")
    def _teams_are_reachable(self) -> Self:
        has_teams = any(receiver.team for receiver in self.receivers.values())
        if OWNING_TEAM in self.receivers:
            if has_teams:
                raise ValueError("`team` means the owning team in a route: rename that receiver")
            return self
        for route in self.routes:
            if OWNING_TEAM in route.to and not has_teams:
                raise ValueError("a route leads to `team`, but no receiver has a `team`")
            if route.to == (OWNING_TEAM,) and route.otherwise is None:
                raise ValueError(
                    "a route to `team` needs `otherwise`: the receivers for an agent that no team "
                    "owns, or whose team has no receiver. To tell nobody, write `otherwise: []`"
                )
        return self

    @model_validator(mode="after")
    def _routes_are_complete(self) -> Self:
        rules = [*BUILT_IN_RULES, *(rule.name for rule in self.rules)]
        each_name_once(rules)
        routed: set[str] = set()
        for route in self.routes:
            names = (*route.to, *(route.otherwise or ()))
            routed |= self.named_in(names)
            for name in sorted(self.named_in(names) & set(names)):
                if name not in self.receivers:
                    raise _unknown("receiver", name, list(self.receivers))
                if route.approvals and self.receivers[name].kind == "alertmanager":
                    raise ValueError(f"{name} is an Alertmanager, which cannot take approvals")
            for pattern in route.rule or ():
                if not any(map(Globs([pattern]).match, rules)):
                    raise _unknown("rule", pattern, rules)
        if self.routes and (idle := sorted(self.receivers.keys() - routed)):
            raise ValueError(f"no route leads to the receiver {idle[0]}")
        return self


def _unknown(kind: str, name: str, known: list[str]) -> ValueError:
    close = get_close_matches(name, known, n=1, cutoff=0.5)
    hint = f": did you mean `{close[0]}`?" if close else ""
    shown = f" `{name}`" if re.fullmatch(r"[\w*?-]{1,64}", name) else ""
    return ValueError(f"a route names the unknown {kind}{shown}{hint}")
