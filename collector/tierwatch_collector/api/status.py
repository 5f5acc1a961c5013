"""The server's state, for the dashboard and for `tierwatch doctor`."""

from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter
from fastapi import Path as InPath

from tierwatch.api.doctor import BlindSpot, BlindSpots, Checkup, Receipt
from tierwatch.api.status import Deciders, Status
from tierwatch_collector.api.callers import (
    Follower,
    Reader,
    ScopedDatabaseNow,
    scoped,
    scoped_database,
)
from tierwatch_collector.auth.access import Permission
from tierwatch_collector.auth.token_file import TokenFile
from tierwatch_collector.common.clock import now
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.recovery.damage_watch import DamageWatch
from tierwatch_collector.store.arrivals import last_arrival
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import Text
from tierwatch_collector.store.runs import in_runs

_RECENT_RUNS = "(SELECT agent_run_id FROM changes ORDER BY revision DESC LIMIT 500)"
# Only a tool's latest call counts, so that a blind spot disappears as soon as it is fixed.
_BLIND_CALLS = f"""
    SELECT agent, tool_name,
           hex(argMax(trace_id, time)) AS trace, hex(argMax(span_id, time)) AS span
    FROM calls
    WHERE {in_runs(_RECENT_RUNS)} AND NOT imported AND outcome IN ('ok', 'error')
    GROUP BY agent, tool_name
    HAVING argMax(arguments_digest = '' AND basis != 'claimed', time)
    ORDER BY agent, tool_name LIMIT 200
"""
_TRACES = "(SELECT toFixedString(unhex(arrayJoin({traces:Array(String)})), 16))"
_BATCHES = f"SELECT DISTINCT writer, batch FROM trace_batches WHERE trace_id IN {_TRACES}"
_SCOPES = f"""
    SELECT hex(trace_id) AS trace, hex(span_id) AS span, scope FROM spans
    WHERE writer IN {{writers:Array(Int64)}} AND batch IN {{batches:Array(Int64)}}
      AND trace_id IN {_TRACES}
"""


def status_routes(
    whole_database: Database,
    policies: PolicySource,
    damage: DamageWatch,
    token_file: TokenFile,
    data_folder: Path,
    *,
    demo: bool,
) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Health"])
    release = version("tierwatch")

    def spans_of(traces: list[str], visible: Database) -> list[dict[str, Any]]:
        # The index of traces has no agent, so a limited caller's database has none of its rows.
        found = whole_database.rows(_BATCHES, traces=traces)
        writers, batches = ([row[name] for row in found] for name in ("writer", "batch"))
        return visible.rows(_SCOPES, traces=traces, writers=writers, batches=batches)

    @router.get("/doctor")
    def checkup(scope: Follower) -> Checkup:
        caller = scope.caller
        return Checkup(
            version=release,
            time=now(),
            token_name=caller.name,
            token_role=caller.role or "",
            data_folder=str(data_folder.absolute()),
            token_damage=token_file.damage(),
            store_problems=damage.problems(),
        )

    @router.get("/doctor/traces/{trace_id}")
    def receipt(
        trace_id: Annotated[str, InPath(pattern="^[0-9a-f]{32}$")],
        database: Annotated[Database, scoped_database(scoped(Permission.FOLLOW))],
    ) -> Receipt:
        """Whether any span of this trace is in the store."""
        return Receipt(stored=bool(spans_of([trace_id], database)))

    @router.get("/doctor/blind-spots")
    def blind_spots(
        database: Annotated[Database, scoped_database(scoped(Permission.READ_OWN))],
    ) -> BlindSpots:
        """Tools whose recent spans lack arguments. An agent's token sees only its own."""
        calls = database.rows(_BLIND_CALLS)
        spans = spans_of([call["trace"] for call in calls], database) if calls else []
        scopes = {(span["trace"], span["span"]): span["scope"] for span in spans}
        tools = defaultdict(list)
        for call in calls:
            scope = scopes.get((call["trace"], call["span"]), "")
            tools[call["agent"], scope].append(call["tool_name"])
        return BlindSpots(items=[BlindSpot(agent=a, scope=s, tools=tools[a, s]) for a, s in tools])

    @router.get("/status")
    def status(scope: Reader, database: ScopedDatabaseNow) -> Status:
        compiled, caller = policies.current, scope.caller
        return Status(
            version=release,
            time=now(),
            timezone=compiled.policy.timezone,
            policy_version=compiled.version,
            policy_error=policies.error_for(scope),
            last_span_at=last_arrival(database),
            demo=demo,
            token_name=caller.name,
            token_role=caller.role or "",
            teams=None if scope.sees_all else list(scope.teams),
        )

    @router.get("/deciders")
    def deciders(scope: Reader, agent: Text = "") -> Deciders:
        """Who answers this agent's requests, and acts on its alerts."""
        return Deciders(who=scope.who_decides(agent), you=scope.may_decide(agent))

    return router
