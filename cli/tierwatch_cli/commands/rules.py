"""`tierwatch rules`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from tierwatch.api.alerts import RuleTrial, TrialResult
from tierwatch.durations import parse_duration
from tierwatch.policy.loader import load_policy
from tierwatch_cli.api import client
from tierwatch_cli.errors import BadInput
from tierwatch_cli.options import DEFAULT_URL, Json, PolicyFile, Token, Url, policy_path
from tierwatch_cli.output import count, print_line, print_model, print_table, stamp

app = typer.Typer(help="Try your own alert rules on history.", no_args_is_help=True)


@app.command("try")
def try_rule(
    name: Annotated[str, typer.Argument(help="A rule under `alerting.rules` in the policy file.")],
    policy_file: PolicyFile = None,
    last: Annotated[str, typer.Option(metavar="DURATION", help="How far back to look.")] = "30d",
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Show the alerts that a rule would have opened. The server need not have the rule."""
    path = policy_path(policy_file)
    alerting = load_policy(path).alerting
    if (rule := alerting.rule(name)) is None:
        known = ", ".join(each.name for each in alerting.rules) or "none"
        raise BadInput(f"{path} has no rule {name} under alerting.rules (it has: {known})")
    try:
        until = datetime.now(UTC)
        trial = RuleTrial(rule=rule, since=until - parse_duration(last), until=until)
    except ValueError as error:
        raise BadInput(f"--last: {error}") from error
    result = client(url, token).post(TrialResult, "rules/try", trial)
    if as_json:
        print_model(result)
        return
    if result.items:
        rows = ((stamp(each.first_seen), each.call_count, each.summary) for each in result.items)
        print_table(("FIRST SEEN", "CALLS", "SUMMARY"), rows)
    listed = len(result.items)
    shown = f" The latest {listed} are shown." if result.alerts > listed else ""
    print_line(
        f"In the last {last}, {name} would have opened {count(result.alerts, 'alert')}"
        f" about {count(result.calls, 'call')}.{shown}"
    )
