"""Whether tierwatch itself is working."""

from datetime import timedelta

from markupsafe import Markup

from tierwatch.api.health import IngestHealth, ReceiverHealth
from tierwatch_dashboard.components.formats import ago, duration_text
from tierwatch_dashboard.components.layout import section, title
from tierwatch_dashboard.markup import Tone, chip, facts, notice, show, stacked, table, tile, tiles
from tierwatch_dashboard.session import FAST, api, live, status


def draw() -> None:
    title("Health")
    _show_health()


@live(FAST)
def _show_health() -> None:
    health, server = api().health(), status()
    ingest = health.ingest
    for problem in health.problems:
        show(notice(problem, "bad"))
    if not health.problems:
        show(notice("tierwatch has found nothing wrong with itself.", "good"))
    show(
        tiles(
            tile(
                "Last span",
                ago(ingest.last_span_at) if ingest.last_span_at else "never",
                f"{ingest.spans_last_5m:,} in the last 5 minutes",
            ),
            *_rejections(ingest),
            tile(
                "Spans dropped",
                f"{ingest.spans_dropped:,}",
                "by agents, in 30 days",
                "warn" if ingest.spans_dropped else "",
            ),
            tile("Rules are behind by", duration_text(timedelta(seconds=health.rule_lag_seconds))),
            tile(
                "Failing deliveries",
                f"{health.failed_deliveries:,}",
                tone="bad" if health.failed_deliveries else "",
            ),
            tile(
                "Last heartbeat sent",
                ago(health.last_heartbeat_at) if health.last_heartbeat_at else "never",
            ),
        )
    )
    section("Receivers")
    headings = ("Receiver", "Kind", "State", "Queued", "Last sent")
    nobody = "The policy names no receiver, so an alert notifies nobody."
    if server.teams is not None:
        nobody = "Your teams have no receiver of their own."
    show(table(headings, map(_receiver, health.receivers), numbers=headings[-2:], empty=nobody))
    section("Rules")
    groups = (
        (group.lane, ", ".join(group.rules), duration_text(timedelta(seconds=group.lag_seconds)))
        for group in health.lanes
    )
    show(table(("Rule group", "Rules", "Behind by"), groups, numbers=("Behind by",)))
    section("Server")
    about = {
        "Version": server.version,
        "API": api().transport.url,
        "Policy in force": server.policy_version,
        "Time zone": server.timezone,
        "The policy file does not load": server.policy_error,
    }
    show(facts(about))


def _rejections(ingest: IngestHealth) -> list[Markup]:
    spans, exports = ingest.spans_rejected, ingest.exports_refused
    if spans is None or exports is None:
        return []
    tone: Tone = "warn" if spans or exports else ""
    return [tile("Spans rejected", f"{spans:,}", f"and {exports:,} whole exports", tone)]


def _receiver(receiver: ReceiverHealth) -> tuple[object, ...]:
    state = chip("working", "good") if receiver.last_sent_at else chip("nothing sent yet")
    return (
        receiver.name,
        receiver.kind,
        stacked(chip("failing", "bad"), receiver.error) if receiver.failing else state,
        f"{receiver.pending:,}",
        ago(receiver.last_sent_at) if receiver.last_sent_at else "",
    )
