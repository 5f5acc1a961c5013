"""Whether spans are coming in, being judged, and leading to notifications."""

from datetime import datetime

from tierwatch.api.base import Model


class IngestHealth(Model):
    last_span_at: datetime | None
    spans_last_5m: int
    spans_rejected: int | None = None
    """Since this process started, like `exports_refused`. An `ingest` process counts its own.

    Both count for every team, so they are null for a caller who sees only some.
    """
    exports_refused: int | None = None
    spans_dropped: int = 0
    """The spans that agents' libraries reported as lost, in the last 30 days."""


class RuleGroupHealth(Model):
    """Rules that run together."""

    lane: str
    """The group's name."""
    rules: list[str]
    lag_seconds: float
    """How long an acknowledged span may have waited for these rules."""


class ReceiverHealth(Model):
    name: str
    kind: str
    pending: int
    failing: int
    """Pending deliveries whose last attempt failed."""
    last_sent_at: datetime | None
    error: str


class Health(Model):
    time: datetime
    problems: list[str]
    """A sentence for each thing that is wrong. Empty when all is well."""
    ingest: IngestHealth
    rule_lag_seconds: float
    lanes: list[RuleGroupHealth]
    failed_deliveries: int
    receivers: list[ReceiverHealth]
    last_heartbeat_at: datetime | None


class ReceiverTest(Model):
    receiver: str
    error: str
    """Empty if the receiver took the test notification."""
