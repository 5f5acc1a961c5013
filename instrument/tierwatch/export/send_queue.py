"""The spans that the collector has not acknowledged yet, and a count of those that were lost."""

from collections.abc import Iterable
from contextlib import suppress

from tierwatch.api.transport import Transport
from tierwatch.conventions import attributes
from tierwatch.export.delivery import deliver
from tierwatch.export.ids import new_span_id, new_trace_id
from tierwatch.export.memory import MemorySpool
from tierwatch.export.otlp import encode_instant, encode_resource
from tierwatch.export.segment import RANK_OF_NOTICE, Segment
from tierwatch.export.spool import DiskSpool
from tierwatch.log import logger


class SendQueue:
    """Any thread may add. One thread at a time sends."""

    def __init__(self, disk: DiskSpool, memory: MemorySpool) -> None:
        self.disk = disk
        self.memory = memory
        self._store: DiskSpool | MemorySpool = disk
        self.lost_any = False
        self.batches_sent = 0
        self._notices = 0
        self._resource = encode_resource({})
        self._warned_of_disk = False

    def add(self, rank: int, resource: bytes, span: bytes) -> None:
        self._resource = resource
        try:
            dropped = self._store.append(rank, resource, span)
        except OSError as error:
            self._warn_of_disk(error)
            self._store = self.memory
            dropped = self.memory.append(rank, resource, span)
        if dropped:
            self.lose(dropped, "the spool is full")

    def send(self, transport: Transport) -> None:
        """Deliver all that was added before this call, or raise TransportError or OSError."""
        notices = self._notices
        self._send_all(transport)
        if self._notices != notices:  # This may be the last chance to report the loss.
            self._send_all(transport)
        if self.disk.read_error is not None:
            raise self.disk.read_error

    def lose(self, count: int, cause: str, *, tell: bool = True) -> None:
        """Log lost spans, and report their number to the collector unless `tell` is off."""
        say = logger().debug if self.lost_any else logger().warning
        say("tierwatch lost %d spans: %s", count, cause)
        self.lost_any = True
        if tell:
            # The count travels as a span, so it outlives this process and is counted once.
            loss = {attributes.DROPPED_SPANS: count}
            notice = encode_instant("tierwatch dropped spans", new_trace_id(), new_span_id(), loss)
            self._notices += 1
            self.add(RANK_OF_NOTICE, self._resource, notice)

    def release(self) -> None:
        with suppress(OSError):
            self.disk.release()

    def _send_all(self, transport: Transport) -> None:
        self._store = self.disk  # A disk that failed gets another try in each round.
        self._send(transport, self.memory.batches())
        self._check_files()
        try:
            self.disk.adopt_abandoned()
        except OSError as error:
            self._warn_of_disk(error)
        if dropped := self.disk.trim():
            self.lose(dropped, "the spool is full")
        # Send older files first. During an outage the open files then grow, and no new ones appear.
        self._send(transport, self.disk.batches())
        self.disk.seal()
        self._send(transport, self.disk.batches())
        self._check_files()

    def _send(self, transport: Transport, batches: Iterable[list[Segment]]) -> None:
        for batch in batches:
            # Loss reports go in their own request, so that they are not rejected with a bad batch.
            deliver(transport, [part for part in batch if part.rank == RANK_OF_NOTICE])
            records = [part for part in batch if part.rank != RANK_OF_NOTICE]
            for spans, reason, counted in deliver(transport, records):
                self.lose(spans, f"the collector rejected them: {reason}", tell=not counted)
            if damaged := sum(segment.lost for segment in batch):
                self.lose(damaged, "a spool file is damaged")
            self.batches_sent += 1

    def _check_files(self) -> None:
        dropped, deleted = self.disk.missing_spans()
        if dropped:
            self.lose(dropped, "the spool is full", tell=False)
        if deleted:
            self.lose(deleted, "they were deleted from the spool")

    def _warn_of_disk(self, error: OSError) -> None:
        if not self._warned_of_disk:
            self._warned_of_disk = True
            logger().warning(
                "tierwatch cannot write its spool (%s). Spans wait in memory, where a crash "
                "loses them. Set TIERWATCH_SPOOL_DIR to a writable folder.",
                error,
            )
