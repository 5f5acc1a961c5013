"""What recorded traffic suggests adding to the policy."""

from typing import Annotated

from fastapi import APIRouter, Query

from tierwatch.api.suggestions import Suggestions
from tierwatch_collector.api.callers import reading_router
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.policy.suggest.budgets import suggest_budgets
from tierwatch_collector.policy.suggest.tools import MOST_TOOLS, suggest_tools, used_tools
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import ActivityFilter


def suggestion_routes(database: Database, policies: PolicySource) -> APIRouter:
    router = reading_router("Policy")

    @router.get("/policy/suggestions")
    def suggestions(scope: Annotated[ActivityFilter, Query()]) -> Suggestions:
        """Tiers and budgets that the policy in force lacks, each with its evidence."""
        compiled = policies.current
        tools = used_tools(database, scope)
        return Suggestions(
            calls=sum(tool.calls for tool in tools),
            first_seen=min((tool.first_seen for tool in tools), default=None),
            last_seen=max((tool.last_seen for tool in tools), default=None),
            tools=suggest_tools(database, tools[:MOST_TOOLS], compiled.reader.classifier),
            tools_left_out=len(tools[MOST_TOOLS:]),
            budgets=suggest_budgets(database, scope, compiled.policy),
        )

    return router
