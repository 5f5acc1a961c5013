"""`tierwatch policy`."""

import sys
from enum import StrEnum
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from tierwatch.api.backtest import Backtest
from tierwatch.evals.expectations import check_expectations, tests_beside
from tierwatch.policy.loader import load_policy
from tierwatch.policy.model import policy_version
from tierwatch.policy.schema import policy_schema
from tierwatch_cli.api import client
from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.listing import Agent, When, period
from tierwatch_cli.options import DEFAULT_URL, Json, PolicyFile, Token, Url, connect, policy_path
from tierwatch_cli.output import count, print_json, print_line, print_model, print_table
from tierwatch_cli.policy_draft import draft

_TIMEOUT_SECONDS = 600

app = typer.Typer(help="Start, check and test a policy file.", no_args_is_help=True)

File = Annotated[
    Path | None, typer.Argument(help="The policy file, if not policy.yaml. The same as --policy.")
]


class Preset(StrEnum):
    CODING = "coding"
    BUSINESS = "business"


@app.command()
def init(
    file: File = None,
    policy_file: PolicyFile = None,
    preset: Annotated[
        Preset | None,
        typer.Option(case_sensitive=False, help="Start from a policy for this kind of agent."),
    ] = None,
) -> None:
    """Write a starter policy, and tests beside it."""
    path = policy_path(file, policy_file)
    stem = preset or "policy"
    starters = {path: f"{stem}.yaml", tests_beside(path): f"{stem}.tests.yaml"}
    if existing := [target for target in starters if target.exists()]:
        raise BadInput(f"{existing[0]} already exists: move it, or give another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    for target, name in starters.items():
        target.write_bytes(files("tierwatch_cli").joinpath("starters", name).read_bytes())
        print_line(f"Wrote {target}")
    print_line(f"Next: edit both, then run `tierwatch policy test {path}`.")


@app.command()
def check(file: File = None, policy_file: PolicyFile = None, as_json: Json = False) -> None:
    """List every mistake in a policy file."""
    path = policy_path(file, policy_file)
    policy = load_policy(path)
    version = policy_version(policy)
    if as_json:
        print_json({"version": version, "policy": policy.model_dump(mode="json")})
        return
    contents = (
        count(len(policy.rules), "rule"),
        count(sum(len(entry.tools) for entry in policy.catalog), "catalog tool"),
        count(len(policy.agents), "agent"),
        count(len(policy.sequences), "sequence"),
        count(len(policy.budgets), "budget"),
    )
    print_line(f"{path} is valid (version {version}): {', '.join(contents)}.")


@app.command("test")
def run_tests(
    file: File = None,
    policy_file: PolicyFile = None,
    tests: Annotated[
        Path | None, typer.Option(help="The tests, if not in NAME.tests.yaml beside the policy.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check that calls get the tiers you expect. Nothing is run."""
    path = policy_path(file, policy_file)
    tests = tests or tests_beside(path)
    results = list(check_expectations(tests, load_policy(path)))
    for result in results:
        if as_json:
            print_json(result._asdict())
        elif result.failures:
            print_line(f"{tests}:{result.line}: {result.label}")
            print_line(f"  {'; '.join(result.failures)} ({result.reason})")
    if failed := sum(bool(result.failures) for result in results):
        raise Failed(f"{failed} of {count(len(results), 'test')} failed")
    if not as_json:
        print_line(f"{count(len(results), 'test')} passed.")


@app.command()
def suggest(
    agent: Agent = None,
    environment: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    since: When = None,
    until: When = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Print a draft of catalog entries, rules and budgets, from recorded traffic."""
    suggestions = client(url, token).suggestions(
        agent=agent, environment=environment, **period(since, until)
    )
    if as_json:
        print_model(suggestions)
    elif suggestions.calls or suggestions.budgets:
        print(draft(suggestions))
    else:
        raise Failed("no recorded traffic matches, so there is nothing to draft from")


@app.command()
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


@app.command()
def schema() -> None:
    """Print the policy file's JSON Schema, for editors."""
    sys.stdout.write(policy_schema())
