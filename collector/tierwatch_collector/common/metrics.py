"""What `/metrics` shows of the collector."""

from prometheus_client import Counter, Gauge

SPANS_STORED = Counter("tierwatch_spans_stored", "Spans made durable, resent ones included.")
SPANS_REJECTED = Counter("tierwatch_spans_rejected", "Spans left out of an accepted export.")
EXPORTS_REFUSED = Counter("tierwatch_exports_refused", "Exports refused whole.", ["status"])
LOOP_SUCCEEDED = Gauge(
    "tierwatch_loop_last_success_timestamp_seconds",
    "When each background loop last finished a round without error.",
    ["loop"],
)
