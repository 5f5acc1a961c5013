"""The routes for tierwatch's own health."""

from fastapi import APIRouter

from tierwatch.api.health import Health, ReceiverTest
from tierwatch_alerts.health import Watchdog
from tierwatch_alerts.notify.dispatcher import Dispatcher
from tierwatch_collector.interface import Reader, ScopedDatabaseNow, TeamDecider, Text


def health_routes(watchdog: Watchdog, dispatcher: Dispatcher) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Health"])

    @router.get("/health")
    def health(scope: Reader, database: ScopedDatabaseNow) -> Health:
        """Unlike the list of alerts, this does not wait for the rules to see new spans."""
        return watchdog.health(scope, database)

    @router.post("/receivers/{name}/test")
    def test_receiver(name: Text, scope: TeamDecider) -> ReceiverTest:
        """Sends a notification that is marked as a test, once."""
        return ReceiverTest(receiver=name, error=dispatcher.send_test(name, scope))

    return router
