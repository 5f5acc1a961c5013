"""Trying a policy on stored calls."""

from typing import Annotated

from fastapi import APIRouter, Query

from tierwatch.api.backtest import Backtest
from tierwatch.policy.model import Policy
from tierwatch_collector.api.callers import needs
from tierwatch_collector.api.filters import ActivityFilter
from tierwatch_collector.auth.access import Permission
from tierwatch_collector.control import Control
from tierwatch_collector.policy.backtest.report import backtest


def backtest_routes(control: Control) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Policy"], dependencies=[needs(Permission.READ)])

    @router.post("/policy/backtest")
    def try_policy(policy: Policy, scope: Annotated[ActivityFilter, Query()]) -> Backtest:
        """What this policy would have changed. Nothing is stored, and nothing comes into force."""
        return backtest(control, policy, scope)

    return router
