"""What people do about alerts. Each action needs a named token."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from tierwatch.api.alerts import Acknowledgement, Alert, Resolution, Silence, SilenceRequest
from tierwatch.api.base import Page
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_alerts.notify.links import Addresses
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Invalid
from tierwatch_collector.interface import (
    THIS_CALL_ONLY,
    Decider,
    MemoryQuery,
    Permission,
    PolicySource,
    Text,
    expiry_time,
    needs,
)

LONGEST_SILENCE = timedelta(days=30)


class SilenceQuery(MemoryQuery):
    state: Literal["active", "expired", "ended"] | None = None


def life_cycle_routes(store: AlertStore, policies: PolicySource, addresses: Addresses) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Alerts"])

    def redacted(text: str) -> str:
        return policies.current.redaction.text(text)

    @router.post("/alerts/{alert_id}/acknowledge")
    def acknowledge(alert_id: Text, caller: Decider, body: Acknowledgement | None = None) -> Alert:
        note = redacted(body.note if body else "")
        return addresses.linked(store.acknowledge(alert_id, caller.name, note))

    @router.post("/alerts/{alert_id}/silence")
    def silence(alert_id: Text, caller: Decider, body: SilenceRequest) -> Alert:
        """Also covers similar alerts in other runs. The silence's `scope` describes them."""
        until = _silence_end(body.expiry.strip())
        return addresses.linked(store.silence(alert_id, caller.name, redacted(body.reason), until))

    @router.post("/alerts/{alert_id}/resolve")
    def resolve(alert_id: Text, caller: Decider, body: Resolution) -> Alert:
        resolved = store.resolve(alert_id, caller.name, body.disposition, redacted(body.note))
        return addresses.linked(resolved)

    @router.get("/silences", dependencies=[needs(Permission.READ)])
    def silences(query: Annotated[SilenceQuery, Query()]) -> Page[Silence]:
        """The newest first."""
        return query.page(store.silences.newest_first(), "id")

    @router.post("/silences/{silence_id}/end")
    def end_silence(silence_id: Text, caller: Decider) -> Silence:
        """Ends a silence early, which reopens the alerts that it covered."""
        return store.end_silence(silence_id, caller.name)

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
