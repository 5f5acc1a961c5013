"""Who is let in, on every route and port."""

import re
from pathlib import Path

import psutil
import pytest

from tests.security.raw import GRPC_METHODS, JSON, ask, bearer, over_grpc, post
from tests.support.browser import wait_for_dashboard
from tests.support.cli import tierwatch

ROLES = {"agent", "viewer", "auditor", "approver", "admin"}
PUBLIC = {
    "GET /healthz",
    "GET /readyz",
    "GET /runbooks/{rule}",
    "POST /api/v1/sign-in/start",
    "POST /api/v1/sign-in/finish",
    "POST /api/v1/sign-out",
}
# Every other GET is for those who read, and every other method for those who decide.
EXCEPTIONS = {
    "POST /v1/traces": {"agent", "admin"},
    "POST /v1/logs": {"agent", "admin"},
    "POST /api/v1/gate/check": {"agent", "admin"},
    "POST /api/v1/gate/finish": {"agent", "admin"},
    "POST /api/v1/definitions": {"agent", "admin"},
    "POST /api/v1/approvals": ROLES - {"viewer", "auditor"},
    "POST /api/v1/policy/backtest": ROLES - {"agent"},
    "POST /api/v1/rules/try": ROLES - {"agent"},
    "POST /api/v1/runs/search": ROLES - {"agent"},
    "GET /api/v1/approvals/{approval_id}": ROLES,
    "GET /api/v1/policy": ROLES,
    "GET /api/v1/tokens": {"admin"},
    "GET /api/v1/tokens/machines": {"admin"},
    "POST /api/v1/tokens": {"admin"},
    "POST /api/v1/tokens/{token_id}/revoke": {"admin"},
    # These take a person's session, and no token.
    "POST /api/v1/sign-in/hook-tokens": set(),
    "POST /api/v1/sign-in/hook-tokens/revoke": set(),
    "GET /api/v1/doctor": ROLES,
    "GET /api/v1/doctor/blind-spots": ROLES,
    "GET /api/v1/doctor/traces/{trace_id}": ROLES,
}


def routes(server):
    paths = server.get("/openapi.json")["paths"]
    return {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}


def allowed(route):
    usual = ROLES - {"agent"} if route.startswith("GET") else {"approver", "admin"}
    return EXCEPTIONS.get(route, usual)


def status(server, route, token=None):
    method, path = re.sub(r"\{\w+\}", "x", route).split()
    body = None if method == "GET" else b"{}"
    return ask(server.port, method, path, body, {"Content-Type": JSON} | bearer(token))[0]


def test_every_route_refuses_a_missing_token_and_the_wrong_role(guarded):
    assert routes(guarded) > {*PUBLIC, *EXCEPTIONS}
    for route in routes(guarded) - PUBLIC:
        assert (status(guarded, route), status(guarded, route, "tw_made-up")) == (401, 401), route
        answers = {role: status(guarded, route, guarded.token(role, role)) for role in ROLES}
        assert {role for role in ROLES if answers[role] != 403} == allowed(route), route
        assert all(code < 500 and code != 401 for code in answers.values()), route


def test_loopback_with_no_token_may_do_only_what_an_agent_needs(server):
    for_agents = {route for route in EXCEPTIONS if "agent" in allowed(route)}
    let_in = {route for route in routes(server) if status(server, route) != 401}
    assert let_in == PUBLIC | for_agents - {"GET /api/v1/doctor/blind-spots"}


def test_the_owners_token_may_do_all_but_decide(server):
    for route in routes(server) - PUBLIC:
        is_decision = allowed(route) <= {"approver", "admin"}
        assert (status(server, route, server.owner_token) == 401) == is_decision, route


def test_the_reference_names_every_route_with_its_roles(guarded):
    text = (Path(__file__).parents[2] / "docs/api.md").read_text()
    documented = dict(re.findall(r"^\| `([A-Z]+ /\S+)` \| (\w+) \|", text, re.MULTILINE))
    meanings = {
        "any": ROLES,
        "own": ROLES,
        "person": set(),
        "report": {"agent", "admin"},
        "request": ROLES - {"viewer", "auditor"},
        "read": ROLES - {"agent"},
        "decide": {"approver", "admin"},
        "admin": {"admin"},
    }
    assert {route: meanings.get(word) for route, word in documented.items()} == {
        route: None if route in PUBLIC else allowed(route) for route in routes(guarded)
    }


@pytest.mark.parametrize("path", GRPC_METHODS)
def test_grpc_has_the_same_roles(guarded, path):
    assert over_grpc(guarded, path) == "UNAUTHENTICATED"
    assert over_grpc(guarded, path, headers=bearer("tw_made-up")) == "UNAUTHENTICATED"
    for role in ROLES:
        expected = "OK" if role in allowed(f"POST {path}") else "PERMISSION_DENIED"
        assert over_grpc(guarded, path, headers=bearer(guarded.token(role, role))) == expected


def test_only_an_admin_may_send_history_that_pages_nobody(guarded):
    route = "POST /v1/traces?history=true"
    assert status(guarded, route, guarded.token("agent", "agent")) == 403
    assert status(guarded, route, guarded.token("admin", "admin")) == 200


def test_a_strangers_body_is_not_parsed(guarded):
    assert post(guarded, "/api/v1/gate/check", b"{", JSON)[0] == 401


def test_a_token_is_stored_hashed_and_its_revocation_works_at_once(guarded, agent):
    token = tierwatch(
        "token", "create", agent, "--role", "agent", "--data", guarded.data
    ).out.strip()
    assert status(guarded, "POST /v1/traces", token) == 200
    assert token not in (guarded.data / "tokens.jsonl").read_text()

    assert tierwatch("token", "revoke", agent, "--data", guarded.data).status == 0
    assert status(guarded, "POST /v1/traces", token) == 401
    assert over_grpc(guarded, "/v1/traces", headers=bearer(token)) == "UNAUTHENTICATED"


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Host": "localhost:4318", "Origin": "http://127.0.0.1:8501"}, 200),
        ({"Host": "[::1]:4318"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"X-Forwarded-For": "203.0.113.7"}, 401),
        ({"Forwarded": "for=203.0.113.7"}, 401),
        ({"Via": "1.1 Caddy"}, 401),
    ],
)
def test_loopback_trusts_no_web_page_and_no_proxy(server, headers, expected):
    as_owner = headers | bearer(server.owner_token)
    assert ask(server.port, "GET", "/api/v1/calls?limit=1", headers=as_owner)[0] == expected
    assert post(server, "/v1/traces", b"", headers=headers)[0] == expected


def test_loopback_grpc_trusts_no_proxy(server):
    forwarded = {"x-forwarded-for": "203.0.113.7"}
    assert over_grpc(server, "/v1/traces", headers=forwarded) == "UNAUTHENTICATED"


def test_behind_a_proxy_the_public_name_works_and_still_needs_a_token(guarded):
    proxied = {"Host": "tierwatch.example", "X-Forwarded-For": "203.0.113.7"}
    signed = proxied | bearer(guarded.token("viewer", "viewer"))
    assert ask(guarded.port, "GET", "/api/v1/status", headers=proxied)[0] == 401
    assert ask(guarded.port, "GET", "/api/v1/status", headers=signed)[0] == 200

    wait_for_dashboard(guarded.dashboard_url)
    for origin, expected in (("https://tierwatch.example", 200), ("https://other.example", 403)):
        headers = proxied | {"Origin": origin}
        assert ask(guarded.dashboard_port, "GET", "/", headers=headers)[0] == expected


def test_its_processes_listen_only_where_told_and_talk_to_nothing_else(guarded):
    wait_for_dashboard(guarded.dashboard_url)
    server = psutil.Process(guarded.process.pid)
    sockets = [each for p in (server, *server.children(True)) for each in p.net_connections()]

    def plain(address):
        return address.ip.removeprefix("::ffff:"), address.port

    ports = guarded.port, guarded.grpc_port, guarded.dashboard_port
    assert {plain(s.laddr) for s in sockets if not s.raddr} == {("127.0.0.1", p) for p in ports}
    assert {plain(s.raddr)[0] for s in sockets if s.raddr} <= {"127.0.0.1"}
