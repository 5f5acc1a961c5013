"""The API's routes as typed methods. Filters have the names of the routes' query parameters."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from tierwatch.api.activity import AgentActivity, TierMix, Timeline, ToolActivity, UnclassifiedTool
from tierwatch.api.alerts import (
    Acknowledgement,
    Alert,
    AlertCounts,
    AlertHistory,
    Resolution,
    RuleProgress,
    Runbook,
    Silence,
    SilenceRequest,
)
from tierwatch.api.approvals import Approval, Consent, Rejection
from tierwatch.api.base import MAX_PAGE_SIZE, Page
from tierwatch.api.budgets import Budgets
from tierwatch.api.calls import RecordedCall, Summary
from tierwatch.api.definitions import Definition
from tierwatch.api.health import Health
from tierwatch.api.runs import RecordedRun, RunSearch
from tierwatch.api.status import ActivePolicy, Deciders, Status
from tierwatch.api.suggestions import Suggestions
from tierwatch.api.tokens import CreatedToken, ListedToken, Machine, NewToken
from tierwatch.api.transport import Transport

M = TypeVar("M", bound=BaseModel)


class Client:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    def get(self, model: type[M], path: str, /, **filters: Any) -> M:
        """Any route under /api/v1."""
        return model.model_validate(self.transport.json("GET", f"/api/v1/{path}", params=filters))

    def post(self, model: type[M], path: str, body: BaseModel | None = None) -> M:
        payload = None if body is None else body.model_dump(mode="json")
        return model.model_validate(self.transport.json("POST", f"/api/v1/{path}", payload))

    def status(self) -> Status:
        return self.get(Status, "status")

    def deciders(self, agent: str) -> Deciders:
        return self.get(Deciders, "deciders", agent=agent)

    def sign_out(self) -> None:
        """Ends the session that this client has as its token."""
        self.transport.request("POST", "/api/v1/sign-out")

    def health(self) -> Health:
        return self.get(Health, "health")

    def policy(self) -> ActivePolicy:
        return self.get(ActivePolicy, "policy")

    def summary(self, **filters: Any) -> Summary:
        return self.get(Summary, "summary", **filters)

    def calls(self, **filters: Any) -> Page[RecordedCall]:
        return self.get(Page[RecordedCall], "calls", **filters)

    def timeline(self, **filters: Any) -> Timeline:
        return self.get(Timeline, "timeline", **filters)

    def search_runs(self, search: RunSearch, **filters: Any) -> Page[RecordedRun]:
        found = self.transport.json("POST", "/api/v1/runs/search", dict(search), params=filters)
        return Page[RecordedRun].model_validate(found)

    def suggestions(self, **filters: Any) -> Suggestions:
        return self.get(Suggestions, "policy/suggestions", **filters)

    def tier_mix(self, **filters: Any) -> TierMix:
        return self.get(TierMix, "tier-mix", **filters)

    def agents(self, **filters: Any) -> Page[AgentActivity]:
        return self.get(Page[AgentActivity], "agents", **filters)

    def tools(self, **filters: Any) -> Page[ToolActivity]:
        return self.get(Page[ToolActivity], "tools", **filters)

    def unclassified_tools(self, **filters: Any) -> Page[UnclassifiedTool]:
        return self.get(Page[UnclassifiedTool], "tools/unclassified", **filters)

    def definitions(self, **filters: Any) -> Page[Definition]:
        return self.get(Page[Definition], "definitions", **filters)

    def budgets(self) -> Budgets:
        return self.get(Budgets, "budgets")

    def rules(self, *, hurry: bool = False) -> RuleProgress:
        return self.get(RuleProgress, "rules", hurry=hurry)

    def runbook(self, rule: str) -> Runbook:
        return self.get(Runbook, f"runbooks/{_segment(rule)}")

    def alerts(self, **filters: Any) -> Page[Alert]:
        return self.get(Page[Alert], "alerts", **filters)

    def alert(self, alert_id: str) -> Alert:
        return self.get(Alert, f"alerts/{_segment(alert_id)}")

    def alert_counts(self, **filters: Any) -> AlertCounts:
        return self.get(AlertCounts, "alerts/counts", **filters)

    def alert_history(self, alert_id: str) -> AlertHistory:
        return self.get(AlertHistory, f"alerts/{_segment(alert_id)}/history")

    def acknowledge(self, alert_id: str, acknowledgement: Acknowledgement) -> Alert:
        return self.post(Alert, f"alerts/{_segment(alert_id)}/acknowledge", acknowledgement)

    def silence(self, alert_id: str, request: SilenceRequest) -> Alert:
        return self.post(Alert, f"alerts/{_segment(alert_id)}/silence", request)

    def resolve(self, alert_id: str, resolution: Resolution) -> Alert:
        return self.post(Alert, f"alerts/{_segment(alert_id)}/resolve", resolution)

    def silences(self, **filters: Any) -> Page[Silence]:
        return self.get(Page[Silence], "silences", **filters)

    def end_silence(self, silence_id: str) -> Silence:
        return self.post(Silence, f"silences/{_segment(silence_id)}/end")

    def approvals(self, **filters: Any) -> Page[Approval]:
        return self.get(Page[Approval], "approvals", **filters)

    def approval(self, approval_id: str) -> Approval:
        return self.get(Approval, f"approvals/{_segment(approval_id)}")

    def approve(self, approval_id: str, consent: Consent) -> Approval:
        return self.post(Approval, f"approvals/{_segment(approval_id)}/approve", consent)

    def reject(self, approval_id: str, rejection: Rejection) -> Approval:
        return self.post(Approval, f"approvals/{_segment(approval_id)}/reject", rejection)

    def tokens(self) -> Page[ListedToken]:
        return self.get(Page[ListedToken], "tokens")

    def create_token(self, request: NewToken) -> CreatedToken:
        return self.post(CreatedToken, "tokens", request)

    def revoke_token(self, token_id: str) -> None:
        self.transport.json("POST", f"/api/v1/tokens/{_segment(token_id)}/revoke")

    def machines(self, **filters: Any) -> Page[Machine]:
        return self.get(Page[Machine], "tokens/machines", **filters)


def every(fetch: Callable[..., Page[M]], most: int, /, **filters: Any) -> Iterator[M]:
    """The first items of a list, however many pages they take."""
    cursor = None
    while most > 0:
        page = fetch(**filters, limit=min(most, MAX_PAGE_SIZE), cursor=cursor)
        yield from page.items
        cursor = page.next_cursor
        most = most - len(page.items) if cursor else 0


def _segment(text: str) -> str:
    return quote(text, safe="")
