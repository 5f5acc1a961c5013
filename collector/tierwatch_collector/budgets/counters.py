"""Keeps the meters that are in use true to the store."""

import threading
from datetime import datetime, timedelta

import pyarrow as pa

from tierwatch.decision.checks.call import CallFacts
from tierwatch.decision.checks.routing import budget_covers
from tierwatch.policy.model import Budget, Policy
from tierwatch_collector.budgets import spending
from tierwatch_collector.budgets.counter import BudgetCounter, Stored
from tierwatch_collector.common.clock import microseconds, monotonic, now
from tierwatch_collector.common.columns import among
from tierwatch_collector.ingest.conventions import TOKENS
from tierwatch_collector.store.call_feed import CallFeed
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.runs import in_runs

# By then the gate's record of an admitted call is surely in the store.
_IN_FLIGHT = timedelta(minutes=1)
_IDLE = timedelta(minutes=10)
_OF_USAGE = ("agent", "service", "agent_run_id", "session_id", "user")


class BudgetCounters:
    """`lock` is the gate's. Change a meter's charges only under it."""

    def __init__(
        self, policy: Policy, database: Database, feed: CallFeed, lock: threading.Lock
    ) -> None:
        self._policy = policy
        self._database = database
        self._feed = feed
        self._lock = lock
        self._limited = [budget for budget in policy.budgets if budget.limit is not None]
        self._meters: dict[tuple[str, str], BudgetCounter] = {}
        self._refreshing = threading.Lock()

    def ready_for(self, call: CallFacts) -> list[BudgetCounter]:
        """The meters that cover a call, exact enough to decide on. May wait for the store."""
        return [
            self._ready(budget, spending.owner_of(budget, call.agent, call.agent_run_id, call.user))
            for budget in self._limited
            if budget_covers(budget, call.tool_name, call.risk_tier)
        ]

    def note_arrivals(self, spans: pa.Table) -> None:
        budgets = list(filter(spending.counts_usage, self._limited))
        if not (budgets and self._meters):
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
                if meter := self._meters.get((budget.name, owner)):
                    meter.arrived += tokens if budget.measure == "tokens" else cost or 0
                    if budget.measure == "cost" and cost is None:
                        meter.unpriced_at = monotonic()

    def note_changes(self, touched: pa.Table) -> None:
        if self._meters:
            groups = touched.group_by(["agent", "agent_run_id", "user"], use_threads=False)
            for key in groups.aggregate([]).to_pylist():
                for budget in self._limited:
                    if meter := self._meters.get((budget.name, spending.owner_of(budget, **key))):
                        meter.stale = True

    def refresh(self) -> None:
        """Returns when the meters have taken in all that was settled before this call."""
        with self._refreshing:
            with self._lock:
                idle = now() - _IDLE
                self._meters = {key: m for key, m in self._meters.items() if m.last_used > idle}
                stale = [meter for meter in self._meters.values() if meter.stale]
            for budget in self._limited:
                if meters := [meter for meter in stale if meter.budget is budget]:
                    self._read(budget, meters)

    def _ready(self, budget: Budget, owner: str) -> BudgetCounter:
        with self._lock:
            meter = self._meters.setdefault(
                (budget.name, owner), BudgetCounter(budget, owner, self._policy.timezone)
            )
            meter.last_used = now()
        with meter.reading:
            with self._lock:
                total, unread = meter.total(now()), meter.arrived - meter.taken_in
            is_over = spending.passes(total, budget.limit)
            may_be_over = (
                spending.passes(total + unread, budget.limit)
                or meter.unpriced_at > meter.settled_at
            )
            undecided = may_be_over and not is_over
            # Usage that another process took in never reaches `note_arrivals`.
            unseen = self._database.shared and spending.counts_usage(budget)
            if meter.stored is None or undecided or unseen:
                self._read(budget, [meter])
        return meter

    def _read(self, budget: Budget, meters: list[BudgetCounter]) -> None:
        """One query serves them all."""
        arrivals = [meter.arrived for meter in meters]
        if spending.counts_usage(budget):
            self._feed.wait()
        settled_at = self._feed.watermark
        settled = now() - timedelta(seconds=monotonic() - settled_at)
        # A running call stays in memory, where its end can release it at once.
        lease = spending.sliding_window(budget) if budget.measure == "concurrent_calls" else None
        horizon = settled - _IN_FLIGHT - (lease or timedelta())
        cutoffs = {meter.owner: max(meter.cutoff, horizon) for meter in meters}
        for meter in meters:
            meter.stale = False
        began = monotonic()
        stored = self._stored(budget, cutoffs)
        for meter, arrived in zip(meters, arrivals, strict=True):
            with self._lock:
                # A later read may have overtaken this one.
                if (cutoff := cutoffs[meter.owner]) >= meter.cutoff and began > meter.read_at:
                    meter.stored, meter.cutoff = stored.get(meter.owner, Stored()), cutoff
                    meter.taken_in, meter.read_at, meter.settled_at = arrived, began, settled_at
                    meter.admitted.forget_before(cutoff)

    def _stored(self, budget: Budget, cutoffs: dict[str, datetime]) -> dict[str, Stored]:
        """Each owner's charges, but for the calls that the gate admitted from its cutoff on."""
        conditions = ["owner IN {owners:Array(String)}", spending.in_window(budget)]
        if budget.per == "run":
            conditions.append(in_runs("{owners:Array(String)}"))
        if not spending.counts_usage(budget):
            cutoff = "transform(owner, {owners:Array(String)}, {cutoffs:Array(Int64)}, 0)"
            conditions.append(f"NOT (admitted AND toUnixTimestamp64Micro(began_at) >= {cutoff})")
        charges = spending.charges(budget, self._policy, " AND ".join(conditions))
        # A call whose amount cannot be read raises an alert. No setting could lift a refusal.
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
            owner.as_py(): Stored(
                times.values.to_numpy(),
                amounts.values.to_numpy(),
                dict(zip(models.as_py(), last_used.as_py(), strict=True)),
            )
            for owner, times, amounts, models, last_used in zip(*rows.columns, strict=True)
        }
