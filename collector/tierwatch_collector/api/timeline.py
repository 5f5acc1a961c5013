"""One run, step by step."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from tierwatch.api.activity import Timeline, Usage
from tierwatch.api.calls import RecordedCall
from tierwatch.pseudonyms import spellings
from tierwatch_collector.api.callers import reading_router
from tierwatch_collector.api.calls import CallQuery, as_call, page_of, rows_in_order
from tierwatch_collector.common.errors import NotFound
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import Paging, Text
from tierwatch_collector.store.runs import in_runs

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


class TimelineQuery(Paging):
    agent_run_id: Annotated[Text, Field(min_length=1)]


def timeline_routes(database: Database) -> APIRouter:
    router = reading_router("Calls")

    @router.get("/timeline")
    def timeline(query: Annotated[TimelineQuery, Query()]) -> Timeline:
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

    return router
