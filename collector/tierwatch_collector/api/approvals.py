"""Requesting approvals, following them and answering them."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from tierwatch.api.approvals import Approval, ApprovalRequest, ApprovalState, Consent, Rejection
from tierwatch.api.base import Page
from tierwatch.digests import canonical_json
from tierwatch_collector.api.callers import (
    READS,
    Follower,
    Reader,
    Requester,
    TeamDecider,
    scoped_database,
)
from tierwatch_collector.approvals.drafting import draft
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.approvals.tool_definitions import DefinitionStore
from tierwatch_collector.approvals.whole_arguments import MAX_BYTES, whole_arguments
from tierwatch_collector.auth.caller import Caller, Role
from tierwatch_collector.common.errors import Forbidden, Invalid
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.store.filters import MemoryQuery, Text

MAX_WAIT_SECONDS = 60
# A page of the list ends early once its arguments are this long.
_PAGE_CHARACTERS = 8 * MAX_BYTES


class ApprovalQuery(MemoryQuery):
    state: ApprovalState | None = None
    agent: Text | None = None
    agent_run_id: Text | None = None
    redacted: Annotated[bool, Field(exclude=True)] = False
    """Give the arguments as the ledger has them, even to a caller who may decide."""


def approval_routes(
    approvals: ApprovalStore, definitions: DefinitionStore, policies: PolicySource
) -> APIRouter:
    router = APIRouter(prefix="/api/v1/approvals", tags=["Approvals"])

    @router.post("")
    def request_approval(request: ApprovalRequest, scope: Requester) -> Approval:
        scope.require_speaker(request.agent)
        compiled, caller = policies.current, scope.caller
        request = request.model_copy(update=caller.bindings)
        whole = whole_arguments(request, compiled)
        requested_by = caller.name or compiled.redaction.label(request.agent)
        approval = draft(request, requested_by, compiled, definitions.digest_for)
        if approval.missing:
            raise Invalid(
                f"a {approval.risk_tier} request must state: {', '.join(approval.missing)}"
            )
        return approvals.file(approval, whole)

    @router.get("", dependencies=[scoped_database(READS)])
    def list_approvals(query: Annotated[ApprovalQuery, Query()], scope: Reader) -> Page[Approval]:
        """Lists the newest first. An approver gets the whole arguments of a waiting request."""
        visible = (each for each in approvals.newest_first() if scope.sees(each.agent, each.user))
        page = query.page(visible, "approval_id")
        if query.redacted:
            return page
        items, length = list[Approval](), 0
        for listed in page.items:
            if length > _PAGE_CHARACTERS:
                return Page(items=items, next_cursor=listed.approval_id)
            is_decider = scope.may_decide(listed.agent)
            items.append(approvals.in_full(listed.approval_id) if is_decider else listed)
            length += len(canonical_json(items[-1].arguments))
        return Page(items=items, next_cursor=page.next_cursor)

    @router.get("/{approval_id}")
    async def approval(
        approval_id: str, scope: Follower, wait: Annotated[float, Query(ge=0)] = 0
    ) -> Approval:
        """With `wait`, a pending request is given that many seconds, up to 60, to be answered."""
        agent = approvals.visible(approval_id, scope).agent
        deadline = time.monotonic() + min(wait, MAX_WAIT_SECONDS)
        while approvals.get(approval_id).state == "pending" and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        if scope.may_decide(agent):
            return await asyncio.to_thread(approvals.in_full, approval_id)
        return approvals.get(approval_id)

    @router.post("/{approval_id}/approve")
    def approve(approval_id: str, scope: TeamDecider, consent: Consent | None = None) -> Approval:
        consent = consent or Consent()
        _check_relay(scope.caller, consent.decided_by)
        return approvals.approve(approval_id, consent, scope.caller, policies.current)

    @router.post("/{approval_id}/reject")
    def reject(approval_id: str, scope: TeamDecider, rejection: Rejection) -> Approval:
        _check_relay(scope.caller, rejection.decided_by)
        return approvals.reject(approval_id, rejection, scope.caller, policies.current)

    return router


def _check_relay(caller: Caller, decided_by: str) -> None:
    # A person who signed in always decides in their own name.
    may_relay = caller.role is Role.ADMIN and not caller.email
    if decided_by not in ("", caller.name) and not may_relay:
        raise Forbidden("only an admin's token can record a decision in another person's name")
