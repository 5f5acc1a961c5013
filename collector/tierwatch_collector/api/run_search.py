"""Finds runs by their ids, so that they can be checked against test cases."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from tierwatch.api.base import Page
from tierwatch.api.runs import CallCount, RecordedRun, RunSearch
from tierwatch_collector.api.callers import reading_router
from tierwatch_collector.budgets.spending import as_re2
from tierwatch_collector.common.clock import END_OF_TIME, EPOCH
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import ActivityFilter
from tierwatch_collector.store.runs import chunks, in_runs

_PAGE_SIZE = 500


def run_search_routes(database: Database) -> APIRouter:
    router = reading_router("Calls")

    @router.post("/runs/search")
    def search_runs(
        search: RunSearch, scope: Annotated[ActivityFilter, Query()]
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
