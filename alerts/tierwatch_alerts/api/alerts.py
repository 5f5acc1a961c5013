"""Reading alerts."""

from typing import Annotated, ClassVar

from fastapi import APIRouter, Query

from tierwatch.api.alerts import Alert, AlertCounts, AlertHistory, AlertState, Severity
from tierwatch.api.base import Page
from tierwatch_alerts.engine.engine import Engine
from tierwatch_alerts.engine.store import AlertReader
from tierwatch_alerts.notify.links import Addresses
from tierwatch_alerts.notify.outbox import Outbox
from tierwatch_collector.common.clock import microseconds
from tierwatch_collector.interface import Filter, Paging, ScopedDatabaseNow, Text, Time


class AlertFilter(Filter):
    rule: Text | None = None
    agent: Text | None = None
    agent_run_id: Text | None = None
    environment: Text | None = None
    severity: Severity | None = None
    state: AlertState | None = None
    since: Time | None = None
    """Inclusive, by the calls' own time. A time with no offset is UTC."""
    until: Time | None = None
    """Exclusive."""

    conditions: ClassVar[dict[str, str]] = {
        "since": "last_seen >= {since:DateTime64(6)}",
        "until": "first_seen < {until:DateTime64(6)}",
    }


class AlertQuery(AlertFilter, Paging):
    pass


def alert_routes(engine: Engine, outbox: Outbox, addresses: Addresses) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Alerts"])

    @router.get("/alerts")
    def alerts(query: Annotated[AlertQuery, Query()], database: ScopedDatabaseNow) -> Page[Alert]:
        """The most recently opened first."""
        engine.evaluate_now()
        condition, parameters = query.sql()
        if position := query.position(int, str):
            parameters |= {"at": position[0], "id": f"alt_{position[1]}"}
            condition += (
                " AND (opened_at, id) < (fromUnixTimestamp64Micro({at:Int64}), {id:String})"
            )
        found = AlertReader(database).select(
            f"{condition} ORDER BY opened_at DESC, id DESC LIMIT {query.limit + 1}", **parameters
        )
        page = Page[Alert](items=list(map(addresses.linked, found[: query.limit])))
        if len(found) > query.limit:
            last = page.items[-1]
            page.next_cursor = f"{microseconds(last.opened_at)}.{last.id.removeprefix('alt_')}"
        return page

    @router.get("/alerts/counts")
    def alert_counts(
        query: Annotated[AlertFilter, Query()], database: ScopedDatabaseNow
    ) -> AlertCounts:
        engine.evaluate_now()
        condition, parameters = query.sql()
        items = AlertReader(database).count(condition, **parameters)
        still_open = [item for item in items if item.state is AlertState.OPEN]
        return AlertCounts(
            by_state={s: sum(i.count for i in items if i.state is s) for s in AlertState},
            open_by_severity={
                s: sum(i.count for i in still_open if i.severity is s) for s in Severity
            },
            items=items,
        )

    @router.get("/alerts/{alert_id}")
    def alert(alert_id: Text, database: ScopedDatabaseNow) -> Alert:
        return addresses.linked(AlertReader(database).get(alert_id))

    @router.get("/alerts/{alert_id}/history")
    def alert_history(alert_id: Text, database: ScopedDatabaseNow) -> AlertHistory:
        """What people and the server did about the alert, and which receivers were notified."""
        actions = engine.store.history(AlertReader(database).get(alert_id))
        return AlertHistory(actions=actions, deliveries=list(outbox.about([alert_id])))

    return router
