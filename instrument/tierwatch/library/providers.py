"""Finds the application's tracer provider, which it may set at any time."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from opentelemetry import trace

from tierwatch.log import logger

if TYPE_CHECKING:
    from tierwatch.decision.context import Policies
    from tierwatch.library.mirror import Mirror

_NO_TRACING = (trace.NoOpTracerProvider, trace.ProxyTracerProvider)


def has_global_provider() -> bool:
    # While none is set, `get_tracer_provider` reads the environment, which is slow for every call.
    return getattr(trace, "_TRACER_PROVIDER", True) is not None


class MirrorFinder:
    """Follows the global provider, unless one is given."""

    def __init__(
        self, given: trace.TracerProvider | None, policies: Callable[[], Policies]
    ) -> None:
        self._given = given
        self._policies = policies
        # OpenTelemetry loads the provider that this variable names when it is first asked for one.
        self._always_asks = given is not None or "OTEL_PYTHON_TRACER_PROVIDER" in os.environ
        self._last: tuple[object, Mirror | None] = None, None

    def find(self) -> Mirror | None:
        if not (has_global_provider() or self._always_asks):
            return None
        try:
            provider = self._given or trace.get_tracer_provider()
        except Exception:
            logger().exception("OpenTelemetry could not load its tracer provider")
            self._always_asks = False
            return None
        seen, mirror = self._last
        if provider is not seen:
            self._last = provider, (mirror := self._mirror_for(provider))
        return mirror

    def _mirror_for(self, provider: trace.TracerProvider) -> Mirror | None:
        if isinstance(provider, _NO_TRACING):
            return None
        try:
            from tierwatch.library.mirror import Mirror  # Only this needs the SDK's tracing.

            return Mirror(provider, self._policies)
        except Exception:
            logger().exception("The tracer provider failed to give tierwatch a tracer")
            return None
