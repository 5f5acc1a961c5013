"""Watching the watcher."""

from fastapi import APIRouter

from tierwatch.api.health import Health, ReceiverTest
from tierwatch_alerts.health import Watchdog
from tierwatch_alerts.notify.dispatcher import Dispatcher
from tierwatch_collector.api.callers import Decider, needs
from tierwatch_collector.auth.access import Permission
from tierwatch_collector.store.filters import Text


def health_routes(watchdog: Watchdog, dispatcher: Dispatcher) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Health"])

    @router.get("/health", dependencies=[needs(Permission.READ)])
    def health() -> Health:
        """It only looks: unlike the lists, it does not make the rules catch up."""
        return watchdog.health()

    @router.post("/receivers/{name}/test")
    def test_receiver(name: Text, caller: Decider) -> ReceiverTest:
        """Sends a notification that is marked as a test, once."""
        return ReceiverTest(receiver=name, error=dispatcher.send_test(name, caller.name))

    return router
