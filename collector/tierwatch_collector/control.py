"""The parts that exactly one process owns: the ledger, and all that is judged by it."""

import time
from collections.abc import MutableMapping

from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.approvals.tool_definitions import DefinitionStore
from tierwatch_collector.audit.chain_check import ChainWatch
from tierwatch_collector.audit.ledger import Ledger
from tierwatch_collector.audit.retention import Retention
from tierwatch_collector.audit.writer import AuditLogWriter
from tierwatch_collector.common.loops import Loops
from tierwatch_collector.gate.gate import Gate
from tierwatch_collector.pipeline.call_builder import CallBuilder
from tierwatch_collector.pipeline.rebuild.rebuilder import Rebuilder
from tierwatch_collector.pipeline.rebuild.watch import DamageWatch
from tierwatch_collector.policy.source import PolicyRecord, PolicySource
from tierwatch_collector.store.database import Database


class Control:
    def __init__(
        self,
        database: Database,
        policies: PolicySource,
        whole_arguments: MutableMapping[str, bytes] | None = None,
    ) -> None:
        self.database = database
        self.policies = policies
        self.ledger = Ledger(database)
        self._policy_record = PolicyRecord(policies, self.ledger)
        self._policy_record.update()
        self.approvals = ApprovalStore(self.ledger, whole_arguments)
        self.definitions = DefinitionStore(self.ledger, self.approvals)
        self.call_builder = CallBuilder(database, policies, self.approvals)
        self.registrar = AuditLogWriter(database, self.ledger, self.call_builder)
        self.chain = ChainWatch(self.ledger)
        self.retention = Retention(database, self.ledger, self.call_builder)
        self.gate = Gate(database, policies, self.approvals, self.definitions, self.call_builder)
        self.damage = DamageWatch(database, self.call_builder.missing)
        self.rebuilder = Rebuilder(
            database, self.ledger, self.approvals, self.call_builder, self.registrar, self.damage
        )

    def start(self, loops: Loops) -> None:
        # Before the rules start, which must not judge runs that are only half restored.
        self.rebuilder.resume()
        self.damage.problems()
        loops.start("damage check", self.damage.patrol, every=10)
        loops.start("settle", self._settle, every=0.5)
        loops.start("gate", self.gate.tidy, every=1)
        loops.start("approvals", self.approvals.tidy, every=1)
        loops.start("policy record", self._policy_record.update, every=1)
        loops.start("ledger check", self.chain.patrol, every=0.1)
        loops.start("retention", self.retention.expire, every=3600)

    def _settle(self) -> None:
        """A step costs much however small it is, so under load take fewer and larger ones."""
        began = time.monotonic()
        self.call_builder.catch_up()
        time.sleep(min(time.monotonic() - began, 0.75))
