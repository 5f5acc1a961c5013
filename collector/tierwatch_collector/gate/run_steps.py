"""The steps that recent runs have taken, ready for the gate."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field

import pyarrow as pa

from tierwatch.decision.checks.call import CallFacts
from tierwatch.decision.checks.history import Steps
from tierwatch.decision.checks.routing import is_step
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Outcome
from tierwatch_collector.calls.stored_calls import CALL_COLUMNS, stored_calls
from tierwatch_collector.common.columns import among, mask
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.runs import in_runs

_RUNS_KEPT = 20_000
_STORED = f"""
    SELECT outermost, {", ".join(CALL_COLUMNS)} FROM calls WHERE outcome = 'ok' AND {in_runs()}
"""


@dataclass
class _Run:
    steps: Steps
    loaded: bool = False
    loading: threading.Lock = field(default_factory=threading.Lock)


class RunSteps:
    """Steps only add up, so the store, the settler and the gate may each report the same one."""

    def __init__(self, policy: Policy, database: Database, lock: threading.Lock) -> None:
        self._policy = policy
        self._database = database
        self._lock = lock
        # By run, and then by the agent whose token asks. With no such token, by "".
        self._runs: OrderedDict[str, dict[str, _Run]] = OrderedDict()

    def ready(self, agent_run_id: str, holder: str) -> Steps:
        """May wait for the store. Use the result only under the gate's lock."""
        with self._lock:
            run = self._runs.setdefault(agent_run_id, {}).setdefault(
                holder, _Run(Steps(self._policy))
            )
            self._runs.move_to_end(agent_run_id)
            if len(self._runs) > _RUNS_KEPT:
                self._runs.popitem(last=False)
        with run.loading:
            if not run.loaded:
                if self._is_stored(agent_run_id):
                    self.note_settled(self._database.table(_STORED, runs=[agent_run_id]))
                run.loaded = True
        return run.steps

    def note_settled(self, calls: pa.Table) -> None:
        if self._runs and self._policy.sequences:
            runs = filter(self._runs.__contains__, calls["agent_run_id"].unique().to_pylist())
            tools = (t for t in calls["tool_name"].unique().to_pylist() if is_step(t, self._policy))
            steps = among(calls["tool_name"], tools) & among(calls["outcome"], [Outcome.OK])
            steps &= among(calls["agent_run_id"], runs) & mask(calls["outermost"])
            for call in stored_calls(calls.filter(steps)):
                self.record(call, vouched=call.vouched)

    def record(self, call: CallFacts, *, vouched: bool) -> None:
        with self._lock:
            for holder, run in self._runs.get(call.agent_run_id, {}).items():
                if holder == call.agent or not (holder or vouched):
                    run.steps.record(call)

    def _is_stored(self, agent_run_id: str) -> bool:
        """Most runs are new, and this answers much sooner than a search for their calls."""
        sql = "SELECT 1 FROM runs WHERE agent_run_id = {run:String} LIMIT 1"
        return bool(self._database.rows(sql, run=agent_run_id))
