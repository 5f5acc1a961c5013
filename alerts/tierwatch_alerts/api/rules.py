"""The routes for rules: their progress, their runbooks, and trying a new rule."""

from datetime import timedelta

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from tierwatch.api.alerts import RuleProgress, RuleTrial, Runbook, TrialResult
from tierwatch_alerts.engine.engine import Engine
from tierwatch_alerts.engine.reconcile import MAX_TARGETS
from tierwatch_alerts.rules import own
from tierwatch_alerts.runbooks import runbook_markdown, runbook_name, runbook_page
from tierwatch_collector.common.clock import EPOCH, now
from tierwatch_collector.common.errors import Invalid, NotFound
from tierwatch_collector.interface import (
    READS,
    ActivityFilter,
    PolicySource,
    ScopedDatabaseNow,
    Text,
)

_TRIAL_DAYS, _LONGEST_TRIAL_DAYS = 30, 366
_TRIAL_ITEMS = 100


def rule_routes(engine: Engine, policies: PolicySource) -> APIRouter:
    router = APIRouter(tags=["Alerts"])
    # Rules' progress and runbooks hold nothing about any team.
    reader = [READS]

    @router.get("/api/v1/rules", dependencies=reader)
    def rules(hurry: bool = False) -> RuleProgress:
        """With `hurry`, the rules that are `behind` do not wait for their group's interval."""
        behind = engine.rules_behind(skip_intervals=hurry)
        return RuleProgress(rules=sorted({rule.id for rule in engine.rules}), behind=behind)

    @router.post("/api/v1/rules/try")
    def try_rule(trial: RuleTrial, database: ScopedDatabaseNow) -> TrialResult:
        """The alerts that a rule would have opened. Nothing is stored, and nobody is notified."""
        given = ActivityFilter(since=trial.since, until=trial.until)
        until = given.until or now()
        since = given.since or max(until - timedelta(days=_TRIAL_DAYS), EPOCH)
        if not timedelta() < until - since <= timedelta(days=_LONGEST_TRIAL_DAYS):
            raise Invalid(f"since must be before until, by at most {_LONGEST_TRIAL_DAYS} days")
        engine.evaluate_now()
        zone = policies.current.policy.timezone
        found = own.find(trial.rule, database, zone, since, until)
        return TrialResult(
            since=since,
            until=until,
            alerts=len(found),
            calls=sum(finding.call_count for finding in found),
            items=[
                finding.model_copy(update={"targets": finding.targets[:MAX_TARGETS]})
                for finding in found[:_TRIAL_ITEMS]
            ],
        )

    @router.get("/api/v1/runbooks/{rule}", dependencies=reader)
    def runbook(rule: Text) -> Runbook:
        """Any rule that is not built in has the runbook for a policy's own rules."""
        return Runbook(rule=runbook_name(rule), markdown=runbook_markdown(rule))

    @router.get("/runbooks/{rule}", response_class=HTMLResponse)
    def runbook_for_browsers(rule: Text) -> str:
        """Needs no token, because a link in a notification has none. Runbooks hold no user data."""
        if runbook_name(rule) != rule:
            raise NotFound("there is no runbook of that name")
        return runbook_page(rule)

    return router
