"""What an enforcing agent asks before and after a call."""

from asyncio import wrap_future
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from fastapi import APIRouter

from tierwatch.api.gate import GateAnswer, GateOutcome, GateRequest
from tierwatch.api.status import ActivePolicy
from tierwatch.vocabulary import Decision
from tierwatch_collector.api.callers import Follower, Reporter
from tierwatch_collector.common.clock import CLOCK
from tierwatch_collector.gate.gate import Gate
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.policy.excerpt import excerpt

_THREADS = 64


def gate_routes(
    gate: Gate, policies: PolicySource, approval_link: Callable[[str], str]
) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Gate"])
    # The gate has its own threads, so that no agent waits behind a slow report.
    threads = ThreadPoolExecutor(_THREADS, "gate", initializer=CLOCK.set, initargs=(CLOCK.get(),))

    @router.post("/gate/check")
    async def check(request: GateRequest, scope: Reporter) -> GateAnswer:
        caller = scope.caller
        scope.require_speaker(caller.agent or request.agent)
        request = replace(request, **caller.bindings)
        answer = await wrap_future(threads.submit(gate.check, request, caller.agent))
        if answer.decision is Decision.NEEDS_APPROVAL:
            answer.link = approval_link(answer.approval_id)
        return answer

    @router.post("/gate/finish")
    async def finish(report: GateOutcome, scope: Reporter) -> dict[str, str]:
        await wrap_future(threads.submit(gate.finish, report, scope.caller.agent))
        return {}

    @router.get("/policy")
    async def policy(scope: Follower) -> ActivePolicy:
        """An agent's token, or a team's member, gets only the part that concerns them."""
        compiled = policies.current
        return ActivePolicy(
            version=compiled.version,
            policy=excerpt(compiled.policy, scope),
            error=policies.error_for(scope),
            agent=scope.caller.agent,
            **scope.caller.bindings,
        )

    return router
