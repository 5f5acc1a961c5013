"""What the hook does at each event of a tool call.

Each event starts a new process. Example: Claude Code runs `git push`.
1. At PreToolUse, the hook decides the call, spools the decision, and saves an `_OpenCall` on disk.
   When enforcing, it may also put a question to the user: see `keyboard`.
2. At PermissionRequest, the hook saves that the host has asked its user.
3. At PostToolUse, the hook reads both, and spools the call's own span with its outcome.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tierwatch.api.gate import GateAnswer
from tierwatch.api.logins import logins_folder, saved_login
from tierwatch.api.transport import Transport, TransportError
from tierwatch.conventions import attributes as names
from tierwatch.conventions.sources import Source
from tierwatch.decision import description
from tierwatch.decision.carried_digests import carried_digests
from tierwatch.decision.checks.carried import ABSENT
from tierwatch.decision.checks.refusal import BOUNDARY_CODES, Code, Refusal
from tierwatch.decision.checks.zones import follow_links, zone_refusals
from tierwatch.decision.context import CallContext
from tierwatch.decision.gate_client import GateClient
from tierwatch.decision.login import login_name
from tierwatch.decision.toolcall import ToolCall
from tierwatch.export.delivery import collector_url
from tierwatch.export.folders import spool_root
from tierwatch.export.ids import new_span_id
from tierwatch.export.otlp import encode_resource, encode_span
from tierwatch.export.segment import RANK_OF_TIER
from tierwatch.hooks.events import HookEvent, UserPrompt, read_event
from tierwatch.hooks.hosts import ASKING, BEFORE, CODEX, derived_ids
from tierwatch.hooks.options import HookError, HookOptions, variable
from tierwatch.hooks.policies import HookMode, ServerPolicy, local_rules
from tierwatch.hooks.project import call_workspace, session_root
from tierwatch.hooks.replies import Reply, ask_at_prompt, refuse, refuse_and_tell_user
from tierwatch.hooks.self_defence import tampering
from tierwatch.hooks.shell_patches import as_part_of_command
from tierwatch.hooks.span_sender import SpanSender
from tierwatch.hooks.state import HookState
from tierwatch.vocabulary import Decision, Outcome, Tier

_REQUEST_TIMEOUT = 4.0
_AWAITS_REPLY = Refusal(
    Code.APPROVAL,
    "This call needs the user's yes, and they were shown how to give it. End your turn, and tell "
    "them what waits. If they reply with yes and a code, make the same call again.",
    retryable=True,
)


class _OpenCall(NamedTuple):
    """What the hook saves before a call for the event after it. The call may change `cwd`."""

    span_id: int
    fingerprint: str
    start_ns: int
    cwd: str
    root: str
    report_outcome: bool = False
    # In observe mode, these attributes report a local limit that the call broke.
    breach: dict[str, str] = {}
    # The redacted scripts, since the call itself may change their files.
    scripts: str | None = None
    # The user said yes earlier, or is being asked now. Either way, the call runs only with a yes.
    needs_yes: bool = False
    # If the call runs, the user's yes is remembered under these keys.
    yes_keys: list[str] = []
    # The session's project, which has the manifest. `root` differs from it in a worktree.
    project: str = ""


def handle(options: HookOptions, data: bytes, on_mode: Callable[[bool], object]) -> Reply:
    """Handle one event. `on_mode` is told whether the hook enforces, as a policy may decide."""
    url = collector_url(options.url)
    saved = {} if options.token else saved_login(url).hook_tokens
    token = options.token or saved.get(options.agent) or saved.get(options.host.name, "")
    try:
        transport = Transport(url, token, _REQUEST_TIMEOUT)
    except ValueError as error:
        raise HookError(str(error)) from error
    spool = spool_root(transport.url, token)
    # This folder is beside the spool, because the spool would adopt any folder inside it.
    state = HookState(spool.with_suffix(".hook"))
    mode = HookMode(options, state, on_mode)
    event = read_event(data, options.host)
    if isinstance(event, HookEvent) and options.host is CODEX:
        event = as_part_of_command(event, state)
    if isinstance(event, HookEvent) and event.name != ASKING:
        return _HookedCall(options, mode, event, transport, spool, state).handle()
    from tierwatch.hooks import keyboard  # Most calls need no question, and do not import this.

    if isinstance(event, UserPrompt):
        keyboard.Answers(state, event.session).hear(event)
    elif event and keyboard.person_answers_prompt(options.host, event, Path(event.cwd)):
        state.write(True, "asked", event.fingerprint)
    return Reply()


class _HookedCall:
    def __init__(
        self,
        options: HookOptions,
        mode: HookMode,
        event: HookEvent,
        transport: Transport,
        spool: Path,
        state: HookState,
    ) -> None:
        self._options, self._event, self._state = options, event, state
        self._gate = GateClient(transport, spool)
        self._sender = SpanSender(transport, spool)
        self._state_key = "call", event.session, event.tool, event.call_id or event.fingerprint
        saved = None if event.name == BEFORE else state.take_best(self._rank, *self._state_key)
        self._open_call = _OpenCall(*saved) if saved else self._begin()
        self._root = Path(self._open_call.root)

        self._project = Path(self._open_call.project or self._root)
        self._rules = local_rules(options.policy, self._project, state)
        self._own_files = [*self._rules.files, spool, state.folder, logins_folder()]
        self._server = ServerPolicy(transport, spool, state)
        if event.name == BEFORE and mode.enforcing:
            self._server.fetch_unless_stalled()
        policies = self._server.together_with(self._rules.policy, self._root)
        self._context = CallContext(self._stated_call(), policies)
        if not (policies.unreadable or self._rules.problem):
            mode.follow_policy(policies.demand_enforcing(options.agent))
        self._enforcing = mode.enforcing

    def handle(self) -> Reply:
        reply = Reply()
        if self._event.is_probe:
            if self._enforcing and (answer := self._local_answer()) and answer.reason:
                reply = refuse(answer.reason)
        else:
            if self._event.name == BEFORE:
                reply = self._before()
            else:
                self._after()
            self._record_session()
            self._sender.deliver_in_background(self._clean_up)
        # A broken policy is reported last, so that the call is still recorded.
        if self._rules.problem:
            raise HookError(self._safe(self._rules.problem))
        return reply

    def _rank(self, saved: list[Any]) -> tuple[bool, int]:
        """Rank the open calls that share an id: first by equal input, then the latest.

        Another hook may have rewritten the input, and an earlier call may never have run.
        """
        open_call = _OpenCall(*saved)
        return open_call.fingerprint == self._event.fingerprint, open_call.start_ns

    def _begin(self) -> _OpenCall:
        """Each call gets a span id of its own, since a model may repeat its call ids."""
        event = self._event
        project = session_root(self._options.host, event.session, Path(event.cwd), self._state)
        root = call_workspace(project, event.cwd, event.input)
        ids = new_span_id(), event.fingerprint
        return _OpenCall(*ids, time.time_ns(), event.cwd, str(root), project=str(project))

    def _stated_call(self) -> ToolCall:
        event = self._event
        key = event.call_id or str(self._open_call.span_id)
        trace_id, _ = derived_ids(self._options.host, event.logged_session, key)
        # If the host asked its user and then ran the call, the user agreed. Older prompts are void.
        was_asked = self._state.take("asked", event.fingerprint)
        return ToolCall(
            event.tool,
            event.arguments(self._open_call.cwd, self._root),
            agent=self._server.agent or self._options.agent,
            run_id=event.session,
            user=variable("USER") or login_name(),
            tool_call_id=event.call_id,
            scripts=self._open_call.scripts,
            attested=event.name != BEFORE and (bool(was_asked) or self._open_call.needs_yes),
            trace_id=trace_id,
            span_id=self._open_call.span_id,
        )

    def _before(self) -> Reply:
        context, answer, reply = self._context, self._local_answer(), Reply()
        if not self._enforcing:
            self._open_call, answer = self._open_call._replace(breach=self._breach(answer)), None
        elif answer is None:
            answer, reply = self._ask()
        attributes = description.call_attributes(context, Source.PRE_HOOK, answer)
        if answer is None or answer.decision is Decision.ALLOW:
            attributes |= self._open_call.breach | {names.OUTCOME: str(Outcome.UNKNOWN)}
            self._record(
                attributes | description.carried_attributes(carried_digests(context)),
                is_decision=True,
            )
            scripts = attributes.get(names.SCRIPTS, "")
            self._state.add(self._open_call._replace(scripts=scripts), *self._state_key)
            return reply
        reason: str = attributes[names.REFUSAL_REASON] or "This call is refused."
        self._record(attributes, reason, is_decision=True)
        if answer.decision is Decision.NEEDS_APPROVAL and answer.link:
            reason += f" An approver can answer at {answer.link}"
        return reply if reply.output else refuse(reason)

    def _ask(self) -> tuple[GateAnswer, Reply]:
        """Ask the gate, and then the person at the keyboard if their yes is enough."""
        from tierwatch.hooks.keyboard import Answers, Way, question_about, way_to_ask

        context, options = self._context, self._options
        way = way_to_ask(options.host, self._event, self._project, self._state)
        answer = context.ask(self._gate, wait=options.approval_timeout, can_ask_user=bool(way))
        self._open_call = self._open_call._replace(report_outcome=answer.report_outcome)
        if answer.decision is not Decision.ALLOW or not answer.ask_user:
            return answer, Reply()
        self._open_call = self._open_call._replace(needs_yes=True)
        question, answers = (
            question_about(context, answer),
            Answers(self._state, self._event.session),
        )
        if answers.cover(question):
            context.call.attested = True
            return answer, Reply()
        if way is Way.PROMPT:
            if not question.single_use:
                self._open_call = self._open_call._replace(yes_keys=question.keys)
            return answer, ask_at_prompt(question.text)
        context.withdraw(self._gate, answer)
        held = replace(context.refuse(_AWAITS_REPLY, answer), decision=Decision.NEEDS_APPROVAL)
        notice = f"{question.text}\nTo agree, send: yes {answers.await_reply(question)}"
        return held, refuse_and_tell_user(held.reason, notice)

    def _after(self) -> None:
        context, event = self._context, self._event
        outcome = Outcome.OK if event.error is None else Outcome.ERROR
        digests = carried_digests(context, ABSENT if event.result is None else event.result)
        attributes = description.call_attributes(context, Source.HOOK) | self._open_call.breach
        attributes |= {names.OUTCOME: str(outcome)} | description.carried_attributes(digests)
        if event.result is not None:
            attributes[names.RESULT] = description.result_text(context, event.result)
        self._record(attributes, event.error and self._safe(event.error))
        # If the input was changed on the way, the user agreed to something else.
        if self._open_call.yes_keys and self._open_call.fingerprint == event.fingerprint:
            from tierwatch.hooks.keyboard import Answers

            Answers(self._state, event.session).add(self._open_call.yes_keys)
        if self._open_call.report_outcome:
            context.report(self._gate, outcome, digests)

    def _local_answer(self) -> GateAnswer | None:
        context, rules, root = self._context, self._rules, str(self._root)
        found = context.classification
        with suppress(OSError, ValueError):  # The text is not a valid file name.
            found = follow_links(found, root)
        refusals = [each for zones in rules.manifests for each in zone_refusals(found, zones, root)]
        if self._enforcing:
            refusals += tampering(found.writes, self._root, self._project, self._own_files)
            if rules.problem:
                refusals = [Refusal(Code.GATE_UNREACHABLE, rules.problem)]
        if refusals:
            return context.refuse(refusals[0])
        # When observing, the server's own limits are for the server to apply.
        return context.decide_locally() if self._enforcing or rules.policy else None

    def _breach(self, answer: GateAnswer | None) -> dict[str, str]:
        if answer is None or answer.code not in BOUNDARY_CODES:
            return {}
        return {names.REFUSAL_CODE: answer.code, names.REFUSAL_REASON: self._safe(answer.reason)}

    def _safe(self, text: str) -> str:
        call = self._context.call
        return self._context.policies.ours.safe_text(text, call.arguments, call.tool)

    def _record(
        self, attributes: dict[str, Any], error: str | None = None, *, is_decision: bool = False
    ) -> None:
        """Spool a span. A decision span is a child of the call's span, which is sent later."""
        call = self._context.call
        span = encode_span(
            description.span_name(call),
            trace_id=call.trace_id,
            span_id=new_span_id() if is_decision else call.span_id,
            parent_id=call.span_id if is_decision else 0,
            start_ns=self._open_call.start_ns,
            end_ns=time.time_ns(),
            attributes=attributes,
            error=error,
        )
        self._spool(span, attributes[names.RISK_TIER])

    def _spool(self, span: bytes, tier: Tier) -> None:
        ours = self._context.policies.ours
        resource = {"service.name": self._context.call.agent, names.WORKSPACE: ours.workspace}
        if ours.environment:
            resource[names.ENVIRONMENT] = ours.environment
        self._sender.queue.add(RANK_OF_TIER[tier], encode_resource(resource), span)

    def _record_session(self) -> None:
        """Name the session's user and agent. The host's own names would split their budgets."""
        call, now = self._context.call, time.time_ns()
        session = self._event.logged_session
        if self._state.read("user", session) == call.user:
            return
        trace_id, span_id = derived_ids(self._options.host, session, "")
        caller = {names.AGENT: call.agent, names.USER: call.user, names.AGENT_RUN_ID: call.run_id}
        span = encode_span(
            "session",
            trace_id=trace_id,
            span_id=span_id,
            start_ns=now,
            end_ns=now + 1000,
            attributes=caller,
        )
        self._spool(span, Tier.T3)
        self._state.write(call.user, "user", session)

    def _clean_up(self) -> None:
        with suppress(TransportError):  # Unsent withdrawals go before the next gate request.
            self._gate.send_withdrawals()
        if self._event.name == BEFORE and not self._server.is_current:
            self._server.fetch()
            self._server.save_snapshot()  # The host is not waiting now, so this costs it nothing.
        self._state.delete_old()
