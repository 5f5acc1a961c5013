"""One call, as it passes from one callback of the SDK to the next.

Example: in `needs_approval`, the gate allows a call, and `_DECIDED` keeps it. The tool's guardrail
takes it from there. `on_tool_start` marks it as started, and `on_tool_end` records it.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agents import RunContextWrapper

from tierwatch.adapters._shared import FrameworkCall, Recent, is_enforcing
from tierwatch.adapters.openai_agents.runs import ByCall, run_of
from tierwatch.decision.checks.limits import approval_mode
from tierwatch.decision.jsonable import to_jsonable
from tierwatch.digests import digest
from tierwatch.errors import ApprovalRequired, Denied
from tierwatch.library.explicit import classify
from tierwatch.library.runtime import current_policies
from tierwatch.vocabulary import ApprovalMode

# The ledger's request for each call that interrupted a run.
HELD = ByCall()
# What was decided in `needs_approval`, since asking the gate again would need a second approval.
_DECIDED = Recent["AgentCall | Denied"]()


class AgentCall(FrameworkCall):
    has_started = False

    def finish_with_task(self) -> None:
        """End the call with its task. No hook runs after an exception or a guardrail's refusal."""
        if task := asyncio.current_task():
            task.add_done_callback(self._task_ended)

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        if not self.is_open:
            return
        if not self.has_started:
            self.set_blocked("The agent's framework did not start the tool.")
        self.finish("The call was cancelled." if task.cancelled() else task.exception())


@dataclass
class RequestedCall:
    """A call that the model has asked for."""

    context: RunContextWrapper[Any]
    tool: str
    arguments: Any
    call_id: str
    # This is the SDK's name for the tool, if it differs from `tool`.
    public_name: str = ""
    server: str | None = None
    definition: Mapping[str, Any] | None = None

    @property
    def frameworks_answer(self) -> bool | None:
        return self.context.is_tool_approved(self.public_name or self.tool, self.call_id)

    @property
    def is_decided(self) -> bool:
        return _DECIDED.get(self._key) is not None

    async def begin(self, ends_with_task: bool = True) -> AgentCall:
        """Raises Denied if the tool must not run."""
        decided = _DECIDED.take(self._key)
        if isinstance(decided, Denied):
            raise decided
        if decided is not None and decided.is_open:
            return decided
        call = AgentCall(
            self.tool,
            self.arguments,
            run_id=run_of(self.context, self.call_id, self.arguments),
            call_id=self.call_id,
            attested=bool(self.frameworks_answer),
            server=self.server,
            definition=self.definition,
        )
        await call.begin_async()
        if ends_with_task:
            call.finish_with_task()
        return call

    async def needs_a_person(self, by_own_rule: bool) -> bool:
        """Whether to interrupt. Only a per-call approval can replace the tool's own prompt."""
        if not is_enforcing() or (by_own_rule and not self._is_judged_singly()):
            return by_own_rule
        try:
            _DECIDED.put(self._key, await self.begin())
        except ApprovalRequired as held:
            HELD.put(self.call_id, self.arguments, held.approval_id)
            return True
        except Denied as refusal:
            _DECIDED.put(self._key, refusal)
        return False

    def _is_judged_singly(self) -> bool:
        mode = approval_mode(classify(self.tool, self.arguments), current_policies().ours.policy)
        return mode in (ApprovalMode.PER_CALL, ApprovalMode.FORBIDDEN)

    @property
    def _key(self) -> tuple[str, ...]:
        run_id = run_of(self.context, self.call_id, self.arguments)
        return run_id, self.call_id, self.tool, digest(to_jsonable(self.arguments))
