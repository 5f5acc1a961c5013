"""Walks every route as someone of the team `otter`, who must learn nothing of the team `zebra`."""

import json
import re
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from fastapi import APIRouter

from tests.conftest import in_process_server
from tests.security.raw import JSON, ask, bearer
from tests.support.server import JUSTIFICATION
from tests.support.teams import add_records, policy_of
from tierwatch_collector.api.callers import Reader, ScopedDatabase, needs
from tierwatch_collector.auth.access import Permission

pytestmark = pytest.mark.slow

# These are open to all by design, and hold nothing about any agent.
PUBLIC = {"GET /healthz", "GET /readyz", "GET /runbooks/{rule}"}
PUBLIC |= {f"POST /api/v1/{path}" for path in ("sign-in/start", "sign-in/finish", "sign-out")}
# These take a scope. Every other route must refuse a member. Add a route here only with a request
# in `walk` that it accepts.
_GETS = """
    calls summary tier-mix timeline agents tools tools/unclassified definitions budgets
    approvals approvals/{approval_id} alerts alerts/counts alerts/{alert_id}
    alerts/{alert_id}/history silences rules runbooks/{rule} policy policy/suggestions
    status health deciders doctor doctor/traces/{trace_id} doctor/blind-spots
"""
_POSTS = """
    runs/search rules/try policy/backtest approvals/{approval_id}/approve
    approvals/{approval_id}/reject alerts/{alert_id}/acknowledge alerts/{alert_id}/silence
    alerts/{alert_id}/resolve silences/{silence_id}/end receivers/{name}/test
"""
SCOPED = {f"GET /api/v1/{path}" for path in _GETS.split()}
SCOPED |= {f"POST /api/v1/{path}" for path in _POSTS.split()}
CALLERS = {"otter-member": "viewer", "otter-lead": "approver", "otter-bot": "agent"}
# The values of these keys change with the time of the request.
CLOCKS = re.compile(r'"(time|since|until|\w*lag_seconds)":("[^"]*"|[\d.e-]+)|"behind":\[[^]]*\]')


def bodies(ids):
    rule = {"name": "all", "filter": {}}
    request = {"agent": ids.agent, "agent_run_id": ids.agent_run_id, "requested_tool": "bash"}
    return {
        "/runs/search": {"patterns": ["*"]},
        "/rules/try": {"rule": rule},
        "/policy/backtest": {
            "rules": [{"tool": "*", "tier": "T1"}],
            "budgets": [{"name": "new", "measure": "calls", "limit": 1}],
        },
        "/approvals": JUSTIFICATION | request | {"arguments": {"command": "npm publish"}},
        "/reject": {"reason": "no"},
        "/silence": {"reason": "noise", "expiry": "1h"},
        "/resolve": {"disposition": "accepted"},
    }


def walk(server, token, ids, methods=("get", "post", "put", "patch", "delete")):
    """Asks each route with no filter, and then with each filter for which `ids` has a value."""
    known = vars(ids) | {"rule": "unapproved_t4", "month": f"{server.now():%Y-%m}"}
    for template, operations in server.get("/openapi.json")["paths"].items():
        for method in operations.keys() & set(methods):
            taken = [p for p in operations[method].get("parameters", ()) if p["in"] == "query"]
            required = {p["name"]: known.get(p["name"], "x") for p in taken if p["required"]}
            filters = [{p["name"]: known[p["name"]]} for p in taken if p["name"] in known]
            path = re.sub(r"\{(\w+)\}", lambda name: known.get(name[1], "x"), template)
            body = next((b for end, b in bodies(ids).items() if path.endswith(end)), {})
            for chosen in ({}, *filters):
                url = f"{path}?{urlencode(required | chosen)}"
                sent = None if method == "get" else json.dumps(body)
                headers = {"Content-Type": JSON} | bearer(token)
                status, text = ask(server.port, method.upper(), url, sent, headers)
                route = f"{method.upper()} {template}"
                yield SimpleNamespace(
                    route=route, url=url, sent=f"{url} {sent}", status=status, text=text
                )


def leaks(answers, ids):
    """An answer may repeat a name that its request gave, but must show nothing more."""
    secret = re.compile("|".join([r"[\w-]*zebra[\w-]*", *vars(ids).values()]), re.IGNORECASE)
    return {
        answer.route
        for answer in answers
        if any(found not in answer.sent for found in secret.findall(answer.text))
    }


def views(server, ids):
    """What the other team's member reads, by URL."""
    answers = walk(server, server.token("otter-member", "viewer"), ids)
    return {each.url: (each.status, CLOCKS.sub("", each.text)) for each in answers}


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    policy = json.dumps(policy_of("zebra", "otter"))
    with in_process_server(tmp_path_factory.mktemp("teams"), policy=policy) as server:
        otter = add_records(server, "otter")
        alone = views(server, otter)
        zebra = add_records(server, "zebra")
        yield SimpleNamespace(server=server, otter=otter, zebra=zebra, alone=alone)


def test_a_members_totals_and_lists_are_the_same_as_before_the_other_team_had_data(company):
    for url, view in views(company.server, company.otter).items():
        assert view == company.alone[url], url
    assert sum("otter" in text for _, text in company.alone.values()) > 50


@pytest.mark.parametrize(("name", "role"), CALLERS.items())
def test_no_route_shows_or_changes_another_teams_records(company, name, role):
    server, zebra = company.server, company.zebra

    def records():
        paths = ("alerts", "approvals", "silences")
        return [server.listed(f"/api/v1/{path}") for path in paths]

    before = records()
    answers = list(walk(server, server.token(name, role), zebra))
    assert leaks(answers, zebra) == set()
    assert records() == before
    by_id = [each for each in answers if re.search(r"\{(alert|approval|silence)_id\}", each.route)]
    assert {each.status for each in by_id} <= {403, 404}
    assert [each.text for each in answers if "/traces/" in each.route] == ['{"stored":false}']


def test_a_route_is_refused_to_members_unless_it_is_known_to_take_a_scope(company):
    server = company.server
    answers = list(walk(server, server.token("otter-lead", "approver"), company.zebra))
    assert {each.route for each in answers if each.status != 403} == SCOPED | PUBLIC
    # A request that the route refused as malformed would have proved nothing.
    assert {each.status for each in answers if each.route in SCOPED} == {200, 404}


def test_an_auditor_finds_the_records_on_the_routes_where_a_member_does_not(company):
    server = company.server
    answers = list(walk(server, server.token("auditor", "auditor"), company.zebra))
    without_names = {"tier-mix", "counts", "history", "rules", "{rule}", "status", "doctor"}
    shown = leaks(answers, company.zebra)
    for route in SCOPED - shown:
        is_decision = "{" in route and route.startswith("POST")
        assert is_decision or route.rpartition("/")[2] in {*without_names, "{trace_id}"}, route
    assert {"GET /metrics", "GET /api/v1/reviews/{month}/export"} <= shown


def test_a_new_route_is_scoped_or_refused_and_the_walk_notices_one_that_cheats(start_server):
    server = start_server(policy=json.dumps(policy_of("zebra", "otter")))
    zebra, app, router = add_records(server, "zebra"), server.app, APIRouter(prefix="/new")
    whole, sql = app.state.database, "SELECT agent FROM calls"

    @router.get("/plain", dependencies=[needs(Permission.READ)])
    def plain():
        return whole.rows(sql)

    @router.get("/every-table")
    def every_table(database: ScopedDatabase):
        names = {*whole.tables(), "calls", "usage", "alerts", "deliveries"} - {"runs"}
        return {name: database.row(f"SELECT count() AS n FROM {name}")["n"] for name in names}

    @router.get("/cheat")
    def cheat(_: Reader):
        return whole.rows(sql)

    app.include_router(router)
    app.openapi_schema = None
    answers = {a.route: a for a in walk(server, server.token("otter-member", "viewer"), zebra)}
    assert answers["GET /new/plain"].status == 403
    assert set(json.loads(answers["GET /new/every-table"].text).values()) == {0}
    assert leaks(answers.values(), zebra) == {"GET /new/cheat"}
