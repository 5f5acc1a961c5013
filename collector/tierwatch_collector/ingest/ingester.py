"""Decodes, normalises and stores the requests that arrive together, and then answers them all."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tierwatch_collector.auth.caller import Caller
from tierwatch_collector.auth.scope import Scope
from tierwatch_collector.auth.tokens import Tokens
from tierwatch_collector.common import metrics
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Refused, Unavailable
from tierwatch_collector.ingest import losses
from tierwatch_collector.ingest.batcher import MAX_WAITING_BYTES, Batcher, Export
from tierwatch_collector.ingest.copies import without_copies
from tierwatch_collector.ingest.normalise import normalise
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.ingest.writer import SpanWriter
from tierwatch_collector.receivers.consumer import Sender
from tierwatch_collector.receivers.memory_limiter import MemoryLimiter
from tierwatch_collector.receivers.otlp.decode import decode
from tierwatch_collector.receivers.otlp.size_check import check_size
from tierwatch_collector.store.database import Database, StoreUnavailable

log = logging.getLogger(__name__)

# One group is prepared in Python while the one before it is inside ClickHouse.
_WORKERS = 2


class Ingester:
    def __init__(
        self, database: Database, writer: SpanWriter, policies: PolicySource, tokens: Tokens
    ) -> None:
        # The receivers use this for requests that they are still reading or translating.
        self.memory_limiter = MemoryLimiter(MAX_WAITING_BYTES)
        self._database = database
        self._writer = writer
        self._policies = policies
        self._tokens = tokens
        self._batcher = Batcher()
        self._workers = [
            threading.Thread(target=copy_context().run, args=(self._work,), name="ingest")
            for _ in range(_WORKERS)
        ]
        for worker in self._workers:
            worker.start()

    def submit(self, body: bytes, sender: Sender) -> Future[int]:
        """The future gives the number of rejected spans, once all other spans are on disk."""
        export = Export(body, sender, check_size(body, ExportTraceServiceRequest))
        # A sender that hangs up must not cancel work that others share.
        export.rejected_spans.set_running_or_notify_cancel()
        self._batcher.add(export)
        return export.rejected_spans

    def close(self) -> None:
        """Store what is waiting, then stop."""
        self._batcher.close()
        for worker in self._workers:
            worker.join()

    def _work(self) -> None:
        while group := self._batcher.next_group():
            self._commit(group, self._batcher.prepared)
            self._batcher.answered(group)

    def _commit(self, group: list[Export], prepared: Callable[[], None] = lambda: None) -> None:
        try:
            rejected = self._store(group, prepared)
        except (StoreUnavailable, MemoryError) as error:
            log.error(
                "Could not store spans: %s", self._policies.current.redaction.text(str(error))
            )
            for export in group:
                export.rejected_spans.set_exception(Unavailable("the store is unavailable"))
        except Exception as error:
            if len(group) > 1:
                # One bad request must not fail the others, so each half is tried alone.
                self._commit(group[: len(group) // 2])
                self._commit(group[len(group) // 2 :])
                return
            if not isinstance(error, Refused):
                log.exception("Could not read an export")
            group[0].rejected_spans.set_exception(error)
        else:
            for export, count in zip(group, rejected, strict=True):
                export.rejected_spans.set_result(count)

    def _store(self, group: list[Export], prepared: Callable[[], None]) -> list[int]:
        bodies, senders = [each.body for each in group], [each.sender for each in group]
        try:
            decoded = without_copies(decode(bodies), senders)
            compiled = self._policies.current
            anonymous = Scope(Caller(), compiled.policy.teams, self._tokens.agents)
            needs_token = anonymous.needs_token if anonymous.all_teams else None
            spans = (
                normalise(decoded, senders, now(), compiled, needs_token)
                if len(decoded.spans)
                else None
            )
        finally:
            prepared()
        lost = [
            losses.rejection(export.body, export.sender.agent, count, now())
            for export, count in zip(group, decoded.rejected, strict=True)
            if count
        ]
        if spans is not None:
            self._writer.write(spans)
            lost += losses.drops(bodies, spans)
        self._database.insert_rows("losses", lost)
        metrics.SPANS_STORED.inc(len(decoded.spans))
        metrics.SPANS_REJECTED.inc(sum(decoded.rejected))
        return decoded.rejected
