"""`tierwatch alerts`."""

from typing import Annotated

import typer

from tierwatch.api.alerts import (
    Acknowledgement,
    Alert,
    AlertState,
    Disposition,
    Resolution,
    Severity,
    SilenceRequest,
)
from tierwatch.api.base import MAX_PAGE_SIZE
from tierwatch.api.client import Client, every
from tierwatch.plain_text import command_text, place_text
from tierwatch_cli.api import client, request_body
from tierwatch_cli.listing import (
    DEFAULT_LIMIT,
    Agent,
    Limit,
    Run,
    first,
    print_list,
    runs_subcommand,
)
from tierwatch_cli.options import DEFAULT_URL, Json, Note, Token, Url
from tierwatch_cli.output import print_fields, print_line, print_model, print_table, stamp

app = typer.Typer(subcommand_metavar="[COMMAND]")

Id = Annotated[str, typer.Argument(metavar="ID", help="From `tierwatch alerts`.")]


@app.callback(invoke_without_command=True)
def alerts(
    context: typer.Context,
    state: Annotated[AlertState | None, typer.Option(case_sensitive=False)] = None,
    severity: Annotated[Severity | None, typer.Option(case_sensitive=False)] = None,
    rule: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    agent: Agent = None,
    run: Run = None,
    limit: Limit = DEFAULT_LIMIT,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """List alerts, the newest first, or act on one."""
    if not runs_subcommand(context):
        wanted = {"state": state, "severity": severity, "rule": rule, "agent": agent}
        found = first(client(url, token).alerts, limit, agent_run_id=run, **wanted)
        print_list(found, as_json, _row)


@app.command()
def show(alert_id: Id, url: Url = DEFAULT_URL, token: Token = None, as_json: Json = False) -> None:
    """Show what happened, what was done about it, and who was told."""
    server = client(url, token)
    alert = server.alert(alert_id)
    _print(server, alert, as_json)
    if as_json:
        return
    history = server.alert_history(alert_id)
    events = [(step.time, f"{step.action} by {step.actor}", step.note) for step in history.actions]
    for sent in history.deliveries:
        event = f"{sent.event} to {sent.receiver}: {sent.state}"
        events.append((sent.sent_at or sent.queued_at, event, sent.error))
    print_line()
    print_table(("TIME", "EVENT", "NOTE"), ((stamp(time), *rest) for time, *rest in sorted(events)))


@app.command()
def acknowledge(
    alert_id: Id,
    note: Note = "",
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Say that you are on it. A new target or a higher severity opens it again."""
    server = client(url, token)
    _print(server, server.acknowledge(alert_id, request_body(Acknowledgement, note=note)), as_json)


@app.command()
def silence(
    alert_id: Id,
    reason: Annotated[str, typer.Option(metavar="TEXT")],
    expiry: Annotated[
        str, typer.Option(metavar="WHEN", help="A duration such as 2h, or a time with its offset.")
    ],
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Stop notifications for like alerts of this environment, repository and user, for a while."""
    request = request_body(SilenceRequest, reason=reason, expiry=expiry)
    server = client(url, token)
    _print(server, server.silence(alert_id, request), as_json)


@app.command()
def resolve(
    alert_id: Id,
    disposition: Annotated[Disposition, typer.Option(case_sensitive=False, help="What it was.")],
    note: Note = "",
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Close it. If it happens again, that is a new alert."""
    resolution = request_body(Resolution, disposition=disposition, note=note)
    server = client(url, token)
    _print(server, server.resolve(alert_id, resolution), as_json)


def _row(alert: Alert) -> dict[str, object]:
    return {
        "ID": alert.id,
        "LAST SEEN": stamp(alert.last_seen),
        "SEVERITY": alert.severity,
        "STATE": alert.state,
        "RULE": alert.rule,
        "WHERE": place_text(alert.environment, alert.repository),
        "SUMMARY": alert.summary,
    }


def _print(server: Client, alert: Alert, as_json: bool) -> None:
    if as_json:
        print_model(alert)
        return
    silences = every(server.silences, MAX_PAGE_SIZE, state="active") if alert.silence_id else ()
    print_fields(
        {
            "Alert": f"{alert.id} ({alert.rule}, {alert.severity})",
            "State": f"{alert.state} by {alert.handled_by}" if alert.handled_by else alert.state,
            "Silence covers": next((s.scope for s in silences if s.id == alert.silence_id), ""),
            "Disposition": alert.disposition,
            "Summary": alert.summary,
            "Execution": alert.execution,
            "Why": alert.reason,
            "Agent": alert.agent,
            "Run": alert.agent_run_id,
            "User": alert.user,
            "Environment": alert.environment,
            "Repository": alert.repository,
            "Tool": alert.tool_name,
            "Targets": ", ".join(alert.targets),
            "Command": command_text(alert.command),
            "Calls": alert.call_count or "",
            "First seen": stamp(alert.first_seen),
            "Last seen": stamp(alert.last_seen),
            "Timeline": alert.links.timeline,
            "Runbook": alert.links.runbook,
        }
    )
