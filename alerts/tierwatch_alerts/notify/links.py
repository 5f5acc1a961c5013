"""The links in an alert or an approval request."""

from dataclasses import dataclass
from urllib.parse import urlencode

from tierwatch.api.alerts import Alert, Links
from tierwatch_alerts.runbooks import runbook_name
from tierwatch_collector.interface import PolicySource


@dataclass(frozen=True)
class Addresses:
    """The server's own base URLs, which the policy can replace."""

    policies: PolicySource
    api: str
    # Empty when this server runs no dashboard.
    dashboard: str

    def linked(self, alert: Alert) -> Alert:
        """The alert as the API and receivers get it: with links, and without internal fields."""
        run = alert.agent_run_id
        links = Links(
            alert=self._page("alerts", alert=alert.id) or self._route(f"alerts/{alert.id}"),
            timeline=run and (self._page("run", run=run) or self._route("calls", agent_run_id=run)),
            runbook=self._runbook(alert.rule),
        )
        return Alert.model_validate(dict(alert) | {"links": links})

    def approval(self, approval_id: str) -> str:
        page = self._page("approvals", approval=approval_id)
        return page or self._route(f"approvals/{approval_id}")

    def _runbook(self, rule: str) -> str:
        own = self.policies.current.policy.alerting.rule(rule)
        return (own and own.runbook) or f"{self._api}/runbooks/{runbook_name(rule)}"

    @property
    def _api(self) -> str:
        return self.policies.current.policy.alerting.api_url or self.api

    def _page(self, name: str, **query: str) -> str:
        base = self.policies.current.policy.alerting.dashboard_url or self.dashboard
        return base and f"{base}/{name}?{urlencode(query)}"

    def _route(self, path: str, **query: str) -> str:
        return f"{self._api}/api/v1/{path}?{urlencode(query)}".removesuffix("?")
