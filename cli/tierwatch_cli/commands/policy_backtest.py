"""`tierwatch policy backtest`."""

from pathlib import Path
from typing import Annotated

import typer

from tierwatch.api.backtest import Backtest
from tierwatch.policy.loader import load_policy
from tierwatch_cli.filters import Agent, When, period
from tierwatch_cli.options import DEFAULT_URL, Json, PolicyFile, Token, Url, connect, policy_path
from tierwatch_cli.output import print_line, print_model, print_table

_TIMEOUT_SECONDS = 600


def backtest(
    file: Annotated[
        Path | None, typer.Argument(help="The proposed policy, if not policy.yaml.")
    ] = None,
    policy_file: PolicyFile = None,
    agent: Agent = None,
    since: When = None,
    until: When = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Show what a policy would have changed on a server's stored calls. Nothing is changed."""
    policy = load_policy(policy_path(file, policy_file))
    answer = connect(url, token, _TIMEOUT_SECONDS).json(
        "POST",
        "/api/v1/policy/backtest",
        # Receivers decide nothing about a call, and their addresses can be secrets.
        policy.model_dump(mode="json", exclude={"alerting"}),
        params={"agent": agent, **period(since, until)},
    )
    (print_model if as_json else _print_backtest)(Backtest.model_validate(answer))


def _print_backtest(result: Backtest) -> None:
    print_line(result.summary)
    if result.changes:
        rows = ((c.calls, c.agent, c.tool_name, *c.moves, c.example) for c in result.changes)
        print_table(("CALLS", "AGENT", "TOOL", "TIER", "DECISION", "EXAMPLE"), rows)
    for kind, checks in (("Sequence", result.sequences), ("Budget", result.budgets)):
        for check in checks:
            was = "new" if check.before is None else f"{check.before:,} before"
            now = "removed" if check.after is None else f"{check.after:,} in breach"
            print_line(f"{kind} {check.name}: {now} ({was}), {check.not_judged:,} not judged")
