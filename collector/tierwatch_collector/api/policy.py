"""Tries a policy on stored calls, and suggests additions from recorded traffic."""

from typing import Annotated

from fastapi import APIRouter, Query

from tierwatch.api.backtest import Backtest
from tierwatch.api.suggestions import Suggestions
from tierwatch.policy.model import Policy
from tierwatch_collector.api.callers import ScopedDatabase
from tierwatch_collector.audit.ledger import Ledger
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.policy.backtest.report import backtest
from tierwatch_collector.policy.suggest.budgets import suggest_budgets
from tierwatch_collector.policy.suggest.tools import MOST_TOOLS, suggest_tools, used_tools
from tierwatch_collector.store.filters import ActivityFilter


def policy_routes(ledger: Ledger, policies: PolicySource) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Policy"])

    @router.post("/policy/backtest")
    def try_policy(
        policy: Policy, scope: Annotated[ActivityFilter, Query()], database: ScopedDatabase
    ) -> Backtest:
        """What this policy would have changed. Nothing is stored, and nothing comes into force."""
        return backtest(database, ledger, policies, policy, scope)

    @router.get("/policy/suggestions")
    def suggestions(
        scope: Annotated[ActivityFilter, Query()], database: ScopedDatabase
    ) -> Suggestions:
        """Tiers and budgets that the policy in force lacks, each with its evidence."""
        compiled = policies.current
        tools = used_tools(database, scope)
        return Suggestions(
            calls=sum(tool.calls for tool in tools),
            first_seen=min((tool.first_seen for tool in tools), default=None),
            last_seen=max((tool.last_seen for tool in tools), default=None),
            tools=suggest_tools(database, tools[:MOST_TOOLS], compiled.call_classifier.classifier),
            tools_left_out=len(tools[MOST_TOOLS:]),
            budgets=suggest_budgets(database, scope, compiled.policy),
        )

    return router
