"""Builds and connects the parts that only one process may run: those that write the ledger.

    ingest's SpanWriter ─┐                          ┌─▶ AuditLogWriter ─▶ ledger
                         ├─▶ spans ─▶ CallBuilder ──┼─▶ the gate's totals
    the gate's Journal ──┘                          └─▶ rules and routes, through CallFeed

Only the server's wiring and `tierwatch rebuild` import this. Each part is passed what it needs.
"""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager

from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.approvals.tool_definitions import DefinitionStore
from tierwatch_collector.audit.chain_check import ChainWatch
from tierwatch_collector.audit.ledger import Ledger
from tierwatch_collector.audit.retention import Retention
from tierwatch_collector.audit.writer import AuditLogWriter
from tierwatch_collector.common.loops import Loops
from tierwatch_collector.gate.gate import Gate
from tierwatch_collector.gate.journal import Journal
from tierwatch_collector.ingest.policy_source import PolicyRecord, PolicySource
from tierwatch_collector.ingest.writer import SpanWriter
from tierwatch_collector.pipeline.call_builder import CallBuilder
from tierwatch_collector.recovery.damage_watch import DamageWatch
from tierwatch_collector.recovery.rebuilder import Rebuilder
from tierwatch_collector.store.database import Database


class Control:
    def __init__(
        self,
        database: Database,
        policies: PolicySource,
        whole_arguments: MutableMapping[str, bytes] | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self.database = database
        self.policies = policies
        # The ledger remembers its last hash, so all who append must share one object.
        self.ledger = ledger or Ledger(database)
        self._policy_record = PolicyRecord(policies, self.ledger)
        self._policy_record.update()
        self.approvals = ApprovalStore(self.ledger, whole_arguments)
        self.definitions = DefinitionStore(self.ledger, self.approvals)

        journal_writer = SpanWriter(database)
        journal = Journal(database, journal_writer)
        builder = self.call_builder = CallBuilder(database, policies, self.approvals, journal.flush)
        journal_writer.listeners.append(builder.traces.remember)
        self.audit_writer = AuditLogWriter(database, self.ledger, builder)
        builder.listeners.append(self.audit_writer.on_calls_built)
        self.gate = Gate(database, policies, self.approvals, self.definitions, journal, builder)
        builder.listeners.append(self.gate.on_calls_built)

        self.chain = ChainWatch(self.ledger)
        self.retention = Retention(database, self.ledger, builder)
        self.damage = DamageWatch(database, builder.missing)
        self.rebuilder = Rebuilder(
            database, self.ledger, self.approvals, builder, self.audit_writer, self.damage
        )

    def start(self, loops: Loops) -> None:
        # The rules start later than this, because they must not judge a half-restored run.
        self.rebuilder.resume()
        self.damage.problems()
        self.call_builder.start(loops)
        loops.start("damage check", self.damage.check, every=10)
        loops.start("gate", self.gate.refresh, every=1)
        loops.start("approvals", self.approvals.delete_unneeded_arguments, every=1)
        loops.start("policy record", self._policy_record.update, every=1)
        loops.start("ledger check", self.chain.check_next_page, every=0.1)
        loops.start("retention", self.retention.expire, every=3600)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keeps the calls and the ledger unchanged, so that a backup sees them at one instant."""
        with self.audit_writer.paused(), self.ledger.paused():
            yield
