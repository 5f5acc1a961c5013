"""`tierwatch.configure`, and the exporter, gate client and policy that it sets up."""

import encodings.idna  # noqa: F401 - A fork while our threads import this would hang the child.
import functools
import http.client  # noqa: F401 - The same holds for this one.
import os
import threading
from pathlib import Path
from typing import Unpack

from opentelemetry.sdk.resources import SERVICE_NAME, Resource

from tierwatch.api.transport import Transport
from tierwatch.conventions import attributes
from tierwatch.decision.context import Policies
from tierwatch.decision.gate_client import GateClient
from tierwatch.export.exporter import Exporter
from tierwatch.export.folders import spool_root
from tierwatch.forking import SETUP_LOCK
from tierwatch.library.policy_watch import PolicyWatch
from tierwatch.library.processor import SpoolingProcessor
from tierwatch.library.providers import MirrorFinder
from tierwatch.library.scope import current_scope
from tierwatch.library.settings import Options, Settings, read_settings, seconds
from tierwatch.library.tracing import Processor, Tracing
from tierwatch.log import logger
from tierwatch.redaction import Redactor
from tierwatch.vocabulary import Mode


class Runtime:
    def __init__(self, settings: Settings, processor: Processor, gate: GateClient) -> None:
        self.settings = settings
        self.gate = gate
        self.policy_watch = watch = PolicyWatch(settings)
        mirrors = MirrorFinder(settings.tracer_provider, lambda: watch.current)
        self.tracing = Tracing(processor, mirrors)
        # The gate must know of recorded tokens before it judges a budget.
        self.has_unsent_usage = False

    @property
    def enforcing(self) -> bool:
        """Whether the current agent enforces. The policy can change this at any time."""
        return self.enforces(current_scope().agent)

    def enforces(self, agent: str) -> bool:
        policies, settings = self.policy_watch.current, self.settings
        return settings.mode is Mode.ENFORCE or policies.demand_enforcing(agent or settings.agent)


_runtime: Runtime | None = None
# This is the parent's runtime after a fork. It starts on first use, as most children only `exec`.
_inherited: Runtime | None = None
_export: tuple[Path, Exporter] | None = None


def configure(**options: Unpack[Options]) -> None:
    """Set up tierwatch for this process. It may be called again, or never.

    What is not given comes from the TIERWATCH_* variable of the same name, then from a default.
    """
    settings = read_settings(options)
    transport = Transport(settings.endpoint, settings.token)
    if transport.url.startswith("https:"):
        import tierwatch.api.https_proxy  # noqa: F401 - Our threads must not be first to import it.
    root = spool_root(transport.url, settings.token)
    resource = describe_resource(settings)
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        logger().warning(
            "OTEL_SDK_DISABLED is set. tierwatch still records and decides its own calls, but "
            "spans of other instrumentation, and copies for your tracer provider, are off."
        )
    with SETUP_LOCK:
        processor = SpoolingProcessor(_exporter_for(transport, root), resource)
        runtime = Runtime(settings, processor, GateClient(transport, root))
        runtime.policy_watch.follow(transport, root)
        if (previous := install(runtime)) is not None:
            previous.policy_watch.stop()


def flush(timeout: float = 10.0) -> bool:
    """Wait for the collector. True only if it has acknowledged every span so far."""
    millis = min(seconds(timeout, "timeout"), threading.TIMEOUT_MAX) * 1000
    return current_runtime().tracing.processor.force_flush(int(millis))


def current_runtime() -> Runtime:
    while (runtime := _runtime) is None:
        with SETUP_LOCK:
            if _inherited is not None:
                _inherited.policy_watch.start()
                install(_inherited)
            elif _runtime is None:
                configure()
    return runtime


def current_policies() -> Policies:
    """The policies for `classify`. No server is contacted unless one was configured."""
    if not (_runtime or _inherited or os.environ.get("TIERWATCH_ENDPOINT")):
        variables = tuple(item for item in os.environ.items() if item[0].startswith("TIERWATCH_"))
        return _serverless_policies((variables, Path.cwd()))
    runtime = current_runtime()
    if runtime.enforcing:
        runtime.policy_watch.await_first_answer()
    return runtime.policy_watch.current.for_agent(current_scope().agent or runtime.settings.agent)


@functools.lru_cache(maxsize=1)
def _serverless_policies(_cache_key: object) -> Policies:
    settings = read_settings({})
    return PolicyWatch(settings).current.for_agent(settings.agent)


def install(runtime: Runtime | None) -> Runtime | None:
    """Make this runtime the current one, and return the previous one."""
    global _runtime, _inherited
    previous, _runtime, _inherited = _runtime, runtime, None
    return previous


def describe_resource(settings: Settings) -> Resource:
    ours = {SERVICE_NAME: settings.agent, attributes.WORKSPACE: settings.workspace}
    if settings.environment:
        ours[attributes.ENVIRONMENT] = settings.environment
    redactor = Redactor(None if settings.policy is None else settings.policy.redaction)
    inherited = {
        key: redactor.text(value) if isinstance(value, str) else value
        for key, value in settings.resource.attributes.items()
        if redactor.key_kind(key) == "plain" and isinstance(value, str | int | float)
    }
    return Resource(inherited | ours)


def retire_exporter() -> None:
    global _export
    if _export is not None:
        _export[1].retire()
        _export = None


def _exporter_for(transport: Transport, root: Path) -> Exporter:
    """Reuse the exporter for the same destination, so that `flush` covers earlier spans too."""
    global _export
    if _export is None or _export[0] != root:
        retire_exporter()
        _export = root, Exporter(transport, root)
        _export[1].start()
    return _export[1]


def _after_fork() -> None:
    global _runtime, _inherited
    _runtime, _inherited = None, _runtime or _inherited


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
