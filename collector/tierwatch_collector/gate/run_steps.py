"""Keeps in memory which steps of the policy's sequences each recent run has taken."""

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
    """Recording a step twice is harmless, so the store and the gate may both report it."""

    def __init__(self, policy: Policy, database: Database, lock: threading.Lock) -> None:
        self._policy = policy
        self._database = database
        self._lock = lock
        # The keys are the run and then the agent whose token asks, or "" without such a token. One
        # agent's steps must not unlock another agent's calls.
        self._runs: OrderedDict[str, dict[str, _Run]] = OrderedDict()

    def ready(self, agent_run_id: str, token_agent: str) -> Steps:
        """Returns the run's steps, which may need a query. Use them only under the gate's lock."""
        with self._lock:
            run = self._runs.setdefault(agent_run_id, {}).setdefault(
                token_agent, _Run(Steps(self._policy))
            )
            self._runs.move_to_end(agent_run_id)
            if len(self._runs) > _RUNS_KEPT:
                self._runs.popitem(last=False)
        with run.loading:
            if not run.loaded:
                if self._is_stored(agent_run_id):
                    self.on_calls_built(self._database.table(_STORED, runs=[agent_run_id]))
                run.loaded = True
        return run.steps

    def on_calls_built(self, calls: pa.Table) -> None:
        if self._runs and self._policy.sequences:
            runs = filter(self._runs.__contains__, calls["agent_run_id"].unique().to_pylist())
            tools = (t for t in calls["tool_name"].unique().to_pylist() if is_step(t, self._policy))
            steps = among(calls["tool_name"], tools) & among(calls["outcome"], [Outcome.OK])
            steps &= among(calls["agent_run_id"], runs) & mask(calls["outermost"])
            for call in stored_calls(calls.filter(steps)):
                self.record(call, authenticated=call.vouched)

    def record(self, call: CallFacts, *, authenticated: bool) -> None:
        with self._lock:
            for token_agent, run in self._runs.get(call.agent_run_id, {}).items():
                if token_agent == call.agent or not (token_agent or authenticated):
                    run.steps.record(call)

    def _is_stored(self, agent_run_id: str) -> bool:
        """Most runs are new, and this lookup is much cheaper than a search for their calls."""
        sql = "SELECT 1 FROM runs WHERE agent_run_id = {run:String} LIMIT 1"
        return bool(self._database.rows(sql, run=agent_run_id))
