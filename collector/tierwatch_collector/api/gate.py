"""What an enforcing agent asks before and after a call."""

from asyncio import wrap_future
from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter

from tierwatch.api.gate import GateAnswer, GateOutcome, GateRequest
from tierwatch.api.status import PolicyInForce
from tierwatch_collector.api.callers import Follower, Reporter
from tierwatch_collector.common.clock import CLOCK
from tierwatch_collector.control import Control

_THREADS = 64


def gate_routes(control: Control) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Gate"])
    # Threads of its own, so that no call waits behind slow reports.
    threads = ThreadPoolExecutor(_THREADS, "gate", initializer=CLOCK.set, initargs=(CLOCK.get(),))

    @router.post("/gate/check")
    async def check(request: GateRequest, caller: Reporter) -> GateAnswer:
        return await wrap_future(threads.submit(control.gate.check, request, caller.agent))

    @router.post("/gate/finish")
    async def finish(report: GateOutcome, caller: Reporter) -> dict[str, str]:
        await wrap_future(threads.submit(control.gate.finish, report, caller.agent))
        return {}

    @router.get("/policy")
    async def policy(caller: Follower) -> PolicyInForce:
        compiled = control.policies.current
        return PolicyInForce(
            version=compiled.version,
            policy=compiled.policy,
            error=control.policies.error,
            agent=caller.agent,
        )

    return router
