"""What people do about alerts. Each action needs a named token."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query

from tierwatch.api.alerts import Acknowledgement, Alert, Resolution, Silence, SilenceRequest
from tierwatch.api.base import Page
from tierwatch_alerts.engine.store import AlertReader, AlertStore
from tierwatch_alerts.notify.links import Addresses
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Invalid, NotFound
from tierwatch_collector.interface import (
    DECIDES,
    THIS_CALL_ONLY,
    Database,
    MemoryQuery,
    PolicySource,
    Reader,
    TeamDecider,
    Text,
    expiry_time,
    scoped_database,
)

LONGEST_SILENCE = timedelta(days=30)


class SilenceQuery(MemoryQuery):
    state: Literal["active", "expired", "ended"] | None = None


def _alerts_decider(
    alert_id: Text,
    scope: TeamDecider,
    database: Annotated[Database, scoped_database(DECIDES, waits=False)],
) -> str:
    scope.require_decider(AlertReader(database).get(alert_id).agent)
    return scope.caller.name


# The name of a caller who may act on the alert in the path.
Actor = Annotated[str, Depends(_alerts_decider)]


def life_cycle_routes(store: AlertStore, policies: PolicySource, addresses: Addresses) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Alerts"])

    def redacted(text: str) -> str:
        return policies.current.redaction.text(text)

    @router.post("/alerts/{alert_id}/acknowledge")
    def acknowledge(alert_id: Text, actor: Actor, body: Acknowledgement | None = None) -> Alert:
        note = redacted(body.note if body else "")
        return addresses.linked(store.acknowledge(alert_id, actor, note))

    @router.post("/alerts/{alert_id}/silence")
    def silence(alert_id: Text, actor: Actor, body: SilenceRequest) -> Alert:
        """Also covers similar alerts in other runs. The silence's `scope` describes them."""
        until = _silence_end(body.expiry.strip())
        return addresses.linked(store.silence(alert_id, actor, redacted(body.reason), until))

    @router.post("/alerts/{alert_id}/resolve")
    def resolve(alert_id: Text, actor: Actor, body: Resolution) -> Alert:
        resolved = store.resolve(alert_id, actor, body.disposition, redacted(body.note))
        return addresses.linked(resolved)

    @router.get("/silences")
    def silences(query: Annotated[SilenceQuery, Query()], scope: Reader) -> Page[Silence]:
        """The newest first."""
        visible = (each for each in store.silences.newest_first() if scope.sees(each.agent))
        return query.page(visible, "id")

    @router.post("/silences/{silence_id}/end")
    def end_silence(silence_id: Text, scope: TeamDecider) -> Silence:
        """Ends a silence early, which reopens the alerts that it covered."""
        if not scope.sees(agent := store.silences.get(silence_id).agent):
            raise NotFound("there is no silence with that id")
        scope.require_decider(agent)
        return store.end_silence(silence_id, scope.caller.name)

    return router


def _silence_end(expiry: str) -> datetime:
    asked_at = now()
    if expiry not in ("", THIS_CALL_ONLY):
        with suppress(Invalid):
            if (until := expiry_time(expiry, asked_at)) <= asked_at + LONGEST_SILENCE:
                return until
    raise Invalid(
        "expiry must be a duration such as 2h, or a future time with its offset from UTC,"
        f" and at most {LONGEST_SILENCE.days} days away"
    )
