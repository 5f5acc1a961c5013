"""Encodes finished spans, and hands them to the exporter."""

from typing import Any

from opentelemetry.sdk.resources import Resource

from tierwatch.conventions.attributes import RISK_TIER
from tierwatch.export.exporter import Exporter
from tierwatch.export.otlp import encode_resource, encode_span
from tierwatch.export.segment import RANK_OF_CONTEXT, RANK_OF_TIER
from tierwatch.library.tracing import OpenSpan


class SpoolingProcessor:
    def __init__(self, exporter: Exporter, resource: Resource) -> None:
        self._exporter = exporter
        self._resource = encode_resource(resource.attributes)

    def on_end(
        self, span: OpenSpan, attributes: dict[str, Any], error: str | None, end_ns: int
    ) -> None:
        context, parent = span.context, span.parent
        try:
            encoded = encode_span(
                span.name,
                trace_id=context.trace_id,
                span_id=context.span_id,
                parent_id=0 if parent is None else parent.span_id,
                start_ns=span.start_ns,
                end_ns=end_ns,
                attributes=attributes,
                error=error,
            )
        except Exception:
            self._exporter.count_lost("one could not be encoded")
            raise
        rank = RANK_OF_TIER.get(attributes.get(RISK_TIER, ""), RANK_OF_CONTEXT)
        self._exporter.submit(rank, self._resource, encoded)

    def force_flush(self, timeout_millis: int) -> bool:
        return self._exporter.flush(timeout_millis / 1000)
