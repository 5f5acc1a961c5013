"""Trying a policy on stored calls."""

from typing import Annotated

from fastapi import APIRouter, Query

from tierwatch.api.backtest import Backtest
from tierwatch.policy.model import Policy
from tierwatch_collector.api.callers import reading_router
from tierwatch_collector.audit.ledger import Ledger
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.policy.backtest.report import backtest
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import ActivityFilter


def backtest_routes(database: Database, ledger: Ledger, policies: PolicySource) -> APIRouter:
    router = reading_router("Policy")

    @router.post("/policy/backtest")
    def try_policy(policy: Policy, scope: Annotated[ActivityFilter, Query()]) -> Backtest:
        """What this policy would have changed. Nothing is stored, and nothing comes into force."""
        return backtest(database, ledger, policies, policy, scope)

    return router
