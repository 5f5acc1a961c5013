"""A run read untrusted content, touched secrets or personal data, and then sent something out."""

from collections.abc import Iterator

from tierwatch.vocabulary import Operation
from tierwatch_alerts.engine.call_groups import CallGroup
from tierwatch_alerts.engine.context import IN_CANDIDATES
from tierwatch_alerts.engine.rule import ORDERED
from tierwatch_alerts.rules.call_rule import call_rule

_READS_OR_SENDS = "(confidential OR hasAny(operations, ['net.get', 'net.post']))"


def sends_after_both(run: list[CallGroup]) -> Iterator[CallGroup]:
    ran = [calls for calls in run if calls.execution != "blocked"]
    untrusted = [calls.first_seen for calls in ran if Operation.NET_GET in calls.operations]
    private = [calls.first_seen for calls in ran if calls.confidential]
    if untrusted and private:
        exposed_from = max(min(untrusted), min(private))
        for calls in run:
            if Operation.NET_POST in calls.operations and calls.last_seen >= exposed_from:
                yield calls


RULE = call_rule(
    id="trifecta",
    where=f"""
        {_READS_OR_SENDS} AND agent_run_id IN (
            SELECT agent_run_id FROM call_revisions WHERE {IN_CANDIDATES} AND confidential
        )
    """,
    prefilter=_READS_OR_SENDS,
    within_run=sends_after_both,
    summary=lambda calls: (
        f"{calls.description} after reading both outside content and private data"
    ),
    reason=lambda _: "what the run read may have told it to send out what it found",
    critical=lambda calls: calls.is_certain,
    group=ORDERED,
)
