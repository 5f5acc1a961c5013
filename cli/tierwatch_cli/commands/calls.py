"""`tierwatch calls`."""

from typing import Annotated

import typer

from tierwatch.api.calls import RecordedCall
from tierwatch.plain_text import arguments_text, place_text
from tierwatch.vocabulary import Outcome, Tier, Verdict
from tierwatch_cli.api import client
from tierwatch_cli.listing import DEFAULT_LIMIT, Agent, Limit, Run, When, first, period, print_list
from tierwatch_cli.options import DEFAULT_URL, Json, Token, Url
from tierwatch_cli.output import stamp


def calls(
    agent: Agent = None,
    run: Run = None,
    user: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    environment: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    repository: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    tier: Annotated[Tier | None, typer.Option(case_sensitive=False)] = None,
    min_tier: Annotated[Tier | None, typer.Option(case_sensitive=False)] = None,
    outcome: Annotated[Outcome | None, typer.Option(case_sensitive=False)] = None,
    verdict: Annotated[Verdict | None, typer.Option(case_sensitive=False)] = None,
    request_id: Annotated[str | None, typer.Option(metavar="ID")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="In the tool, target or arguments.")
    ] = None,
    since: When = None,
    until: When = None,
    limit: Limit = DEFAULT_LIMIT,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """List tool calls, the newest first."""
    found = first(
        client(url, token).calls,
        limit,
        agent=agent,
        agent_run_id=run,
        user=user,
        environment=environment,
        repository=repository,
        tool_name=tool,
        risk_tier=tier,
        min_tier=min_tier,
        outcome=outcome,
        approval_verdict=verdict,
        request_id=request_id,
        search=search,
        **period(since, until),
    )
    print_list(found, as_json, _row)


def _row(call: RecordedCall) -> dict[str, object]:
    return {
        "TIME": stamp(call.time),
        "TIER": call.risk_tier,
        "AGENT": call.agent,
        "RUN": call.agent_run_id,
        "WHERE": place_text(call.environment, call.repository),
        "TOOL": call.tool_name,
        "APPROVAL": call.approval_verdict,
        "OUTCOME": call.outcome,
        "TARGET": call.target,
        "ARGUMENTS": arguments_text(call.arguments),
    }
