"""All that `tierwatch_alerts` may use of the collector, apart from the tools in `common`.

The server's wiring passes in the objects. import-linter refuses any other import, so the rest of
the collector can change without a look at the rules.
"""

from tierwatch_collector.api.callers import (
    DECIDES,
    READS,
    Decider,
    Reader,
    ScopedDatabaseNow,
    TeamDecider,
    needs,
    scoped_database,
)
from tierwatch_collector.approvals import tool_definitions
from tierwatch_collector.approvals.drafting import THIS_CALL_ONLY, expiry_time
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.audit.chain_check import ChainWatch
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.audit.retention import Horizon, Retention, horizon
from tierwatch_collector.auth.access import Permission
from tierwatch_collector.auth.caller import Caller
from tierwatch_collector.auth.scope import Scope
from tierwatch_collector.budgets import spending
from tierwatch_collector.calls.trust_domains import run_domains
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.policy.backtest.reach import is_unconditional, rules_for, stated_for
from tierwatch_collector.policy.backtest.reclassify import (
    Reclassified,
    ReclassifiedGroup,
    Reclassifier,
    recorded_policies,
)
from tierwatch_collector.policy.backtest.report import backtest
from tierwatch_collector.recovery.damage_watch import DamageWatch
from tierwatch_collector.store.arrivals import last_arrival
from tierwatch_collector.store.call_feed import CallFeed
from tierwatch_collector.store.cursors import Cursors
from tierwatch_collector.store.database import Database, StoreUnavailable
from tierwatch_collector.store.filters import (
    ActivityFilter,
    Filter,
    MemoryQuery,
    Paging,
    Text,
    Time,
)
from tierwatch_collector.store.patterns import as_re2
from tierwatch_collector.store.runs import chunks, in_runs

# fmt: off
__all__ = [  # noqa: RUF022
    # Reading calls.
    "CallFeed", "Cursors", "Database", "StoreUnavailable", "chunks", "in_runs", "run_domains",
    "spending", "as_re2", "last_arrival",
    # The ledger and what it records.
    "Entry", "Ledger", "ApprovalStore", "THIS_CALL_ONLY", "expiry_time", "tool_definitions",
    # Who decides on an approval.
    "Caller",
    # Whether the stored data is whole.
    "ChainWatch", "DamageWatch", "Horizon", "Retention", "horizon",
    # The policy in force, and what another policy would do to stored calls.
    "PolicySource", "backtest", "recorded_policies", "Reclassifier", "Reclassified",
    "ReclassifiedGroup", "is_unconditional", "rules_for", "stated_for",
    # Writing routes.
    "Decider", "Permission", "needs", "ActivityFilter", "Filter", "MemoryQuery", "Paging", "Text",
    "Time",
    # What a caller may see and decide.
    "Scope", "Reader", "TeamDecider", "ScopedDatabaseNow", "scoped_database", "READS", "DECIDES",
]
