"""The current state of every approval, kept in memory and restored from the ledger at a start.

An approval is first `pending`, and then `approved` or `rejected`. An approval for a single call
becomes `used`, and `approved` again if that call is withdrawn. Each change is one ledger entry.
"""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, MutableMapping
from typing import Any

from tierwatch.api.approvals import Approval, Consent, Rejection
from tierwatch.decision.checks.approvals import Judgement, approves_self, judge_approval
from tierwatch.decision.checks.call import CallFacts
from tierwatch.policy.model import Policy, ToolPolicy
from tierwatch.pseudonyms import pseudonym
from tierwatch_collector.approvals.drafting import (
    THIS_CALL_ONLY,
    expiry_time,
    missing_fields,
    redacted,
)
from tierwatch_collector.approvals.whole_arguments import is_abridged
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.auth.caller import Caller
from tierwatch_collector.auth.scope import Scope
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Conflict, Forbidden, Invalid, NotFound
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy

REQUESTED, APPROVED, REJECTED, USED, RETURNED, VOIDED = KINDS = tuple(
    f"approval.{event}"
    for event in ("requested", "approved", "rejected", "used", "returned", "voided")
)
# The states in which an approval may yet cover a call.
LIVE = ("pending", "approved")
_UNKNOWN = "there is no approval with that id"
ARGUMENTS_GONE = (
    "this server no longer has the call's whole arguments, so nobody can read what they would "
    "approve"
)
_USERS_MAY_APPROVE = Policy(tool_policy=ToolPolicy(user_may_approve=True))


class ApprovalStore:
    def __init__(self, ledger: Ledger, whole: MutableMapping[str, bytes] | None = None) -> None:
        """`whole` keeps the whole arguments of waiting requests, by default in memory."""
        # Each listener is called with an approval after that approval has changed.
        self.listeners: list[Callable[[Approval], None]] = []
        self._ledger = ledger
        self._whole = {} if whole is None else whole
        self._lock = threading.RLock()
        self._by_id: dict[str, Approval] = {}
        self._ids_by_run: dict[str, list[str]] = defaultdict(list)
        for entry in ledger.entries(*KINDS):
            self._apply(entry)
        self.delete_unneeded_arguments()
        for approval in self.newest_first():
            self.in_full(approval.approval_id)

    def get(self, approval_id: str) -> Approval:
        if approval_id not in self._by_id:
            raise NotFound(_UNKNOWN)
        return _as_of_now(self._by_id[approval_id])

    def visible(self, approval_id: str, scope: Scope) -> Approval:
        """Like `get`. An approval outside the scope looks the same as one that does not exist."""
        approval = self.get(approval_id)
        if not scope.sees(approval.agent, approval.user):
            raise NotFound(_UNKNOWN)
        return approval

    def in_full(self, approval_id: str) -> Approval:
        """A waiting request with its whole arguments. If they are gone, the request is voided."""
        with self._lock:
            approval = self.get(approval_id)
            if approval.state != "pending" or not is_abridged(approval):
                return approval
            try:
                arguments = json.loads(self._whole[approval_id])
            except (KeyError, ValueError):
                self.void([approval_id], ARGUMENTS_GONE)
                return self.get(approval_id)
            return approval.model_copy(update={"arguments": arguments})

    def delete_unneeded_arguments(self) -> None:
        """Delete the whole arguments of every request that no longer waits."""
        with self._lock:
            for approval_id in list(self._whole):
                if approval_id not in self._by_id or self.get(approval_id).state != "pending":
                    del self._whole[approval_id]

    def newest_first(self) -> Iterable[Approval]:
        return map(_as_of_now, reversed(list(self._by_id.values())))

    def has_run(self, agent_run_id: str) -> bool:
        return agent_run_id in self._ids_by_run

    def judge(self, call: CallFacts, policy: Policy, used: Container[str]) -> Judgement:
        of_run = (self._by_id[each] for each in self._ids_by_run.get(call.agent_run_id, ()))
        cited = self._by_id.get(call.approval_id)
        return judge_approval(call, policy, cited=cited, of_run=of_run, used=used)

    def awaiting(self, approval_id: str, caller: Caller, compiled: CompiledPolicy) -> Approval:
        """The request, if it still waits and the caller may answer it."""
        self._require_decider(approval_id, caller, "", compiled.policy)
        return self._pending(approval_id)

    def file(self, approval: Approval, whole_arguments: bytes = b"") -> Approval:
        body = approval.model_dump(mode="json")
        with self._lock:
            if is_abridged(approval):
                self._whole[approval.approval_id] = whole_arguments
            self._record(Entry(REQUESTED, approval.approval_id, approval.requested_by, body))
        return approval

    def approve(
        self, approval_id: str, consent: Consent, caller: Caller, compiled: CompiledPolicy
    ) -> Approval:
        self._require_decider(approval_id, caller, consent.decided_by, compiled.policy)
        with self._lock:
            # This voids a request that nobody can read, so that nobody approves it blind.
            self.in_full(approval_id)
            approval = self._pending(approval_id)
            approver = compiled.redaction.identity(consent.decided_by) or caller.name
            is_relayed = consent.decided_by not in ("", caller.name)
            aliases = [] if is_relayed else sorted(map(pseudonym, caller.aliases - {approver}))
            # Check the person and not the token: a chat bot may relay both request and answer.
            decided = {"decided_by": approver, "approver_aliases": aliases}
            _refuse_self_approval(approval.model_copy(update=decided), compiled.policy)
            stated = redacted(consent, compiled)
            # The requester's words stay on record. The approver fills gaps, and may set the expiry.
            changes: dict[str, Any] = {
                name: text
                for name, text in stated.items()
                if name == "expiry" or not getattr(approval, name)
            }
            if consent.expiry:
                changes["expires_at"] = expiry_time(consent.expiry, now()).isoformat()
                changes["single_use"] = approval.single_use or consent.expiry == THIS_CALL_ONLY
            if missing := missing_fields(approval.model_copy(update=changes), compiled.policy):
                raise Invalid(
                    f"a {approval.risk_tier} approval must also state: {', '.join(missing)}"
                )
            changes |= {"missing": [], "note": compiled.redaction.text(consent.note)}
            return self._decide(APPROVED, approval_id, caller.name, approver, changes | decided)

    def reject(
        self, approval_id: str, rejection: Rejection, caller: Caller, compiled: CompiledPolicy
    ) -> Approval:
        self._require_decider(approval_id, caller, rejection.decided_by, compiled.policy)
        person = compiled.redaction.identity(rejection.decided_by) or caller.name
        with self._lock:
            self._pending(approval_id)
            changes = {"note": compiled.redaction.text(rejection.reason)}
            return self._decide(REJECTED, approval_id, caller.name, person, changes)

    def mark_used(self, approval_ids: Iterable[str]) -> None:
        with self._lock:
            approvals = (self._by_id[each] for each in approval_ids if each in self._by_id)
            spent = (each for each in approvals if each.single_use and each.state == "approved")
            self._record(*(Entry(USED, a.approval_id, a.agent, {"state": "used"}) for a in spent))

    def mark_unused(self, approval_id: str) -> None:
        """Makes a used approval valid again, because the call that used it did not run."""
        with self._lock:
            if (approval := self._by_id[approval_id]).state == "used":
                self._record(Entry(RETURNED, approval_id, approval.agent, {"state": "approved"}))

    def void(self, approval_ids: Iterable[str], reason: str) -> None:
        """Makes the approvals expire now. The calls that they covered earlier stay approved."""
        with self._lock:
            body = {"expires_at": now().isoformat(), "voided_because": reason}
            # Used approvals are included, because a withdrawal could make them valid again.
            live = (
                each.approval_id
                for each in map(self.get, approval_ids)
                if each.state in (*LIVE, "used") and each.expires_at > now()
            )
            self._record(*(Entry(VOIDED, each, "server", body) for each in live))

    def _require_decider(
        self, approval_id: str, caller: Caller, in_name_of: str, policy: Policy
    ) -> None:
        scope = Scope(caller, policy.teams)
        scope.require_decider(self.visible(approval_id, scope).agent, in_name_of)

    def _pending(self, approval_id: str) -> Approval:
        if (approval := self.get(approval_id)).state != "pending":
            why = f": {approval.voided_because}" if approval.voided_because else ""
            raise Conflict(f"the request is already {approval.state}{why}")
        return approval

    def _decide(
        self, kind: str, approval_id: str, actor: str, person: str, changes: dict[str, Any]
    ) -> Approval:
        decision = {
            "state": kind.partition(".")[2],
            "decided_by": person,
            "decided_at": now().isoformat(),
        }
        self._record(Entry(kind, approval_id, actor, changes | decision))
        return self._by_id[approval_id]

    def _record(self, *entries: Entry) -> None:
        if entries:
            self._ledger.append(*entries)
        for entry in entries:
            self._apply(entry)
            for listener in self.listeners:
                listener(self._by_id[entry.subject])
        for entry in entries:
            if entry.kind in (APPROVED, REJECTED, VOIDED):
                self._whole.pop(entry.subject, None)

    def _apply(self, entry: Entry) -> None:
        """An entry's body holds the fields that it sets."""
        earlier = self._by_id.get(entry.subject)
        approval = Approval.model_validate(
            (earlier.model_dump() if earlier else {}) | dict(entry.body)
        )
        self._by_id[entry.subject] = approval
        if earlier is None:
            self._ids_by_run[approval.agent_run_id].append(entry.subject)


def _refuse_self_approval(approval: Approval, policy: Policy) -> None:
    if not approves_self(approval, "", policy):
        return
    message = f"{approval.decided_by} may not approve a request made by them or for them"
    if not approves_self(approval, "", _USERS_MAY_APPROVE):
        message += (
            ". Ask another approver or, if you work alone, set "
            "`tool_policy.user_may_approve: true` in the policy"
        )
    raise Forbidden(message)


def _as_of_now(approval: Approval) -> Approval:
    lapsed = approval.state in LIVE and approval.expires_at <= now()
    return approval.model_copy(update={"state": "expired"}) if lapsed else approval
