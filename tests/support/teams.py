"""Two teams with the same kinds of record. Each text of a team's records holds the team's name."""

import secrets
from types import SimpleNamespace

from tests.support.server import JUSTIFICATION
from tests.support.spans import bash_span, model_span, span, tool_span
from tierwatch.digests import digest


def policy_of(*teams):
    receiver = {"kind": "apprise", "url": "env:TIERWATCH_TEST_UNSET"}
    return {
        "teams": {
            team: {
                "agents": [f"{team}-*"],
                "members": [f"{team}-member"],
                "approvers": [f"{team}-lead"],
                "business_owner": f"head of {team}",
            }
            for team in teams
        },
        "agents": {f"{team}-bot": {"network": [f"{team}.example.com"]} for team in teams},
        "profiles": [{"name": team, "agent": f"{team}-*", "mode": "enforce"} for team in teams],
        "budgets": [
            {"name": "per-run", "measure": "calls", "warn": 1},
            {"name": "per-user", "measure": "cost", "per": "user", "window": "day", "limit": 50},
        ],
        "alerting": {
            "receivers": {f"{team}-chat": receiver | {"team": team} for team in teams},
            "routes": [{"to": "team", "otherwise": [], "rule": "silent_stop"}],
        },
    }


def listing(agent, server_id, tool, description):
    definition = {"name": tool, "description": description}
    tools = [{"name": tool, "digest": digest(definition), "definition": definition}]
    listing_id = secrets.token_hex(16)
    return {"server_id": server_id, "listing_id": listing_id, "agent": agent, "tools": tools}


def add_records(server, team):
    """Stores calls, usage, definitions, a request, alerts and a silence, and returns their ids."""
    agent, run, user = f"{team}-bot", f"{team}-run", f"{team}-customer"
    token, lead = server.token(agent, "agent"), f"{team}-lead"
    who = {"user.id": user, "deployment.environment.name": f"{team}-live"}
    common = {"agent": agent, "run": run, "more": who}
    publish = bash_span(f"npm publish {team}-site", **common)
    server.send(
        publish,
        bash_span(f"aws iam create-access-key --user-name {team}", **common),
        tool_span(f"{team}_unknown", {"note": team}, **common),
        tool_span(f"{team}_blind", **common),
        model_span(1000, 10, model=f"{team}-model", **common),
        span({"agent_run_id": f"{team}-idle", "tierwatch.run.state": "started"}),
        token=token,
    )
    for version in ("one", "two"):
        listed = listing(agent, f"{team}-mcp", "lookup", f"{team} {version}")
        server.post("/api/v1/definitions", listed, token)
    request = JUSTIFICATION | {"agent": agent, "agent_run_id": run, "user": user}
    request |= {"requested_tool": "bash", "arguments": {"command": f"npm publish {team}-docs"}}
    approval = server.post("/api/v1/approvals", request | {"expiry": "24h"}, token)
    server.wait_for_rules()
    [alert] = server.alerts(agent=agent, rule="unapproved_t4", severity="critical")
    [forbidden] = server.alerts(agent=agent, rule="t5_attempt")
    server.act(forbidden, "silence", by=lead, reason=f"{team} knows", expiry="24h")
    return SimpleNamespace(
        agent=agent,
        agent_run_id=run,
        user=user,
        environment=f"{team}-live",
        tool_name=f"{team}_unknown",
        server_id=f"{team}-mcp",
        search=f"{team}-site",
        name=f"{team}-chat",
        trace_id=publish.trace_id.hex(),
        approval_id=approval["approval_id"],
        alert_id=alert["id"],
        silence_id=server.get("/api/v1/silences")["items"][0]["id"],
    )
