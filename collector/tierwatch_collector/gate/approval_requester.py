"""A call that lacks its approval waits for one, and files the request itself."""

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

    def answer(self, case: GateContext, judgement: Judgement) -> GateAnswer:
        try:
            with self._filing:
                approval_id = self._request_for(case, judgement)
        except TooLarge as error:
            reason = f"This {case.call.risk_tier} call needs a person's approval, but {error}."
            return case.refusal(Refusal(Code.APPROVAL, reason))
        if not approval_id:
            reason = f"The approval does not let this call run: {self._why_not(judgement)}."
            return case.refusal(Refusal(Code.APPROVAL, reason))
        reason = (
            f"This {case.call.risk_tier} call needs a person's approval. Once request "
            f"{approval_id} is approved, make exactly the same call again."
        )
        return case.refusal(Refusal(Code.APPROVAL, reason, retryable=True), held_for=approval_id)

    def _why_not(self, judgement: Judgement) -> str:
        if judgement.verdict is Verdict.MISSING and judgement.approval_id:
            cited = self._approvals.get(judgement.approval_id)
            if cited.voided_because:
                return f"it was voided, as {cited.voided_because}. Try again without its id"
        return judgement.reason

    def _request_for(self, case: GateContext, judgement: Judgement) -> str:
        """The id of the request that the call waits for. Empty if waiting cannot help."""
        # Judged again: a racing call may just have filed the same request.
        # A framework's yes was not enough, and must not hide the request that is waiting.
        unattested = replace(case.call, attested=False)
        latest = self._approvals.judge(unattested, case.compiled.policy, self._used)
        waiting = latest.approval_id if latest.verdict is Verdict.MISSING else ""
        if waiting and self._approvals.get(waiting).state in LIVE:
            return waiting
        if case.call.approval_id or judgement.verdict is Verdict.REJECTED:
            return ""
        request = case.approval_request()
        whole = whole_arguments(request, case.compiled)
        approval = draft(request, case.call.agent, case.compiled, self._definitions.digest_for)
        return self._approvals.file(approval, whole).approval_id
