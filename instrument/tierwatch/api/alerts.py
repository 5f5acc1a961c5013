"""Alerts, as the API gives them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import StringConstraints

from tierwatch.api.approvals import Name, Prose
from tierwatch.api.base import Model
from tierwatch.policy.alerting import AlertRule

_TARGETS_NAMED = 5


class Severity(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"


class AlertState(StrEnum):
    OPEN = "open"
    ACKNOWLEDGED = "acknowledged"
    SILENCED = "silenced"
    RESOLVED = "resolved"
    WITHDRAWN = "withdrawn"


class Disposition(StrEnum):
    INCIDENT = "incident"
    NEAR_MISS = "near_miss"
    FALSE_POSITIVE = "false_positive"
    ACCEPTED = "accepted"


class Facts(Model):
    """What a rule found."""

    rule: str
    severity: Severity
    summary: str
    agent: str = ""
    agent_run_id: str = ""
    user: str = ""
    environment: str = ""
    repository: str = ""
    tool_name: str = ""
    targets: list[str] = []
    """The latest first, up to 100."""
    command: str = ""
    """The redacted arguments of the latest call among the most severe."""
    execution: Literal["executed", "blocked", "unknown", ""] = ""
    reason: str = ""
    """Why it is a fault: how the approval failed, or which limit was passed."""
    call_count: int = 0
    first_seen: datetime
    """This time comes from the calls' own clocks, like `last_seen`."""
    last_seen: datetime
    imported: bool = False
    """Found only in history that an admin imported. It pages nobody."""

    @property
    def silence_scope(self) -> str:
        """What a silence on this alert covers, in words."""
        targets = ", ".join(self.targets[:_TARGETS_NAMED])
        if (more := len(self.targets) - _TARGETS_NAMED) > 0:
            targets += f" and {more} more"
        named = {
            "agent": self.agent,
            "tool": self.tool_name,
            "target": targets,
            "environment": self.environment,
            "repository": self.repository,
            "user": self.user,
        }
        given = "; ".join(f"{name} {value}" for name, value in named.items() if value)
        scope = f"{self.rule} alerts up to {self.severity}, in any run"
        scope += f", only with {given}" if given else ""
        if unnamed := [name for name in ("environment", "repository", "user") if not named[name]]:
            scope += f". Not those that name their {' or '.join(unnamed)}"
        return scope


class Links(Model):
    alert: str = ""
    timeline: str = ""
    """Empty when the alert is about no one run."""
    runbook: str = ""


class Alert(Facts):
    id: str
    state: AlertState
    opened_at: datetime
    updated_at: datetime
    handled_by: str = ""
    """Who acknowledged, silenced or resolved it."""
    disposition: Disposition | None = None
    silence_id: str = ""
    links: Links = Links()


class AlertCount(Model):
    state: AlertState
    severity: Severity
    count: int


class AlertCounts(Model):
    by_state: dict[AlertState, int]
    open_by_severity: dict[Severity, int]
    items: list[AlertCount]
    """Each pair of state and severity that has an alert."""


class Acknowledgement(Model):
    note: Prose = ""


class SilenceRequest(Model):
    reason: Annotated[Prose, StringConstraints(min_length=1)]
    expiry: Name
    """A duration such as `2h`, or a time with its offset. At most 30 days ahead."""


class Resolution(Model):
    disposition: Disposition
    note: Prose = ""


class Silence(Model):
    """It covers the alerts, of any run, that match it in every field that `scope` names."""

    id: str
    state: Literal["active", "expired", "ended"] = "active"
    alert_id: str
    rule: str
    agent: str
    user: str
    environment: str
    repository: str
    tool_name: str
    targets: list[str]
    severity: Severity
    scope: str
    """What it covers, in words."""
    reason: str
    created_by: str
    created_at: datetime
    expires_at: datetime
    ended_by: str = ""


class AlertAction(Model):
    time: datetime
    action: Literal["opened", "acknowledged", "silenced", "reopened", "resolved", "withdrawn"]
    actor: str
    """A token's name, or `server`."""
    note: str = ""
    disposition: Disposition | None = None


DeliveryEvent = Literal["firing", "resolved", "approval", "closed", "expired"]


class Delivery(Model):
    """The notification of one receiver about one change."""

    receiver: str
    event: DeliveryEvent
    state: Literal["pending", "sent", "cancelled"] = "pending"
    """`pending` with an `error` is being retried. `cancelled` was no longer worth sending."""
    dedup_key: str = ""
    """The key of its notification. It is empty while similar alerts are being grouped."""
    attempts: int = 0
    error: str = ""
    queued_at: datetime
    due_at: datetime
    """When a pending one is next tried."""
    sent_at: datetime | None = None


class AlertHistory(Model):
    """Both lists have the oldest first."""

    actions: list[AlertAction]
    deliveries: list[Delivery]


class RuleTrial(Model):
    rule: AlertRule
    since: datetime | None = None
    """By default, 30 days before `until`. A time with no offset is UTC."""
    until: datetime | None = None
    """By default, now."""


class TrialResult(Model):
    since: datetime
    until: datetime
    alerts: int
    calls: int
    items: list[Facts]
    """The latest 100."""


class Runbook(Model):
    rule: str
    markdown: str


class RuleProgress(Model):
    rules: list[str]
    behind: list[str]
    """The rules that have yet to see some acknowledged span. Empty when alerts are complete."""
