"""Calls added up by time, by agent and by tool."""

from typing import Annotated, Any, ClassVar, Literal

from fastapi import APIRouter, Query

from tierwatch.api.activity import AgentActivity, TierMix, ToolActivity, UnclassifiedTool
from tierwatch.api.base import Page
from tierwatch.api.definitions import Definition, DefinitionChange
from tierwatch.classifier import Classifier
from tierwatch.conventions.arguments import parse_json
from tierwatch.vocabulary import Basis, Tier
from tierwatch_collector.api.callers import Reader, ScopedDatabase
from tierwatch_collector.api.calls import UNAPPROVED, CallFilter
from tierwatch_collector.approvals.tool_definitions import DefinitionStore
from tierwatch_collector.budgets import spending
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import ActivityFilter, Item, Paging
from tierwatch_collector.store.samples import AT_TIMES, at_times

_MOST_BUCKETS = 2_000
_MOST_UNCLASSIFIED = 2_000
_BY_TIER = "map({}) AS by_tier".format(
    ", ".join(f"'{tier}', countIf(risk_tier = '{tier}')" for tier in Tier)
)
_TALLY = f"""
    count() AS calls, {_BY_TIER}, max(time) AS last_seen,
    countIf(outcome = 'error') AS errors, countIf(outcome = 'blocked') AS blocked,
    countIf({UNAPPROVED}) AS unapproved
"""
_AGENTS = "arraySort(groupUniqArray(10)(agent)) AS agents"


class MixQuery(CallFilter):
    step: Literal["minute", "hour", "day", "week", "month"] = "day"
    """In the policy's time zone. Only the latest 2,000 buckets are given."""

    conditions: ClassVar[dict[str, str]] = CallFilter.conditions | {"step": "true"}


class RankingQuery(ActivityFilter, Paging):
    def offset(self) -> int:
        return int((self.position(int) or [0])[0])

    def sql_limit(self) -> str:
        return f"LIMIT {self.limit + 1} OFFSET {self.offset()}"

    def page(self, model: type[Item], rows: list[dict[str, Any]]) -> Page[Item]:
        following = str(self.offset() + self.limit) if len(rows) > self.limit else None
        return Page(items=[*map(model.model_validate, rows[: self.limit])], next_cursor=following)


def activity_routes(policies: PolicySource, definitions: DefinitionStore) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Calls"])

    @router.get("/tier-mix")
    def tier_mix(query: Annotated[MixQuery, Query()], database: ScopedDatabase) -> TierMix:
        condition, parameters = query.sql()
        start = f"dateTrunc('{query.step}', time, {{zone:String}})"
        buckets = database.rows(
            f"""
            SELECT toDateTime64({start}, 0, {{zone:String}}) AS start, {_BY_TIER} FROM calls
            WHERE {condition} GROUP BY start ORDER BY start DESC LIMIT {_MOST_BUCKETS}
            """,
            **parameters,
            zone=policies.current.policy.timezone,
        )
        return TierMix.model_validate({"buckets": buckets[::-1]})

    @router.get("/agents")
    def agents(
        query: Annotated[RankingQuery, Query()], database: ScopedDatabase
    ) -> Page[AgentActivity]:
        """The agents that called a tool, the busiest first."""
        condition, parameters = query.sql()
        cost = spending.cost(policies.current.policy.prices)
        rows = database.rows(
            f"""
            SELECT * FROM (
                SELECT agent, uniq(agent_run_id) AS runs, {_TALLY} FROM calls
                WHERE {condition} GROUP BY agent
            ) AS called LEFT JOIN (
                SELECT agent, sum({spending.TOKENS}) AS tokens,
                       sum({cost.sql}) AS dollars, countIf(isNull({cost.sql})) > 0 AS unpriced
                FROM usage WHERE {condition} GROUP BY agent
            ) AS used USING agent
            ORDER BY calls DESC, agent {query.sql_limit()}
            """,
            **parameters | cost.parameters,
        )
        return query.page(AgentActivity, [row | {"cost": row["dollars"]} for row in rows])

    @router.get("/tools")
    def tools(
        query: Annotated[RankingQuery, Query()], database: ScopedDatabase
    ) -> Page[ToolActivity]:
        """The tools that were called, the busiest first."""
        condition, parameters = query.sql()
        rows = database.rows(
            f"""
            SELECT tool_name, {_AGENTS}, {_TALLY} FROM calls WHERE {condition}
            GROUP BY tool_name ORDER BY calls DESC, tool_name {query.sql_limit()}
            """,
            **parameters,
        )
        return query.page(ToolActivity, rows)

    @router.get("/tools/unclassified")
    def unclassified(
        query: Annotated[RankingQuery, Query()], scope: Reader, database: ScopedDatabase
    ) -> Page[UnclassifiedTool]:
        """The review queue, the busiest first. A tool leaves once a rule covers its latest call.

        A new or changed MCP definition waits here too, until its alert is resolved.
        """
        classifier = policies.current.call_classifier.classifier
        called = _called_unclassified(database, classifier, query)
        unreviewed = definitions.unreviewed(database, scope)
        waiting = _with_listed(called, unreviewed, classifier, query)
        return query.page(UnclassifiedTool, waiting[query.offset() :])

    return router


def _called_unclassified(
    database: Database, classifier: Classifier, scope: ActivityFilter
) -> list[dict[str, Any]]:
    condition, parameters = scope.sql()
    guessed = f"calls WHERE basis IN ('claimed', 'inferred', 'unknown') AND {condition}"
    tools = database.rows(
        f"""
        SELECT tool_name, count() AS calls, {_AGENTS}, max(time) AS last_seen FROM {guessed}
        GROUP BY tool_name ORDER BY calls DESC, tool_name LIMIT {_MOST_UNCLASSIFIED}
        """,
        **parameters,
    )
    calls = database.rows(
        f"""
        SELECT tool_name, risk_tier, basis, reason, arguments, environment FROM {guessed}
        AND {AT_TIMES} ORDER BY time DESC LIMIT 1 BY tool_name
        """,
        **parameters,
        **at_times(tool["last_seen"] for tool in tools),
    )
    latest = {}
    for call in calls:
        call["arguments"] = parse_json(call["arguments"]) if call["arguments"] else None
        now = classifier.classify(
            call["tool_name"], call["arguments"], environment=call["environment"]
        )
        if now.basis not in (Basis.POLICY, Basis.BUILTIN):
            latest[call["tool_name"]] = call
    return [tool | latest[tool["tool_name"]] for tool in tools if tool["tool_name"] in latest]


def _with_listed(
    called: list[dict[str, Any]],
    unreviewed: list[Definition],
    classifier: Classifier,
    scope: ActivityFilter,
) -> list[dict[str, Any]]:
    """Add the MCP tools whose definitions wait for review, called or not."""
    tools = {tool["tool_name"]: tool for tool in called}
    for listed in unreviewed:
        name, changed = listed.tool_name, listed.change is DefinitionChange.CHANGED
        if scope.agent not in (None, listed.agent):
            continue
        found = classifier.classify(name, {})
        if name not in tools and (changed or found.basis.unclassified):
            tools[name] = {
                "tool_name": name,
                "calls": 0,
                "agents": [listed.agent],
                "last_seen": listed.seen_at,
                "risk_tier": found.risk_tier,
                "basis": found.basis,
                "reason": "its definition changed" if changed else "its server has just listed it",
                "arguments": None,
            }
        if name in tools:
            tools[name] = tools[name] | {"definition_change": listed.change}
    return list(tools.values())
