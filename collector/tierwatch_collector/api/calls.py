"""Lists and totals of tool calls."""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

from fastapi import APIRouter, Query

from tierwatch.api.activity import Usage
from tierwatch.api.base import Page
from tierwatch.api.calls import RecordedCall, Summary
from tierwatch.conventions.arguments import parse_json
from tierwatch.decision.checks.refusal import Code
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Basis, Decision, Outcome, Tier, Verdict
from tierwatch_collector.api.callers import ScopedDatabase
from tierwatch_collector.budgets import spending
from tierwatch_collector.common.clock import microseconds, now
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.filters import ActivityFilter, Paging, Text

UNAPPROVED = "NOT approved AND outcome != 'blocked'"
Event = TypeVar("Event", bound=RecordedCall | Usage)


class CallFilter(ActivityFilter):
    repository: Text | None = None
    tool_name: Text | None = None
    risk_tier: Tier | None = None
    min_tier: Tier | None = None
    basis: Basis | None = None
    decision: Decision | None = None
    outcome: Outcome | None = None
    approval_verdict: Verdict | None = None
    approval_id: Text | None = None
    request_id: Text | None = None
    unapproved: bool | None = None
    """Calls that needed an approval, or could have none, and were not blocked."""
    search: Text | None = None
    """Text in the tool's name, target or arguments, in any letter case."""

    conditions: ClassVar[dict[str, str]] = ActivityFilter.conditions | {
        "min_tier": "risk_tier >= {min_tier:String}",
        "unapproved": f"({UNAPPROVED}) = toBool({{unapproved:String}})",
        "search": "({})".format(
            " OR ".join(
                f"positionCaseInsensitiveUTF8({column}, {{search:String}}) > 0"
                for column in ("tool_name", "target", "arguments")
            )
        ),
    }


class CallQuery(CallFilter, Paging):
    order: Literal["newest", "oldest"] = "newest"

    conditions: ClassVar[dict[str, str]] = CallFilter.conditions | {"order": "true"}


def call_routes(policies: PolicySource) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Calls"])

    @router.get("/calls")
    def calls(query: Annotated[CallQuery, Query()], database: ScopedDatabase) -> Page[RecordedCall]:
        return page_of([*map(as_call, rows_in_order(database, "calls", query))], query.limit)

    @router.get("/summary")
    def summary(scope: Annotated[ActivityFilter, Query()], database: ScopedDatabase) -> Summary:
        return summarise(database, scope, policies.current.policy)

    return router


def rows_in_order(database: Database, view: str, query: CallQuery) -> list[dict[str, Any]]:
    """The rows from the cursor on, with one extra row if there is a further page."""
    condition, parameters = query.sql()
    direction, beyond = ("DESC", "<") if query.order == "newest" else ("ASC", ">")
    if position := query.position(int, str, str):
        parameters |= dict(zip(("at", "trace", "span"), position, strict=True))
        at = "fromUnixTimestamp64Micro({at:Int64})"
        condition += f"""
            AND time {beyond}= {at} AND (time, lower(hex(trace_id)), lower(hex(span_id)))
                {beyond} ({at}, {{trace:String}}, {{span:String}})
        """

    def select(narrower: str = "true", settings: str = "") -> list[dict[str, Any]]:
        return database.rows(
            f"""
            SELECT * FROM {view} WHERE {condition} AND {narrower}
            ORDER BY time {direction}, trace_id {direction}, span_id {direction}
            LIMIT {query.limit + 1} {settings}
            """,
            **parameters,
        )

    if query.search and query.order == "newest":
        # Reading in order stops early for a common word, but is slow for a rare one. So try the
        # last day in order, and scan everything only if that does not fill the page.
        latest = position[0] if position else microseconds(query.until or now())
        rows = select(f"time > fromUnixTimestamp64Micro({latest}) - INTERVAL 1 DAY")
        if len(rows) <= query.limit:
            rows = select(settings="SETTINGS optimize_read_in_order = 0")
    else:
        rows = select()
    return [row | {name: row[name].hex() for name in ("trace_id", "span_id")} for row in rows]


def page_of(events: list[Event], limit: int) -> Page[Event]:
    page: Page[Event] = Page(items=events[:limit])
    if len(events) > limit:
        last = page.items[-1]
        page.next_cursor = f"{microseconds(last.time)}.{last.trace_id}.{last.span_id}"
    return page


def as_call(row: dict[str, Any]) -> RecordedCall:
    # The column `barred` has the code with which the policy denies the call outright.
    refusals = (
        (row["refusal_code"], row["refusal_reason"]),
        (row["barred"], row["reason"] if row["barred"] == Code.FORBIDDEN else ""),
        ("boundary", row["boundary_breach"]),
        ("history", row["history_breach"]),
        (row["barred"], "no rule gives this call a tier" if row["barred"] else ""),
    )
    code, reason = next((refusal for refusal in refusals if refusal[1]), ("", ""))
    return RecordedCall.model_validate(
        row
        | {
            "arguments": parse_json(row["arguments"]) if row["arguments"] else None,
            "claimed_tier": row["claimed_tier"] or None,
            "approval_id": row["approval_id"] or None,
            "refusal_code": code,
            "refusal_reason": reason,
        }
    )


def summarise(database: Database, scope: ActivityFilter, policy: Policy) -> Summary:
    condition, parameters = scope.sql()
    outcomes = ", ".join(f"countIf(outcome = '{outcome}') AS {outcome}" for outcome in Outcome)
    tiers = database.rows(
        f"""
        SELECT risk_tier, count() AS calls, {outcomes} FROM calls
        WHERE {condition} GROUP BY risk_tier
        """,
        **parameters,
    )
    cost = spending.cost(policy.prices)
    usage = database.row(
        f"""
        SELECT sum({spending.INPUT_TOKENS}) AS input, sum(output_tokens) AS output,
               sum({cost.sql}) AS dollars,
               arraySort(groupUniqArrayIf(100)(model, isNull({cost.sql}))) AS unpriced
        FROM usage WHERE {condition}
        """,
        **parameters | cost.parameters,
    )
    return Summary(
        calls=sum(row["calls"] for row in tiers),
        by_tier=dict.fromkeys(Tier, 0) | {row["risk_tier"]: row["calls"] for row in tiers},
        by_outcome={outcome: sum(row[outcome] for row in tiers) for outcome in Outcome},
        input_tokens=usage["input"],
        output_tokens=usage["output"],
        cost=usage["dollars"] if usage["unpriced"] else usage["dollars"] or 0,
        unpriced_models=[model or "(unnamed)" for model in usage["unpriced"]],
    )
