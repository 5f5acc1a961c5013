"""Answers a call that lacks an approval, and files a request for one where that can help."""

import threading
from collections.abc import Container
from dataclasses import replace

from tierwatch.api.gate import GateAnswer
from tierwatch.decision.checks.approvals import Judgement
from tierwatch.decision.checks.refusal import Code, Refusal
from tierwatch.vocabulary import Verdict
from tierwatch_collector.approvals.drafting import draft
from tierwatch_collector.approvals.store import LIVE, ApprovalStore
from tierwatch_collector.approvals.tool_definitions import DefinitionStore
from tierwatch_collector.approvals.whole_arguments import whole_arguments
from tierwatch_collector.common.errors import TooLarge
from tierwatch_collector.gate.context import GateContext


class ApprovalRequester:
    def __init__(
        self, approvals: ApprovalStore, definitions: DefinitionStore, used: Container[str]
    ) -> None:
        self._approvals = approvals
        self._definitions = definitions
        self._used = used
        self._filing = threading.Lock()

    def answer(self, context: GateContext, judgement: Judgement) -> GateAnswer:
        is_guess = context.classification.basis.unclassified
        kind = "unclassified" if is_guess else context.call.risk_tier
        try:
            with self._filing:
                approval_id = self._request_for(context, judgement)
        except TooLarge as error:
            reason = f"This {kind} call needs a person's approval, but {error}."
            return context.refusal(Refusal(Code.APPROVAL, reason))
        if not approval_id:
            reason = f"The approval does not let this call run: {self._why_not(judgement)}."
            return context.refusal(Refusal(Code.APPROVAL, reason))
        reason = (
            f"This {kind} call needs a person's approval. Once request "
            f"{approval_id} is approved, make exactly the same call again."
        )
        return context.refusal(Refusal(Code.APPROVAL, reason, retryable=True), held_for=approval_id)

    def _why_not(self, judgement: Judgement) -> str:
        if judgement.verdict is Verdict.MISSING and judgement.approval_id:
            cited = self._approvals.get(judgement.approval_id)
            if cited.voided_because:
                return f"it was voided, as {cited.voided_because}. Try again without its id"
        return judgement.reason

    def _request_for(self, context: GateContext, judgement: Judgement) -> str:
        """Returns the id of the request that the call waits for, or "" if waiting cannot help."""
        # Judge the call again, because a racing call may just have filed the same request. The
        # framework's own approval was not enough, so leave it out: it would hide that request.
        unattested = replace(context.call, attested=False)
        latest = self._approvals.judge(unattested, context.compiled.policy, self._used)
        waiting = latest.approval_id if latest.verdict is Verdict.MISSING else ""
        if waiting and self._approvals.get(waiting).state in LIVE:
            return waiting
        if context.call.approval_id or judgement.verdict is Verdict.REJECTED:
            return ""
        request = context.approval_request()
        whole = whole_arguments(request, context.compiled)
        approval = draft(
            request, context.call.agent, context.compiled, self._definitions.digest_for
        )
        return self._approvals.file(approval, whole).approval_id
