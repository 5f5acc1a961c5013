"""Seeded traffic gives the same verdicts, totals and identities under every redaction setting."""

import json
import random
import secrets
from contextlib import suppress

import pytest

import tierwatch
from tests.support.server import status_of
from tests.support.spans import model_span, tool_span

POLICY = {
    "rules": [
        {"tool": "send_email", "tier": "T4"},
        {"tool": "tag_customer", "tier": "T3"},
        {"tool": "get_order", "tier": "T0"},
        {"tool": "refund", "tier": "T3", "approval": "auto"},
    ],
    "sequences": [
        {"name": "s", "tool": "refund", "after": "get_order", "carry": {"to": "arguments.to"}}
    ],
    "budgets": [
        {
            "name": "plain",
            "measure": "sum",
            "tool": "refund",
            "argument": "token_amount",
            "per": "user",
            "limit": 500,
        },
        {
            "name": "in-text",
            "measure": "sum",
            "tool": "refund",
            "argument": "body.total",
            "per": "run",
            "limit": 9_000,
        },
    ],
}
SETTINGS = [
    {"keep_bodies": True},
    {"mask_personal_data": True},
    {"patterns": [r"\d{2,}", "[0-9a-f]{8,}", "staging|production", "commit", r"\w+@"]},
]
USERS = ["kim@example.com", "Kim@example.com", "lee@example.com"]
RUNS = ["whatsapp:+14155550101", "whatsapp:+14155550188"]
COMMANDS = ["git commit -m 'for kim@example.com'", "git commit -m 42", "git clean -fdx", "ls"]


def traffic(seed):
    rng = random.Random(seed)
    for _ in range(40):
        to, amount = rng.choice(USERS), rng.choice([100, 150.0, "125"])
        tool, arguments = rng.choice(
            [
                ("send_email", {"to": to, "body": rng.choice(["Hello", "Goodbye"])}),
                ("tag_customer", {"email": to, "note": f"call +1415555{rng.randrange(9999):04}"}),
                ("get_order", {"to": to}),
                ("refund", {"to": to, "token_amount": amount, "body": json.dumps({"total": 1250})}),
                ("bash", {"command": rng.choice(COMMANDS)}),
            ]
        )
        run = rng.choice(RUNS)
        yield {
            "tool": tool,
            "arguments": arguments,
            "run": run,
            "user": USERS[RUNS.index(run) * rng.choice([1, 1, 2])],
            "request": rng.choice(["", "", f"for {to} {rng.randrange(2)}"]),
            "entrance": rng.choice(["library", "library", "stock"]),
            "approved": rng.random() < 0.5,
        }


def numbered(names):
    """Which names are the same, whatever they are stored as."""
    return [list(dict.fromkeys(names)).index(name) for name in names]


def play(server, connect, redaction, seed, mode):
    # Budgets of a user or a run are shared between agents, so each play has names of its own.
    own = "".join(secrets.choice("ghijklmn") for _ in range(9))
    agent, refund = f"agent-{own}", f"refund_{own}"
    server.set_policy(json.dumps(POLICY | {"redaction": redaction}).replace("refund", refund))
    connect(server, agent=agent, mode=mode, environment="staging")
    for step in traffic(seed):
        run, user = f"{own} {step['run']}", own + step["user"]
        tool, arguments = step["tool"].replace("refund", refund), step["arguments"]
        if step["approved"] and tool in ("send_email", "tag_customer", "bash"):
            server.grant(agent, run, tool, arguments, user=user, environment="staging")
        if step["entrance"] == "stock" and mode == "observe":
            more = {"user.id": user, "tierwatch.request_id": step["request"] or None}
            more["deployment.environment.name"] = "staging"
            server.send(tool_span(tool, arguments, agent=agent, run=run, more=more))
            server.send(model_span(1234, 56, agent=agent, run=run))
            continue
        options = {"run_id": run, "user": user, "request_id": step["request"]}
        with suppress(tierwatch.Denied), tierwatch.call(tool, arguments, **options):
            pass
    assert tierwatch.flush()
    calls = server.calls(agent=agent)
    verdict = ("risk_tier", "decision", "outcome", "approval_verdict", "refusal_code")
    summary = server.summary(agent=agent)
    return {
        "verdicts": [[call[name] for name in verdict] for call in calls],
        "identities": [
            numbered([c[n] for c in calls]) for n in ("user", "agent_run_id", "request_id")
        ],
        "found by name": [len(server.calls(agent=agent, user=own + user)) for user in USERS],
        "usage": (summary["input_tokens"], summary["cost"] and round(summary["cost"], 9)),
        "totals": {
            use["budget"]["name"]: sorted(spender["used"] for spender in use["spenders"])
            for use in server.get("/api/v1/budgets")["items"]
        },
    }, json.dumps(calls)


@pytest.mark.parametrize(("seed", "mode"), [(1, "observe"), (2, "enforce")])
@pytest.mark.slow
def test_no_setting_changes_a_verdict_a_total_or_an_identity(policed, connect, seed, mode):
    server = policed("{}")
    expected, _ = play(server, connect, {}, seed, mode)
    assert {"verified", "missing"} <= {verdict[3] for verdict in expected["verdicts"]}
    assert all(expected["totals"].values())
    for redaction in SETTINGS:
        found, stored = play(server, connect, redaction, seed, mode)
        assert found == expected, redaction
        assert "keep_bodies" in redaction or not ("lee@" in stored or "5550101" in stored)


def test_a_masked_user_cannot_approve_their_own_call(policed, agent, run):
    server = policed("redaction: {mask_personal_data: true}")
    request = server.request_approval(agent, run, "bash", {"command": "npm publish"}, user=USERS[0])
    assert status_of(server.approve, request, USERS[1]) == 403
    assert server.approve(request, USERS[2])["state"] == "approved"
