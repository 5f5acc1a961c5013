"""Shows one run step by step, and finds runs by their ids."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field

from tierwatch.api.activity import Timeline, Usage
from tierwatch.api.base import Page
from tierwatch.api.calls import RecordedCall
from tierwatch.api.runs import CallCount, RecordedRun, RunSearch
from tierwatch.pseudonyms import spellings
from tierwatch_collector.api.callers import ScopedDatabase
from tierwatch_collector.api.calls import CallQuery, as_call, page_of, rows_in_order
from tierwatch_collector.common.clock import END_OF_TIME, EPOCH
from tierwatch_collector.common.errors import NotFound
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import ActivityFilter, Paging, Text
from tierwatch_collector.store.patterns import as_re2
from tierwatch_collector.store.runs import chunks, in_runs

_PAGE_SIZE = 500
_WHO = "agent, user, environment, time"
_RUN = f"""
    SELECT count() AS events, min(time) AS first_seen, max(ended_at) AS last_seen,
           arraySort(groupUniqArrayIf(20)(agent, agent != '')) AS agents,
           arraySort(groupUniqArrayIf(20)(user, user != '')) AS users,
           arraySort(groupUniqArrayIf(20)(environment, environment != '')) AS environments,
           arraySort(groupUniqArrayIf(20)(repository, repository != '')) AS repositories,
           argMaxIf(run_state, (ended_at, run_state != 'started'), run_state != '') AS state
    FROM (
        SELECT {_WHO}, ended_at, '' AS run_state, repository FROM calls WHERE {in_runs()}
        UNION ALL SELECT {_WHO}, time, '', '' FROM usage WHERE {in_runs()}
        UNION ALL SELECT {_WHO}, ended_at, run_state, '' FROM run_events
                  WHERE agent_run_id IN {{runs:Array(String)}}
    )
"""
# The index of runs is the same for every caller, and a page's cursor is one of its ids.
_IS_VISIBLE = """agent_run_id IN (
    SELECT agent_run_id FROM calls UNION ALL SELECT agent_run_id FROM usage
    UNION ALL SELECT agent_run_id FROM run_events
)"""


class TimelineQuery(Paging):
    agent_run_id: Annotated[Text, Field(min_length=1)]


def run_routes() -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Calls"])

    @router.get("/timeline")
    def timeline(query: Annotated[TimelineQuery, Query()], database: ScopedDatabase) -> Timeline:
        run = database.row(_RUN, runs=list(spellings(query.agent_run_id)))
        if not run["events"]:
            raise NotFound("there is no run with that id")
        oldest_first = CallQuery(**query.model_dump(), order="oldest")
        events: list[RecordedCall | Usage] = [
            *map(as_call, rows_in_order(database, "calls", oldest_first)),
            *map(Usage.model_validate, rows_in_order(database, "usage", oldest_first)),
        ]
        events.sort(key=lambda event: (event.time, event.trace_id, event.span_id))
        return Timeline.model_validate(run | dict(page_of(events, query.limit)))

    @router.post("/runs/search")
    def search_runs(
        search: RunSearch, scope: Annotated[ActivityFilter, Query()], database: ScopedDatabase
    ) -> Page[RecordedRun]:
        """Lists runs in the order of their ids. Even an empty page may have another after it."""
        ids = _matching_ids(database, search, scope)
        page = next(chunks(ids[:_PAGE_SIZE]), [])
        return Page(
            items=_recorded(database, page, scope) if page else [],
            next_cursor=page[-1] if len(page) < len(ids) else None,
        )

    return router


def _matching_ids(database: Database, search: RunSearch, scope: ActivityFilter) -> list[str]:
    rows = database.rows(
        f"""
        SELECT DISTINCT agent_run_id FROM runs
        WHERE agent_run_id > {{after:String}} AND match(agent_run_id, {{patterns:String}})
          AND last_seen >= {{since:DateTime64(6)}} AND first_seen < {{until:DateTime64(6)}}
          AND {_IS_VISIBLE if database.is_restricted else "true"}
        ORDER BY agent_run_id LIMIT {_PAGE_SIZE + 1}
        """,
        after=search.cursor or "",
        patterns=as_re2(tuple(search.patterns)),
        since=scope.since or EPOCH,
        until=scope.until or END_OF_TIME,
    )
    return [row["agent_run_id"] for row in rows]


def _recorded(database: Database, ids: list[str], scope: ActivityFilter) -> list[RecordedRun]:
    condition, parameters = scope.sql()

    def select(sql: str) -> list[dict[str, Any]]:
        return database.rows(sql, **parameters, runs=ids)

    # A run that called no tool is known by its own spans, or by its use of a model.
    seen = select(
        f"""
        SELECT DISTINCT agent_run_id FROM usage WHERE {in_runs()} AND {condition}
        UNION ALL
        SELECT DISTINCT agent_run_id FROM run_events
        WHERE agent_run_id IN {{runs:Array(String)}} AND {condition}
        """
    )
    runs: dict[str, list[CallCount]] = {row["agent_run_id"]: [] for row in seen}
    groups = select(
        f"""
        SELECT agent_run_id, tool_name, risk_tier, outcome, count() AS count,
               argMin(map('target', target, 'reason', reason), time) AS first
        FROM calls WHERE {in_runs()} AND {condition}
        GROUP BY agent_run_id, tool_name, risk_tier, outcome ORDER BY min(time)
        """
    )
    for row in groups:
        runs.setdefault(row["agent_run_id"], []).append(CallCount(**row, **row["first"]))
    return [RecordedRun(agent_run_id=run, calls=runs[run]) for run in ids if run in runs]
