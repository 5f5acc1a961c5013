"""Keeps the gate's budget counters in step with the store, with as few queries as possible.

For example, a run may use 1,000 tokens and its counter has read 600. If spans with 100 more have
arrived since, the gate decides from memory. If 500 more have arrived, the run may be over its
limit, so the counter waits on the watermark and reads the exact total.
"""

import threading
from datetime import datetime, timedelta

import pyarrow as pa

from tierwatch.conventions.stock_spans import TOKENS
from tierwatch.decision.checks.call import CallFacts
from tierwatch.decision.checks.routing import budget_covers
from tierwatch.policy.model import Budget, Policy
from tierwatch_collector.budgets import spending
from tierwatch_collector.budgets.counter import BudgetCounter, StoredCharges
from tierwatch_collector.common.clock import microseconds, monotonic, now
from tierwatch_collector.common.columns import among
from tierwatch_collector.store.call_feed import CallFeed
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.runs import in_runs

# After this long, the decision span of an admitted call is certainly in the store.
_IN_FLIGHT = timedelta(minutes=1)
_IDLE = timedelta(minutes=10)
_OF_USAGE = ("agent", "service", "agent_run_id", "session_id", "user")


class BudgetCounters:
    """`lock` is the gate's. Change a counter's charges only under it."""

    def __init__(
        self, policy: Policy, database: Database, feed: CallFeed, lock: threading.Lock
    ) -> None:
        self._policy = policy
        self._database = database
        self._feed = feed
        self._lock = lock
        self._limited = [budget for budget in policy.budgets if budget.limit is not None]
        self._counters: dict[tuple[str, str], BudgetCounter] = {}
        self._refreshing = threading.Lock()

    def ready_for(self, call: CallFacts) -> list[BudgetCounter]:
        """Returns the counters that cover a call, exact enough to decide on. This may query."""
        return [
            self._ready(budget, spending.owner_of(budget, call.agent, call.agent_run_id, call.user))
            for budget in self._limited
            if budget_covers(budget, call.tool_name, call.risk_tier)
        ]

    def on_spans_stored(self, spans: pa.Table) -> None:
        budgets = list(filter(spending.counts_usage, self._limited))
        if not (budgets and self._counters):
            return
        present = [name for name in (*_OF_USAGE, *TOKENS, "cost") if name in spans.column_names]
        for usage in spans.select(present).filter(among(spans["kind"], ["model"])).to_pylist():
            # Cached tokens may be counted twice here. An upper bound is all that is needed.
            tokens, cost = sum(usage[name] for name in TOKENS), usage.get("cost")
            for budget in budgets:
                run = usage["agent_run_id"] or usage.get("session_id")
                owner = spending.owner_of(
                    budget, usage["agent"] or usage["service"], run, usage["user"]
                )
                if counter := self._counters.get((budget.name, owner)):
                    counter.usage_arrived += tokens if budget.measure == "tokens" else cost or 0
                    if budget.measure == "cost" and cost is None:
                        counter.unpriced_at = monotonic()

    def mark_stale(self, touched: pa.Table) -> None:
        if self._counters:
            groups = touched.group_by(["agent", "agent_run_id", "user"], use_threads=False)
            for key in groups.aggregate([]).to_pylist():
                for budget in self._limited:
                    owner = spending.owner_of(budget, **key)
                    if counter := self._counters.get((budget.name, owner)):
                        counter.stale = True

    def refresh(self) -> None:
        """Returns when the counters include every call that was stored before this was called."""
        with self._refreshing:
            with self._lock:
                idle = now() - _IDLE
                self._counters = {key: c for key, c in self._counters.items() if c.last_used > idle}
                stale = [counter for counter in self._counters.values() if counter.stale]
            for budget in self._limited:
                if counters := [counter for counter in stale if counter.budget is budget]:
                    self._read(budget, counters)

    def _ready(self, budget: Budget, owner: str) -> BudgetCounter:
        with self._lock:
            counter = self._counters.setdefault(
                (budget.name, owner), BudgetCounter(budget, owner, self._policy.timezone)
            )
            counter.last_used = now()
        with counter.read_lock:
            with self._lock:
                total, unread = counter.total(now()), counter.usage_arrived - counter.usage_at_read
            is_over = spending.passes(total, budget.limit)
            may_be_over = (
                spending.passes(total + unread, budget.limit)
                or counter.unpriced_at > counter.watermark
            )
            undecided = may_be_over and not is_over
            # Spans that another process stored never reach `on_spans_stored`.
            unseen = self._database.shared and spending.counts_usage(budget)
            if counter.stored is None or undecided or unseen:
                self._read(budget, [counter])
        return counter

    def _read(self, budget: Budget, counters: list[BudgetCounter]) -> None:
        """Reads the stored charges of all these counters in one query."""
        arrivals = [counter.usage_arrived for counter in counters]
        if spending.counts_usage(budget):
            self._feed.wait()
        watermark = self._feed.watermark
        complete_until = now() - timedelta(seconds=monotonic() - watermark)
        # A running call stays in memory, where its end can release it at once.
        lease = spending.sliding_window(budget) if budget.measure == "concurrent_calls" else None
        horizon = complete_until - _IN_FLIGHT - (lease or timedelta())
        cutoffs = {counter.owner: max(counter.cutoff, horizon) for counter in counters}
        for counter in counters:
            counter.stale = False
        began = monotonic()
        stored = self._stored(budget, cutoffs)
        for counter, usage_arrived in zip(counters, arrivals, strict=True):
            with self._lock:
                # A later read may have overtaken this one.
                if (cutoff := cutoffs[counter.owner]) >= counter.cutoff and began > counter.read_at:
                    counter.stored = stored.get(counter.owner, StoredCharges())
                    counter.cutoff, counter.usage_at_read = cutoff, usage_arrived
                    counter.read_at, counter.watermark = began, watermark
                    counter.admitted.forget_before(cutoff)

    def _stored(self, budget: Budget, cutoffs: dict[str, datetime]) -> dict[str, StoredCharges]:
        """Each owner's charges, without the calls that the gate admitted since its cutoff."""
        conditions = ["owner IN {owners:Array(String)}", spending.in_window(budget)]
        if budget.per == "run":
            conditions.append(in_runs("{owners:Array(String)}"))
        if not spending.counts_usage(budget):
            cutoff = "transform(owner, {owners:Array(String)}, {cutoffs:Array(Int64)}, 0)"
            conditions.append(f"NOT (admitted AND toUnixTimestamp64Micro(began_at) >= {cutoff})")
        charges = spending.charges(budget, self._policy, " AND ".join(conditions))
        # Only a missing price refuses calls, because adding the price ends that. An argument that
        # cannot be read raises an alert instead, because no setting could end the refusals.
        unpriced = "uncounted" if budget.measure == "cost" else "false"
        start, end = spending.window_around(budget, now(), self._policy.timezone)
        grouping = "owner, toStartOfSecond(at)" if spending.sliding_window(budget) else "owner"
        rows = self._database.table(
            f"""
            SELECT owner, groupArray(latest) AS times, groupArray(total) AS amounts,
                   maxMapIf([name], [latest], unpriced).1, maxMapIf([name], [latest], unpriced).2
            FROM (
                SELECT owner, {unpriced} AS unpriced,
                       if(unpriced, CAST(source, 'String'), '') AS name,
                       toUnixTimestamp64Micro(max(at)) AS latest, sum(amount) AS total
                FROM {charges.sql} GROUP BY {grouping}, unpriced, name
            )
            GROUP BY owner
            """,
            **charges.parameters,
            owners=list(cutoffs),
            cutoffs=list(map(microseconds, cutoffs.values())),
            start=start,
            end=end,
        )
        return {
            owner.as_py(): StoredCharges(
                times.values.to_numpy(),
                amounts.values.to_numpy(),
                dict(zip(models.as_py(), last_used.as_py(), strict=True)),
            )
            for owner, times, amounts, models, last_used in zip(*rows.columns, strict=True)
        }
