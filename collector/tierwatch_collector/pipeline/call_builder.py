"""Follows new spans, and keeps `calls` and `usage` up to date with them. This is the `CallFeed`.

Each writer of spans numbers its batches, and the builder keeps one cursor for each writer. For
example, writer 7 has stored batches 1 to 12, and its cursor is at 10. One *step* then:

1. reads every trace that has a span in batch 11 or 12, with the trace's older spans;
2. derives the calls that changed (`calls/`), and lists their runs in `changes`;
3. judges approvals, sequences and request ids in those runs (`verdicts/`);
4. stores the calls and usage under one new revision, and passes the calls to the listeners;
5. moves the cursor to 12. This comes last, so a crash repeats the step and never skips it.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa

from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Outcome, Verdict
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.calls.derive import derive
from tierwatch_collector.calls.trace_reader import TraceReader
from tierwatch_collector.common.clock import Revisions, monotonic
from tierwatch_collector.common.columns import Columns, among, mask
from tierwatch_collector.common.loops import Loops
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.store import changes
from tierwatch_collector.store.call_feed import BuiltCalls
from tierwatch_collector.store.cursors import Cursors
from tierwatch_collector.store.damage import detached_parts
from tierwatch_collector.store.database import Database, StaleRead
from tierwatch_collector.store.missing_batches import Batch, MissingBatches
from tierwatch_collector.verdicts.replay import depends_on_history
from tierwatch_collector.verdicts.revision import judge_in_context

# A batch has up to 512 spans, so this bounds the memory of one step.
BATCHES_IN_A_STEP = 64
_LONGEST_PAUSE_SECONDS = 0.75


class CallBuilder:
    def __init__(
        self,
        database: Database,
        policies: PolicySource,
        approvals: ApprovalStore,
        flush_journal: Callable[[], dict[int, int]],
    ) -> None:
        self._database = database
        self._policies = policies
        self._approvals = approvals
        self.traces = TraceReader(database)
        # "settle" is the name under which existing stores keep these cursors.
        self._cursors = Cursors(database, "settle")
        if any(part.table == "cursors" for part in detached_parts(database)):
            # Cursors were lost, so skip the batches that were read before. Deriving them again
            # would judge them by today's policy, and could page people.
            rows = database.rows(
                "SELECT writer, max(batch) AS last FROM trace_batches GROUP BY ALL"
            )
            self._cursors.advance({str(row["writer"]): row["last"] for row in rows})
        self.missing = MissingBatches(database)
        # The last revision that this process wrote to `changes`.
        self._last_change = 0
        latest = database.row("SELECT max(revision) AS latest FROM changes")["latest"]
        self._revisions = Revisions(latest)
        # A failed step may have stored some of its rows, so the next step rewrites all of its own.
        self._last_step_failed = True
        self._lock = threading.Lock()
        self._built_version: int | None = None
        self._flush_journal = flush_journal
        self._requested = threading.Event()
        self._subscribers: list[Callable[[], None]] = []
        self.watermark = monotonic()
        # These get each step's calls before its cursor moves, so a crash may repeat a step to them.
        self.listeners: list[Callable[[BuiltCalls], None]] = []

    @property
    def revision(self) -> int:
        return self._cursors["revision"]

    @property
    def positions(self) -> dict[int, int]:
        """The last batch of each writer that the builder has processed."""
        return {int(name): at for name, at in self._cursors.positions.items() if name.isdecimal()}

    @contextmanager
    def paused(self) -> Iterator[int]:
        with self._lock:
            yield self.revision

    def start(self, loops: Loops) -> None:
        loops.start("calls", self._build_and_pause, every=0.5, wake=self._requested)

    def request(self) -> None:
        self._requested.set()

    def subscribe(self, callback: Callable[[], None]) -> None:
        self._subscribers.append(callback)

    def wait(self) -> None:
        """The waiting thread takes any steps that are due, so that it also sees their errors."""
        began = monotonic()
        self._flush_journal()
        version = self._database.version("spans")
        if version is None or version != self._built_version:
            heads = self._heads()
            # A span that has just arrived looks unapproved without the gate's answer before it.
            heads |= self._flush_journal()
            while self._next_batches(heads):
                with self._lock:
                    self._step(self._next_batches(heads))
        late = self.missing.reappeared()
        for start in range(0, len(late), BATCHES_IN_A_STEP):
            with self._lock:
                self._step(late[start : start + BATCHES_IN_A_STEP], are_late=True)
        self.watermark, self._built_version = max(self.watermark, began), version
        self._notify_subscribers()

    def require_visible(self) -> None:
        expected = self._last_change
        self._database.sync("changes", "runs", "call_revisions", "usage_revisions", "run_events")
        sql = "SELECT 1 FROM changes WHERE revision >= {expected:Int64} LIMIT 1"
        if expected and not self._database.rows(sql, expected=expected):
            raise StaleRead("the store does not show the calls that were just written")

    def restore(self, calls: pa.Table, usage: pa.Table) -> None:
        """Stores rows that a rebuild derived again. The caller must hold `paused()`."""
        revision = self._revisions.next()
        touched = pa.concat_tables(
            [rows.select([*changes.OWNERS, "time"]) for rows in (calls, usage)],
            promote_options="default",
        )
        # The change names no agent, so the rules do not take it as a sign that the agent is active.
        anonymous = touched.drop_columns("agent").append_column(
            "agent", pa.repeat("", len(touched))
        )
        changes.record(self._database, anonymous, revision, set())
        self._store(calls, usage, revision)
        self._notify_listeners(BuiltCalls(revision, calls, touched))
        self._cursors.advance({"revision": revision})
        self._notify_subscribers()

    def _build_and_pause(self) -> None:
        """Each step has a fixed cost, so under load a pause makes the steps fewer and larger."""
        began = monotonic()
        self.wait()
        self._requested.wait(min(monotonic() - began, _LONGEST_PAUSE_SECONDS))

    def _notify_subscribers(self) -> None:
        for callback in self._subscribers:
            callback()

    def _heads(self) -> dict[int, int]:
        """The last batch that each writer has stored."""
        heads = self.traces.heads()
        self._database.sync("spans")
        rows = self._database.rows("SELECT writer, max(batch) AS batch FROM spans GROUP BY writer")
        # Sync again, because a replica may have fetched a later batch before an earlier one.
        self._database.sync("spans")
        return heads | {r["writer"]: max(r["batch"], heads.get(r["writer"], 0)) for r in rows}

    def _next_batches(self, heads: Mapping[int, int]) -> list[Batch]:
        positions = {writer: self._cursors[str(writer)] for writer in heads}
        behind = [writer for writer in heads if heads[writer] > positions[writer]]
        batches: list[Batch] = []
        for writer in behind:
            share = max(BATCHES_IN_A_STEP // len(behind), 1)
            last = min(heads[writer], positions[writer] + share)
            batches += [(writer, batch) for batch in range(positions[writer] + 1, last + 1)]
        return batches

    def _step(self, batches: list[Batch], *, are_late: bool = False) -> None:
        if not batches:
            return
        # The stored calls of a late batch's traces may or may not include that batch.
        rewrite_all, self._last_step_failed = self._last_step_failed or are_late, True
        revision = self._revisions.next()
        unread: set[Batch] = set()
        traces = self.traces.whole_traces(batches, self.positions, unread.update)
        if len(traces["is_new"]):
            self._notify_listeners(self._revise(traces, batches, revision, rewrite_all))
        # Record unread batches before the cursor moves, so that a crash cannot forget them.
        self.missing.add(unread)
        self.missing.remove(set(batches) - unread)
        self._cursors.advance(
            {str(writer): last for writer, last in batches} | {"revision": revision}
        )
        self._last_step_failed = False
        self._notify_subscribers()

    def _revise(
        self, traces: Columns, batches: list[Batch], revision: int, rewrite_all: bool
    ) -> BuiltCalls:
        policy = self._policies.current.policy
        derived = derive(traces, policy, rewrite_all=rewrite_all)
        calls, touched = derived.calls, derived.touched
        changes.record(self._database, touched, revision, self.runs_with_history(calls, policy))

        changed_runs = len(touched["agent_run_id"].unique())
        if runs := changes.runs_with_history(self._database, revision, changed_runs):
            calls, rejudged = judge_in_context(calls, runs, self._database, policy, self._approvals)
            in_other_runs = rejudged.filter(~among(rejudged["agent_run_id"], runs))
            changes.record(self._database, in_other_runs, revision, set())
            calls = pa.concat_tables([calls, rejudged])
        self._store(calls, derived.usage, revision)
        if derived.has_run_events:
            changes.copy_run_events(self._database, batches)
        return BuiltCalls(revision, calls, touched)

    def _store(self, calls: pa.Table, usage: pa.Table, revision: int) -> None:
        # Calls and verdicts go in one insert, so that no reader sees a call without its verdict.
        self._database.insert("call_revisions", changes.with_revision(calls, revision))
        self._database.insert("usage_revisions", changes.with_revision(usage, revision))
        ran = ~among(calls["outcome"], [Outcome.BLOCKED]) & ~mask(calls["superseded"])
        spent = ran & among(calls["approval_verdict"], [Verdict.VERIFIED])
        self._approvals.mark_used(calls["approval_id"].filter(spent).unique().to_pylist())

    def _notify_listeners(self, step: BuiltCalls) -> None:
        for listener in self.listeners:
            listener(step)
        if step.touched.num_rows:
            self._last_change = step.revision

    def runs_with_history(self, calls: pa.Table, policy: Policy) -> set[str]:
        runs = calls["agent_run_id"]
        with_approvals = filter(self._approvals.has_run, runs.unique().to_pylist())
        return {
            *with_approvals,
            *runs.filter(depends_on_history(calls, policy)).unique().to_pylist(),
        }
