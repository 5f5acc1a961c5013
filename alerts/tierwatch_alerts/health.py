"""Reports the pipeline's health to people, to Prometheus, and to a dead-man switch."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from prometheus_client import Counter, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tierwatch.api.health import Health, IngestHealth, ReceiverHealth
from tierwatch_alerts.engine.engine import Engine
from tierwatch_alerts.notify.dispatcher import Dispatcher
from tierwatch_alerts.notify.notification import DeliveryError
from tierwatch_alerts.notify.transport import post, read_secret
from tierwatch_collector.common import metrics
from tierwatch_collector.common.clock import monotonic, now
from tierwatch_collector.interface import (
    DamageWatch,
    Database,
    PolicySource,
    Scope,
    StoreUnavailable,
    last_arrival,
)

log = logging.getLogger(__name__)

MAX_LAG_SECONDS = 60
_HEARTBEAT_RETRY_SECONDS = 5


@dataclass(eq=False)
class Watchdog(Collector):
    database: Database
    policies: PolicySource
    damage: DamageWatch
    engine: Engine
    dispatcher: Dispatcher
    # These need attention, but keep no alert from arriving, so the heartbeat goes on.
    other_problems: Callable[[], list[str]] = list
    _next_beat: float = 0
    _beaten_at: datetime | None = None
    _heartbeat_error: str = ""

    def health(self, scope: Scope, database: Database) -> Health:
        """A member is told of their teams' spans and receivers, and of what affects every team."""
        teams = {n: r.team for n, r in self.policies.current.policy.alerting.receivers.items()}
        receivers = self.dispatcher.receivers()
        own = [each for each in receivers if scope.owns(teams.get(each.name, ()))]
        shared = [each for each in receivers if each not in own and teams.get(each.name) == ()]
        health = self._pipeline_health(database, own)
        health.problems += _delivery_problems(shared) + self.dispatcher.slack.problems()
        if error := self.policies.error_for(scope):
            # An error in the policy can be long, and `tierwatch policy check` shows all of it.
            cause = error.partition("\n")[0].rstrip(".")
            health.problems.append(
                f"The policy file is broken, so an older version is in force: {cause}."
            )
        if self._heartbeat_error and self.policies.current.policy.alerting.heartbeat:
            health.problems.append(f"The heartbeat is failing: {self._heartbeat_error}.")
        health.problems += self.other_problems()
        return health

    def beat(self) -> None:
        """Sends the heartbeat, unless an alert could fail to arrive. Then the switch trips."""
        heartbeat = self.policies.current.policy.alerting.heartbeat
        if heartbeat is None or monotonic() < self._next_beat:
            return
        every = heartbeat.every.total_seconds()
        self._next_beat = monotonic() + min(every, _HEARTBEAT_RETRY_SECONDS)
        if self._pipeline_health(self.database, self.dispatcher.receivers()).problems:
            return
        try:
            post(read_secret(heartbeat.url), b'{"status":"ok"}')
        except DeliveryError as error:
            if str(error) != self._heartbeat_error:
                log.warning("Could not send the heartbeat: %s", error)
            self._heartbeat_error = str(error)
        else:
            self._heartbeat_error, self._beaten_at = "", now()
            self._next_beat = monotonic() + every

    def collect(self) -> Iterator[Metric]:
        groups = {group.lane: group.lag_seconds for group in self.engine.group_health()}
        yield _gauge("rule_lag_seconds", "How long a span may wait for its rules.", "lane", groups)
        yield GaugeMetricFamily(
            "tierwatch_policy_broken",
            "1 while the policy file does not load.",
            bool(self.policies.error),
        )
        yield GaugeMetricFamily(
            "tierwatch_store_damaged",
            "1 while the store lacks data that it once had.",
            self.damage.found,
        )
        # When the store is down, the other metrics must still be served.
        with suppress(StoreUnavailable):
            receivers = self.dispatcher.receivers()
            for name, meaning, values in (
                ("deliveries_pending", "Not yet sent.", {r.name: r.pending for r in receivers}),
                ("deliveries_failing", "Being retried.", {r.name: r.failing for r in receivers}),
                (
                    "receiver_broken",
                    "1 while a receiver fails, or its URL or key is missing.",
                    {r.name: bool(r.error) for r in receivers},
                ),
            ):
                yield _gauge(name, meaning, "receiver", values)

    def _pipeline_health(self, database: Database, receivers: list[ReceiverHealth]) -> Health:
        groups = self.engine.group_health()
        lag = max(group.lag_seconds for group in groups)
        problems = _delivery_problems(receivers)
        if lag > MAX_LAG_SECONDS:
            problems.insert(0, f"The rules are {lag:,.0f} s behind, so alerts may be missing.")
        if (stalled := self.dispatcher.lag_seconds) > MAX_LAG_SECONDS:
            problems.insert(0, f"Notifications have not been worked on for {stalled:,.0f} s.")
        return Health(
            time=now(),
            problems=self.damage.problems() + problems,
            ingest=self._ingest(database),
            rule_lag_seconds=lag,
            lanes=groups,
            failed_deliveries=sum(receiver.failing for receiver in receivers),
            receivers=receivers,
            last_heartbeat_at=self._beaten_at,
        )

    def _ingest(self, database: Database) -> IngestHealth:
        spans = database.row(
            """
            SELECT countIf(received_at > {since:DateTime64(6)}) AS spans_last_5m,
                   ifNull((
                       SELECT sum(spans) FROM losses FINAL
                       WHERE kind = 'dropped' AND time > {month_ago:DateTime64(6)}
                   ), 0) AS spans_dropped
            FROM spans
            """,
            since=now() - timedelta(minutes=5),
            month_ago=now() - timedelta(days=30),
        )
        if not database.is_restricted:
            spans["spans_rejected"] = _total(metrics.SPANS_REJECTED)
            spans["exports_refused"] = _total(metrics.EXPORTS_REFUSED)
        return IngestHealth(**spans, last_span_at=last_arrival(database))


def _delivery_problems(receivers: list[ReceiverHealth]) -> list[str]:
    return [f"Delivery to {r.name} is failing: {r.error}." for r in receivers if r.error]


def _total(counter: Counter) -> int:
    samples = (sample for family in counter.collect() for sample in family.samples)
    return int(sum(sample.value for sample in samples if sample.name.endswith("_total")))


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"tierwatch_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
