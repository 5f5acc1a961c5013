"""`tierwatch approvals`."""

from typing import Annotated

import typer

from tierwatch.api.approvals import Approval, ApprovalState, Consent, Justification, Rejection
from tierwatch.plain_text import argument_fields, arguments_text, place_text
from tierwatch_cli.api import client, option_for, request_body
from tierwatch_cli.errors import BadInput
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
from tierwatch_cli.output import print_fields, print_line, print_model, stamp

app = typer.Typer(subcommand_metavar="[COMMAND]")

Id = Annotated[str, typer.Argument(metavar="ID", help="From `tierwatch approvals`.")]
Lacking = Annotated[str, typer.Option(metavar="TEXT", help="If the request lacks it.")]


@app.callback(invoke_without_command=True)
def approvals(
    context: typer.Context,
    state: Annotated[ApprovalState | None, typer.Option(case_sensitive=False)] = None,
    agent: Agent = None,
    run: Run = None,
    limit: Limit = DEFAULT_LIMIT,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """List requests for approval, the newest first, or answer one."""
    if not runs_subcommand(context):
        fetch = client(url, token).approvals
        found = first(fetch, limit, state=state, agent=agent, agent_run_id=run)
        print_list(found, as_json, _row)


@app.command()
def show(
    approval_id: Id, url: Url = DEFAULT_URL, token: Token = None, as_json: Json = False
) -> None:
    """Show what will really run, and what the request still lacks."""
    _print(client(url, token).approval(approval_id), as_json)


@app.command()
def approve(
    approval_id: Id,
    reason: Lacking = "",
    payload_summary: Lacking = "",
    business_owner: Lacking = "",
    alternatives_checked: Lacking = "",
    diff_summary: Lacking = "",
    rollback_plan: Lacking = "",
    expiry: Annotated[
        str, typer.Option(metavar="WHEN", help="A duration such as 10m, a time, or this_call_only.")
    ] = "",
    note: Note = "",
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Let the call run."""
    consent = request_body(
        Consent,
        reason=reason,
        payload_summary=payload_summary,
        business_owner=business_owner,
        alternatives_checked=alternatives_checked,
        diff_summary=diff_summary,
        rollback_plan=rollback_plan,
        expiry=expiry,
        note=note,
    )
    server = client(url, token)
    request = server.approval(approval_id)
    lacking = [option_for(name) for name in request.missing if not getattr(consent, name)]
    if lacking and request.state == "pending":
        _print(request, as_json)
        raise BadInput(
            f"not approved: a {request.risk_tier} approval also needs {', '.join(lacking)}"
        )
    approved = server.approve(approval_id, consent)
    if not as_json:
        # The server has now deleted the full arguments, so print those that were read before.
        approved.arguments = request.arguments
    _print(approved, as_json)


@app.command()
def reject(
    approval_id: Id,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="The agent is told this.")],
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Json = False,
) -> None:
    """Refuse the call."""
    _print(client(url, token).reject(approval_id, request_body(Rejection, reason=reason)), as_json)


def _row(approval: Approval) -> dict[str, object]:
    return {
        "ID": approval.approval_id,
        "ASKED": stamp(approval.requested_at),
        "STATE": approval.state,
        "TIER": approval.risk_tier,
        "AGENT": approval.agent,
        "WHERE": place_text(approval.environment, approval.repository),
        "TOOL": approval.requested_tool,
        "TARGET": approval.target,
        "WILL RUN": arguments_text(approval.arguments),
    }


def _print(approval: Approval, as_json: bool) -> None:
    if as_json:
        print_model(approval)
        return
    renamed = approval.computed_target != approval.target
    decision = f"by {approval.decided_by} at {stamp(approval.decided_at)}"
    print_fields(
        {
            "Request": approval.approval_id,
            "State": approval.state,
            "Decided": decision if approval.decided_by else "",
            "Note": approval.note,
            "Voided": approval.voided_because,
            "Tool": approval.requested_tool,
            "Target": approval.target,
            "But the arguments lead to": approval.computed_target if renamed else "",
            "Tier": f"{approval.risk_tier}: {approval.tier_reason}",
            "A yes covers": approval.scope,
            "Agent": approval.agent,
            "Run": approval.agent_run_id,
            "User": approval.user,
            "Environment": approval.environment,
            "Repository": approval.repository,
            "Asked": f"by {approval.requested_by} at {stamp(approval.requested_at)}",
            "Expires": stamp(approval.expires_at),
        }
        | {
            f"Stated {name.replace('_', ' ')}": getattr(approval, name)
            for name in Justification.model_fields
        }
        | {"Still needs": ", ".join(map(option_for, approval.missing))}
    )
    print_line()
    if approval.arguments is None:
        print_line("The request does not say with what arguments the tool will run.")
        return
    print_line("Will run with")
    for path, value in argument_fields(approval.arguments):
        label = f"  {path or 'arguments'}:"
        if "\n" not in value:
            print_line(f"{label} {value}")
            continue
        print_line(label)
        # The bar keeps a line of the text from passing for another argument.
        for line in value.split("\n"):
            print_line(f"    | {line}")
