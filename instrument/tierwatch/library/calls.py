"""One tool call, from before it runs until its span is recorded.

Example: `with tierwatch.call("bash", {"command": "npm publish"}):` goes through these steps.
1. `_prepare` gives the span its ids, and takes the run and the user from the current scope.
2. In enforce mode, `Enforcement` decides the call, and asks the gate if it must.
3. `_start` opens the span. If the call is refused, it ends the span and raises `Denied`.
4. The tool runs. Then `_end` records the span, and the gate is told the outcome if it asked.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Any, Self

from tierwatch.api.gate import GateAnswer
from tierwatch.conventions import attributes as names
from tierwatch.conventions.sources import Source
from tierwatch.decision import description
from tierwatch.decision.carried_digests import carried_digests
from tierwatch.decision.checks.carried import ABSENT
from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.decision.context import CallContext
from tierwatch.decision.jsonable import to_jsonable
from tierwatch.decision.toolcall import ToolCall
from tierwatch.digests import canonical_json
from tierwatch.errors import ApprovalRequired, Denied
from tierwatch.library.enforcement import Enforcement
from tierwatch.library.error_messages import error_message
from tierwatch.library.runtime import current_runtime
from tierwatch.library.scope import Inside, Scope, locate
from tierwatch.library.tracing import OpenSpan
from tierwatch.library.waiting import in_thread
from tierwatch.log import logger
from tierwatch.vocabulary import Decision, Outcome, Tier

# Every call uses these constants, and looking up an enum's member is slow on Python 3.11.
_ALLOW, _OK, _T3 = Decision.ALLOW, Outcome.OK, Tier.T3


class Call:
    """Use it with `with` or `async with`, or call `begin` and later `finish`."""

    source = Source.LIBRARY

    # These are set when the call begins.
    _context: CallContext
    _attributes: dict[str, Any]

    def __init__(self, stated: ToolCall, approval_timeout: float | None = None) -> None:
        self.stated = stated
        self.is_open = False
        self._approval_timeout = approval_timeout
        self._span: OpenSpan | None = None
        self._enforcement: Enforcement | None = None
        self._answer: GateAnswer | None = None
        self._result = ABSENT
        self._error: BaseException | str | None = None
        self._blocked: Decision | None = None

    @property
    def risk_tier(self) -> Tier:
        return Tier(self._attributes[names.RISK_TIER])

    @property
    def target(self) -> str:
        return str(self._attributes[names.TARGET])

    @property
    def approval_id(self) -> str:
        return str(self._attributes.get(names.APPROVAL_ID, ""))

    def set_result(self, result: Any) -> None:
        """Say what the tool returned. Only its length and digests leave the process."""
        self._result = to_jsonable(result)

    def set_error(self, error: BaseException | str) -> None:
        """Say that the tool failed, when it does so without raising."""
        self._error = error

    def set_blocked(self, reason: str, decision: Decision = Decision.DENY) -> None:
        """Say that something other than tierwatch refused the call, or holds it for a person."""
        self._error, self._blocked = reason, decision

    def keep_approval_spent(self) -> None:
        """Do not give the approval back when this call is blocked: another ran in its place."""
        if self._answer is not None:
            self._answer = replace(self._answer, receipt="")

    def begin_undecided(self) -> Self:
        """Start the span without a decision, because the tool has run or was allowed earlier."""
        self._prepare(decide=False)
        return self._start(None)

    def begin(self) -> Self:
        """Decide the call and start its span. Raises Denied if the tool must not run."""
        answer = None
        if enforcement := self._prepare():
            try:
                answer = enforcement.decide()
            except BaseException as error:
                answer = self._interrupted(enforcement, error)
        return self._start(answer)

    async def begin_async(self) -> Self:
        answer = None
        if enforcement := self._prepare():
            try:
                answer = await enforcement.decide_async()
            except BaseException as error:
                answer = self._interrupted(enforcement, error)
        return self._start(answer)

    def finish(self, error: BaseException | str | None = None) -> None:
        """Record the call. Calling this a second time does nothing."""
        if report := self._end(error):
            report()

    async def finish_async(self, error: BaseException | str | None = None) -> None:
        if report := self._end(error):
            await in_thread(report)

    async def complete(self, body: Awaitable[Any]) -> Any:
        """Await the tool inside this call, which has begun, and record how it ended."""
        try:
            with self.inside():
                result = await body
            self.set_result(result)
            return result
        except BaseException as error:
            self.set_error(error)
            raise
        finally:
            await self.finish_async()

    def inside(self, as_current_span: bool = True) -> Inside:
        """A context in which this call and its span are the current ones."""
        stated = self.stated
        assert self._span is not None, "the call has not begun"
        scope = Scope(stated.run_id, stated.user, stated.agent, self._ambient_approval, self)
        return Inside(scope, self._span.current if as_current_span else None)

    def __enter__(self) -> Self:
        self._inside = self.begin().inside()
        self._inside.__enter__()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self._leave()
        self.finish(error)

    async def __aenter__(self) -> Self:
        self._inside = (await self.begin_async()).inside()
        self._inside.__enter__()
        return self

    async def __aexit__(
        self, _: object, error: BaseException | None, __: TracebackType | None
    ) -> None:
        self._leave()
        await self.finish_async(error)

    def take_declaration(self, inner: ToolCall) -> bool:
        """Adopt a decorator's tier and target. Returns False if `inner` is still riskier."""
        policies = self._context.policies
        inner_tier = policies.ours.assess(inner).classification.risk_tier
        if self._enforcement is None and (inner.declared_tier or inner.declared_target):
            self.stated = replace(
                self.stated,
                declared_tier=max(
                    filter(None, (inner.declared_tier, self.stated.declared_tier)), default=None
                ),
                declared_target=self.stated.declared_target or inner.declared_target,
            )
            self._context = CallContext(self.stated, policies)
            self._attributes = description.call_attributes(self._context, self.source)
        return inner_tier <= self.risk_tier

    def _leave(self) -> None:
        self._inside.__exit__()
        del self._inside  # This breaks a reference cycle, so the call is freed at once.

    def _prepare(self, decide: bool = True) -> Enforcement | None:
        if self._span is not None:
            raise RuntimeError("a tierwatch call is used once: make a new one")
        runtime, stated = current_runtime(), self.stated
        scope, parent = locate()
        self._span = OpenSpan(runtime.tracing, description.span_name(stated), parent)
        self._ambient_approval = scope.approval_id
        stated.trace_id, stated.span_id = self._span.context[:2]
        stated.run_id = stated.run_id or scope.run_id
        stated.user = stated.user or scope.user
        stated.agent = stated.agent or scope.agent or runtime.settings.agent
        stated.approval_id = stated.approval_id or scope.approval_id
        # Copy the arguments now, because the tool may change them.
        self._live_arguments, stated.arguments = stated.arguments, to_jsonable(stated.arguments)
        if decide and runtime.enforces(stated.agent):
            given = self._approval_timeout
            wait = runtime.settings.approval_timeout if given is None else given
            self._enforcement = Enforcement(runtime, stated, wait)
        else:
            self._context = CallContext(stated, runtime.policy_watch.current)
        return self._enforcement

    def _interrupted(self, enforcement: Enforcement, error: BaseException) -> GateAnswer:
        answer = enforcement.abandon(error)
        if isinstance(error, Exception):
            logger().error("tierwatch failed to decide a call, and refuses it", exc_info=error)
            return answer
        self._record_start(answer)
        raise error

    def _start(self, answer: GateAnswer | None) -> Self:
        if answer is not None and answer.decision is _ALLOW:
            answer = self._checked_again(answer)
        self._record_start(answer)
        if answer is None or answer.decision is _ALLOW:
            self.is_open = True
            return self
        reason = self._attributes[names.REFUSAL_REASON]
        if answer.decision is Decision.NEEDS_APPROVAL:
            raise ApprovalRequired(answer.approval_id, reason)
        raise Denied(reason, answer.retryable, answer.code)

    def _checked_again(self, answer: GateAnswer) -> GateAnswer:
        """Refuse the call if other code changed its arguments while it waited for the gate."""
        enforcement = self._enforcement
        if enforcement is None or not enforcement.asked_gate:
            return answer
        if canonical_json(to_jsonable(self._live_arguments)) == canonical_json(
            self.stated.arguments
        ):
            return answer
        enforcement.withdraw(answer)
        reason = "The arguments changed while this call was being decided."
        return enforcement.context.refuse(Refusal(Code.APPROVAL, reason), answer)

    def _record_start(self, answer: GateAnswer | None) -> None:
        assert self._span is not None
        enforcement, self._answer = self._enforcement, answer
        if enforcement is not None:
            self._context = enforcement.context
        attributes = description.call_attributes(self._context, self.source, answer)
        self._attributes = attributes
        self._span.start(attributes)
        if answer is not None and answer.decision is not _ALLOW:
            self._span.end(attributes, attributes[names.REFUSAL_REASON])
        elif attributes[names.RISK_TIER] >= _T3 and not (enforcement and enforcement.is_on_record):
            intent = description.intent_attributes(self._context, attributes)
            self._span.record_child(self._span.name, intent)

    def _end(self, error: BaseException | str | None) -> Callable[[], None] | None:
        """Record the span. If the gate needs the outcome, return a function that sends it."""
        if not self.is_open or self._span is None:
            return None
        self.is_open = False
        context, attributes, digests, message = self._context, self._attributes, {}, None
        if error is None or self._blocked or isinstance(error, GeneratorExit):
            error = self._error
        outcome = _OK if error is None else Outcome.ERROR
        if self._blocked:
            outcome, attributes[names.DECISION] = Outcome.BLOCKED, str(self._blocked)
        attributes[names.OUTCOME] = str(outcome)
        try:
            if error is not None:
                message = error_message(
                    error, context.policies.ours, context.call.trace_id, context.call
                )
                if not isinstance(error, str):
                    attributes[names.ERROR_TYPE] = type(error).__name__
            if self._result is not ABSENT and self._result is not None:
                attributes[names.RESULT] = description.result_text(context, self._result)
            if digests := carried_digests(context, self._result):
                attributes |= description.carried_attributes(digests)
        except Exception:
            tool = self.stated.tool
            logger().exception("tierwatch could not describe how a call of %s ended", tool)
        self._span.end(attributes, message)
        if self._enforcement is None or self._answer is None:
            return None
        # A denied call gives its approval and budget back. A paused call keeps them.
        if self._blocked is Decision.DENY and self._answer.receipt:
            return partial(self._enforcement.withdraw, self._answer)
        wanted = self._answer.report_outcome
        return partial(self._enforcement.report, outcome, digests) if wanted else None
