"""A session's tool calls, from the hook before each one to its result.

Example: PreToolUse opens a `_Use`, and the gate holds it for approval. `can_use_tool` then asks a
person, and the gate is asked again. PostToolUse ends the call. If Claude Code itself refuses the
call, no hook follows, so the error in the message stream ends it.
"""

import asyncio
import json
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from claude_agent_sdk import (
    CanUseTool,
    ClaudeAgentOptions,
    HookCallback,
    HookMatcher,
    Message,
    PermissionResult,
    PermissionResultDeny,
    ResultMessage,
    ToolPermissionContext,
    ToolResultBlock,
    UserMessage,
)

from tierwatch.adapters._shared import FrameworkCall, is_enforcing
from tierwatch.errors import ApprovalRequired, Denied
from tierwatch.hooks.events import HookEvent, read_event
from tierwatch.hooks.hosts import CLAUDE_CODE
from tierwatch.library.runtime import current_runtime

_HOOK_SECONDS = 60
_CHANGED = "The arguments were changed before the tool ran."


def approval_id(context: ToolPermissionContext) -> str | None:
    """For use in `can_use_tool`: the id of the approval request that caused the prompt, if any."""
    found = re.search(r"\bapr_\w+", context.decision_reason or "")
    return found[0] if found else None


@dataclass(eq=False)
class _Use:
    first: HookEvent
    arguments: Any
    attested: bool = False
    # Another hook has replaced what the model asked for.
    is_rewritten: bool = False
    call: FrameworkCall | None = None
    # Whether the gate's refusal is on record.
    is_refused: bool = False
    # These hooks have seen the call. If one of them sees the same event again, it is a new call.
    seen_by: set[object] = field(default_factory=set)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def decide(self, arguments: Any) -> Denied | None:
        """Decide the call. In observe mode it does not begin yet, as a person may refuse it."""
        if self.call and arguments != self.arguments:
            await self.end_unrun(_CHANGED)
        self.arguments = arguments
        if is_enforcing() and self.call is None:
            try:
                self.call, self.is_refused = await self._new_call().begin_async(), False
            except Denied as refusal:
                self.is_refused = True
                return refusal
        return None

    def on_record(self) -> FrameworkCall:
        return self.call or self._new_call().begin_undecided()

    async def end_unrun(self, reason: str) -> None:
        if self.call or not self.is_refused:
            call, self.call = self.on_record(), None
            call.set_blocked(reason)
            await call.finish_async()

    def _new_call(self) -> FrameworkCall:
        event = self.first._replace(input=self.arguments)
        return FrameworkCall(
            event.tool,
            event.arguments(event.cwd, Path(current_runtime().settings.workspace)),
            run_id=event.session,
            call_id=event.call_id,
            attested=self.attested,
        )


class ToolUses:
    def __init__(self, options: ClaudeAgentOptions) -> None:
        self._theirs = options
        # The open calls, oldest first. A model may give several of them one id.
        self._uses: list[_Use] = []
        # For each id, the calls that have ended here and whose error the session has yet to show.
        self._errors_to_come: Counter[str] = Counter()

    def options(self) -> ClaudeAgentOptions:
        theirs = self._theirs
        hooks = {event: list(matchers) for event, matchers in (theirs.hooks or {}).items()}
        before = [HookMatcher(hooks=[self._before])]
        if is_enforcing():
            wait = current_runtime().settings.approval_timeout
            before = [HookMatcher(None, [self._before], _HOOK_SECONDS + wait, on_failure="block")]
        hooks["PreToolUse"] = before + [
            replace(
                matcher, hooks=[partial(self._their_hook, hook, object()) for hook in matcher.hooks]
            )
            for matcher in hooks.get("PreToolUse", ())
        ]
        hooks.setdefault("PostToolUse", []).append(HookMatcher(hooks=[self._after]))
        hooks.setdefault("PostToolUseFailure", []).append(HookMatcher(hooks=[self._after]))
        asks = partial(self._ask, theirs.can_use_tool) if theirs.can_use_tool else None
        return replace(theirs, hooks=hooks, can_use_tool=asks)

    async def see(self, message: Message) -> None:
        """End the calls that Claude Code refused or deferred, since no hook runs after those."""
        match message:
            case UserMessage(content=list(blocks)):
                for block in blocks:
                    if isinstance(block, ToolResultBlock) and block.is_error:
                        await self._see_error(block.tool_use_id)
            case ResultMessage(deferred_tool_use=deferred) if deferred:
                if use := self._find(deferred.id, deferred.input):
                    self._uses.remove(use)
                    if not use.is_refused:
                        (call := use.on_record()).set_paused()
                        await call.finish_async()

    async def _see_error(self, call_id: str) -> None:
        if self._errors_to_come[call_id]:
            self._errors_to_come -= Counter([call_id])
        elif uses := [use for use in self._uses if use.first.call_id == call_id]:
            self._uses.remove(use := max(uses, key=lambda use: use.is_refused))
            if len(uses) > 1 and use.call:  # The error may be another call's, and this one may run.
                use.call.keep_approval_spent()
            await use.end_unrun("Claude Code refused this call.")

    async def _end_unrun(self, use: _Use | None, reason: str) -> None:
        if use in self._uses:
            self._uses.remove(use)
            self._errors_to_come[use.first.call_id] += 1
            await use.end_unrun(reason)

    def close(self) -> None:
        while self._uses:
            use = self._uses.pop()
            if not use.is_refused:
                use.on_record().finish("The session ended before the tool's result came.")

    def _use(self, event: HookEvent, hook: object) -> _Use:
        """Find or open the call for a PreToolUse event. The hooks may run in any order."""
        use = next((u for u in self._uses if u.first == event and hook not in u.seen_by), None)
        if use is None:
            self._uses.append(use := _Use(event, event.input))
        use.seen_by.add(hook)
        return use

    def _find(self, call_id: str | None, arguments: Any, *, asking: bool = False) -> _Use | None:
        """Find the open call with this id that fits best. If several fit, take the latest."""

        def fit(use: _Use) -> tuple[bool, bool]:
            return use.arguments == arguments, not (use.attested if asking else use.is_refused)

        with_id = (use for use in reversed(self._uses) if use.first.call_id == call_id)
        return max(with_id, key=fit, default=None)

    async def _before(self, event: Any, *_: Any) -> Any:
        use = self._use(_read(event), self)
        async with use.lock:
            # No `allow` is ever given, since that would skip the application's own rules.
            return {} if use.is_rewritten else self._verdict(await use.decide(use.arguments))

    async def _their_hook(self, hook: HookCallback, key: object, event: Any, *rest: Any) -> Any:
        use = self._use(_read(event), key)
        output: Any = await hook(event, *rest)
        theirs = (output or {}).get("hookSpecificOutput") or {}
        if theirs.get("updatedInput") is None or theirs.get("permissionDecision") == "deny":
            return output
        async with use.lock:
            use.is_rewritten = True
            verdict = self._verdict(await use.decide(theirs["updatedInput"]))
        return output | {"hookSpecificOutput": theirs | verdict.get("hookSpecificOutput", {})}

    def _verdict(self, refusal: Denied | None) -> dict[str, Any]:
        if refusal is None:
            return {}
        asks = isinstance(refusal, ApprovalRequired) and self._theirs.can_use_tool
        output = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "ask" if asks else "deny",
            "permissionDecisionReason": refusal.reason,
        }
        return {"hookSpecificOutput": output}

    async def _ask(
        self, theirs: CanUseTool, tool: str, given: dict[str, Any], context: ToolPermissionContext
    ) -> PermissionResult:
        use = self._find(context.tool_use_id, given, asking=True)
        try:
            answer = await theirs(tool, given, context)
        except BaseException:
            await self._end_unrun(use, "The prompt for this call got no answer.")
            raise
        if use not in self._uses:
            return answer
        if isinstance(answer, PermissionResultDeny):
            await self._end_unrun(use, answer.message)
            return answer
        use.attested = True
        refusal = await use.decide(given if answer.updated_input is None else answer.updated_input)
        return PermissionResultDeny(message=refusal.reason) if refusal else answer

    async def _after(self, given: Any, *_: Any) -> Any:
        event = _read(given)
        if use := self._find(event.call_id, event.input):
            self._uses.remove(use)
        use = use or _Use(event, event.input)
        if event.error is not None:
            self._errors_to_come[event.call_id] += 1
        if use.call and event.input != use.arguments:
            use.call.keep_approval_spent()
            await use.end_unrun(_CHANGED)
        use.arguments = event.input
        call = use.on_record()
        call.set_result(event.result)
        await call.finish_async(event.error)
        return {}


def _read(given: Any) -> HookEvent:
    """Parse an event of the SDK, which has the same form as a command hook's input."""
    event = read_event(json.dumps(given).encode(), CLAUDE_CODE)
    assert isinstance(event, HookEvent), "only tool events are hooked"
    return event
