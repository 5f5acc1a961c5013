"""Months of spans. They depend only on the time given, so a test can count them for itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from random import Random
from typing import Any

from dateutil.relativedelta import relativedelta

from tierwatch.conventions import attributes as names
from tierwatch.digests import canonical_json, digest
from tierwatch.export.otlp import encode_request, encode_resource, encode_span
from tierwatch.vocabulary import Basis, Decision, Outcome, Tier
from tierwatch_cli.demo.company import AGENTS, MISHAPS, DemoAgent, DemoStep

COMPLETE_MONTHS = 4
_SPANS_PER_REQUEST = 4_000


@dataclass(frozen=True)
class Span:
    """A tool call, whose `risk_tier` attribute is its true tier, or a model's response."""

    name: str
    trace_id: int
    span_id: int
    start: datetime
    end: datetime
    attributes: dict[str, Any]
    error: str | None = None


def history(now: datetime) -> list[Span]:
    """The runs of four complete months, and those of this month that ended before `now`."""
    today = now.astimezone(UTC).date()
    day = today.replace(day=1) - relativedelta(months=COMPLETE_MONTHS)
    spans: list[Span] = []
    while day <= today:
        months_ago = (today.year - day.year) * 12 + today.month - day.month
        for agent in AGENTS:
            for run in _runs(agent, day, months_ago):
                if run[-1].end < now:
                    spans += run
        day += timedelta(days=1)
    return spans


def requests(spans: Sequence[Span]) -> Iterator[tuple[bytes, int]]:
    """OTLP protobuf bodies, each with the number of spans in it."""
    resource = encode_resource({"service.name": "acme-agents"})
    for first in range(0, len(spans), _SPANS_PER_REQUEST):
        batch = spans[first : first + _SPANS_PER_REQUEST]
        yield encode_request(resource, map(_encoded, batch)), len(batch)


def _encoded(span: Span) -> bytes:
    return encode_span(
        span.name,
        trace_id=span.trace_id,
        span_id=span.span_id,
        start_ns=round(span.start.timestamp() * 1e6) * 1000,
        end_ns=round(span.end.timestamp() * 1e6) * 1000,
        attributes=span.attributes,
        error=span.error,
    )


def _runs(agent: DemoAgent, day: date, months_ago: int) -> Iterator[list[Span]]:
    random = Random(f"{agent.name} {day}")
    usual = agent.weekday_runs if day.weekday() < 5 else agent.weekend_runs
    mishap = MISHAPS.get((months_ago, day.day, agent.name))
    for number in range(1, round(usual * random.uniform(0.8, 1.25)) + 1):
        steps = list(agent.script(random, months_ago))
        if number == 1 and mishap:
            steps.append(mishap)
        identity = {
            names.AGENT: agent.name,
            names.AGENT_RUN_ID: f"{agent.name.partition('-')[0]}-{day:%y%m%d}-{number:02}",
            names.USER: random.choice(agent.users),
            names.ENVIRONMENT: agent.environment,
        }
        start = datetime.combine(day, time(), UTC) + timedelta(hours=random.triangular(0, 23, 13))
        yield list(_spans(agent.model, identity, steps, start, random))


def _spans(
    model: str, identity: dict[str, str], steps: list[DemoStep], clock: datetime, random: Random
) -> Iterator[Span]:
    trace_id = random.getrandbits(128)

    def span(name: str, seconds: float, attributes: dict[str, Any], error: str = "") -> Span:
        nonlocal clock
        start, clock = clock, clock + timedelta(seconds=seconds * random.uniform(0.6, 1.6))
        span_id = random.getrandbits(64)
        return Span(name, trace_id, span_id, start, clock, identity | attributes, error or None)

    context = random.randrange(3_000, 9_000)
    for number, step in enumerate(steps):
        # A model asks for about two calls at a time, and its context only grows.
        if number % 2 == 0:
            context += random.randrange(500, 4_000)
            usage = {
                names.OPERATION: "chat",
                names.MODEL: model,
                names.INPUT_TOKENS: context,
                names.OUTPUT_TOKENS: random.randrange(80, 700),
            }
            yield span(f"chat {model}", 3, usage)
        yield span(f"execute_tool {step.tool}", step.seconds, _attributes(step), step.error)


def _attributes(step: DemoStep) -> dict[str, Any]:
    blocked = step.outcome is Outcome.BLOCKED
    attributes = {
        names.OPERATION: "execute_tool",
        names.TOOL_NAME: step.tool,
        names.ARGUMENTS: canonical_json(step.arguments),
        names.RESULT: step.result and canonical_json(step.result),
        names.RISK_TIER: step.tier.value,
        names.BASIS: step.guessed and Basis.INFERRED.value,
        names.OUTCOME: (Outcome.ERROR if step.error else step.outcome).value,
        names.DECISION: blocked and Decision.DENY.value,
        names.ATTESTED: step.confirmed and step.tier in (Tier.T3, Tier.T4),
        names.DEFINITION_DIGEST: step.tool.startswith("mcp.")
        and digest([step.tool, step.definition]),
    }
    return {name: value for name, value in attributes.items() if value}
