"""Who sees and decides what under `teams`. test_team_routes.py walks the routes for leaks."""

import json
import secrets

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import in_process_server
from tests.security.raw import over_grpc
from tests.support.receiver import Receiver
from tests.support.server import JUSTIFICATION, eventually, status_of
from tests.support.spans import bash_span, export, span, tool_span
from tests.support.teams import listing
from tierwatch.api.transport import ApiError
from tierwatch.decision.checks.limits import agent_policy
from tierwatch.policy.model import Policy
from tierwatch.policy.profiles import policy_for
from tierwatch_collector.auth.caller import Caller, Role
from tierwatch_collector.auth.scope import Scope
from tierwatch_collector.policy.excerpt import excerpt

TEAMS = {
    "pay": {"agents": ["pay-*", "both-*"], "members": ["pam"], "approvers": ["pat", "group:cfo"]},
    "web": {"agents": ["web-*", "both-*"], "members": ["wes"], "approvers": ["win"]},
    "lab": {"agents": ["lab-*", "o'neil\\[[]x]"], "members": ["lou"]},
}
ROLES = {"pat": "approver", "win": "approver", "lou": "approver", "root": "admin"}
ROLES |= {"pam": "approver", "wes": "viewer"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    policy = json.dumps({"teams": TEAMS})
    with in_process_server(tmp_path_factory.mktemp("teams"), policy=policy) as running:
        yield running


def token(server, name):
    return server.token(name, ROLES.get(name, "agent"))


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(3)}"


def request(server, agent, **fields):
    body = {"agent": agent, "agent_run_id": unique("run"), "requested_tool": "bash"}
    body |= JUSTIFICATION | {"arguments": {"command": "npm publish"}} | fields
    return server.post("/api/v1/approvals", body, token(server, agent))["approval_id"]


def agents_seen(server, reader, **filters):
    return {call["agent"] for call in server.calls(token=reader, **filters)}


@pytest.mark.parametrize(
    ("prefix", "deciders"),
    [("pay", {"pat"}), ("both", {"pat", "win"}), ("lab", {"root"}), ("stray", {"root"})],
)
def test_the_owning_teams_approvers_decide_and_admins_only_if_there_are_none(
    server, prefix, deciders
):
    agent = unique(prefix)
    server.send(bash_span("npm publish", run=agent), token=token(server, agent))
    [alert] = server.alerts(agent=agent)
    for name in ROLES:
        own, expected = token(server, name), name in deciders
        assert server.get("/api/v1/deciders", own, agent=agent)["you"] == expected
        for path, body in (
            (f"approvals/{request(server, agent)}/approve", {}),
            (f"approvals/{request(server, agent)}/reject", {"reason": "no"}),
            (f"alerts/{alert['id']}/silence", {"reason": name, "expiry": "1h"}),
        ):
            status = status_of(server.post, f"/api/v1/{path}", body, own)
            assert status in ((200,) if expected else (403, 404)), (name, path)
    silence = server.get("/api/v1/silences")["items"][0]["id"]
    for name in sorted(ROLES, key=deciders.__contains__)[: len(ROLES) - len(deciders) + 1]:
        status = status_of(server.post, f"/api/v1/silences/{silence}/end", {}, token(server, name))
        assert (status == 200) == (name in deciders), name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "agent", "who"),
    [
        ("root", "both-1", "an approver of the team pay (pat, group:cfo) or of the team web (win)"),
        ("wes", "both-1", "an approver of the team web (win) or of another team that owns it"),
        ("wes", "pay-1", "an approver of the team that owns the agent"),
        ("lou", "lab-1", "an admin, since its team names no approver"),
        ("root", "stray", "an admin, since no team owns it"),
    ],
)
def test_a_caller_is_told_who_decides(server, name, agent, who):
    assert server.get("/api/v1/deciders", token(server, name), agent=agent)["who"] == who


@pytest.mark.slow
def test_an_admins_token_relays_only_the_decision_of_someone_who_may_decide(server):
    path, root = f"/api/v1/approvals/{request(server, 'pay-bot')}/approve", token(server, "root")
    with pytest.raises(ApiError, match="win may not decide for pay-bot: that is for an approver"):
        server.post(path, {"decided_by": "win"}, root)
    assert server.post(path, {"decided_by": "pat"}, root)["decided_by"] == "pat"


@pytest.mark.slow
def test_only_a_decider_reads_a_waiting_requests_bodies(server):
    mail = {"to": "kim@example.com", "body": "the quarterly figures " * 20}
    approval = request(server, "pay-bot", requested_tool="send_email", arguments=mail)
    for name in ("pat", "pam", "root"):
        one = server.get(f"/api/v1/approvals/{approval}", token(server, name))
        listed = server.get("/api/v1/approvals", token(server, name))["items"][0]
        assert (one["arguments"] == mail) == (listed["arguments"] == mail) == (name == "pat")


@pytest.mark.slow
def test_a_group_makes_a_member_and_a_token_cannot_pass_for_one():
    teams = Policy(teams=TEAMS).teams
    person = Caller.for_person("kim@example.com", Role.APPROVER, "pat", frozenset({"cfo"}))
    assert Scope(person, teams).may_decide("pay-bot")
    by_login = Caller.for_person("kim@example.com", Role.APPROVER, "pat", frozenset())
    assert not Scope(by_login, teams).sees("pay-bot")
    agent_named_like_a_member = Caller("pam", Role.AGENT, agent="web-bot")
    assert not Scope(agent_named_like_a_member, teams).sees("pay-bot")


@pytest.mark.slow
@pytest.mark.parametrize("masked", [False, True])
def test_a_person_sees_their_own_calls_and_requests_but_not_the_alerts(server, masked):
    server.set_policy(json.dumps({"teams": TEAMS, "redaction": {"mask_personal_data": masked}}))
    agent, me = unique("pay"), f"{unique('kim')}@example.com"
    for user in (me.upper(), "other@example.com"):
        call = bash_span("npm publish", run=agent, more={"user.id": user})
        server.send(call, token=token(server, agent))
        approval = request(server, agent, user=user)
    own = server.token(unique("kim"), "approver", user=me)
    assert len(server.calls(token=own)) == server.summary(token=own)["calls"] == 1
    assert len(server.get("/api/v1/timeline", own, agent_run_id=agent)["users"]) == 1
    [mine] = server.listed("/api/v1/approvals", token=own)
    assert mine["approval_id"] != approval
    with pytest.raises(ApiError, match="an approver of the team that owns the agent"):
        server.post(f"/api/v1/approvals/{mine['approval_id']}/reject", {"reason": "no"}, own)
    assert (server.alerts(token=own), len(server.alerts(agent=agent))) == ([], 2)


@pytest.mark.slow
def test_the_store_and_the_checks_in_memory_agree_on_names(server):
    names = [
        "PAY-1",
        "pay",
        "xpay-1",
        "pay-\n",
        "both-é",
        "o'neil\\[x]",
        "unverified:pay-1",
        "lab-",
    ]
    run, teams = unique("run"), Policy(teams=TEAMS).teams
    server.send(*(tool_span("calc", agent=n, run=run) for n in names), token=token(server, "root"))
    stored = agents_seen(server, None, agent_run_id=run)
    for name in ("pam", "wes", "lou"):
        scope = Scope(Caller(name, Role.VIEWER), teams)
        expected = set(filter(scope.sees, stored))
        assert agents_seen(server, token(server, name), agent_run_id=run) == expected != set()


@pytest.mark.slow
def test_a_call_that_turns_out_to_be_another_teams_leaves_the_first_teams_view(server):
    run, root = unique("run"), token(server, "root")
    parent = span({"gen_ai.agent.name": "web-late"})
    early = export(tool_span("calc", run=run, parent=parent), service="pay-service")
    server.send_bytes(early.SerializeToString(), root)
    assert agents_seen(server, token(server, "pam"), agent_run_id=run) == {"pay-service"}
    server.send(parent, token=root)
    assert agents_seen(server, token(server, "pam"), agent_run_id=run) == set()
    assert agents_seen(server, token(server, "wes"), agent_run_id=run) == {"web-late"}


@pytest.mark.slow
def test_a_change_of_teams_holds_from_the_next_request(start_server):
    server = start_server(policy="{}")
    server.send(tool_span("calc", agent="pay-bot"), tool_span("calc", agent="web-bot"))
    wes = token(server, "wes")
    assert agents_seen(server, wes) == {"pay-bot", "web-bot"}
    server.set_policy(json.dumps({"teams": TEAMS}))
    assert agents_seen(server, wes) == {"web-bot"}
    server.policy_file.write_text("teams: {secret-project: {agent: x}}\n")
    assert "secret-project" in eventually(lambda: server.get("/api/v1/status")["policy_error"])
    for path in ("status", "health", "policy"):
        assert "secret-project" not in json.dumps(server.get(f"/api/v1/{path}", wes))
    assert agents_seen(server, wes) == {"web-bot"}


@pytest.mark.slow
def test_without_its_token_nobody_reports_as_or_reads_about_a_teams_agent(server):
    run, approval = unique("run"), request(server, "pay-bot")
    server.send(tool_span("calc", agent="pay-bot", run=run))
    server.send(tool_span("calc", agent="pay-invented", run=run))
    by_service = export(tool_span("calc", run=run), service="pay-service").SerializeToString()
    assert over_grpc(server, "/v1/traces", by_service) == "OK"
    server.send(tool_span("calc", agent="pay-bot", run=run), token=token(server, "web-bot"))
    assert agents_seen(server, token(server, "pam"), agent_run_id=run) == set()
    kept = {f"unverified:pay-{name}" for name in ("bot", "invented", "service")}
    assert agents_seen(server, None, agent_run_id=run) == {*kept, "web-bot"}

    stranger, who = server.stranger(), {"agent": "pay-bot", "agent_run_id": run}
    ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
    for path, body in (
        ("gate/check", who | ids | {"tool_name": "calc"}),
        ("approvals", who | JUSTIFICATION | {"requested_tool": "deploy"}),
        ("definitions", listing("pay-bot", "crm", "lookup", "planted")),
    ):
        with pytest.raises(ApiError, match="so send its token"):
            stranger.json("POST", f"/api/v1/{path}", body)
    assert status_of(stranger.json, "GET", f"/api/v1/approvals/{approval}") == 404
    assert stranger.json("GET", "/api/v1/policy")["policy"]["teams"] == {}


@pytest.mark.slow
def test_each_team_is_told_of_a_shared_tools_change_and_cannot_change_it_for_another(server):
    mcp = unique("crm")

    def report(agent, description):
        server.post(
            "/api/v1/definitions", listing(agent, mcp, "find", description), token(server, agent)
        )

    def seen_by(name):
        [found] = server.listed("/api/v1/definitions", token=token(server, name), server_id=mcp)
        return found["agent"], found["definition"]["description"], found["change"]

    for agent, description in (("pay-bot", "old"), ("web-bot", "old"), ("web-bot", "new")):
        report(agent, description)
    assert seen_by("pam") == ("pay-bot", "old", "first_listing")
    report("pay-bot", "new")
    assert seen_by("pam") == ("pay-bot", "new", "changed")

    def changes(name):
        alerts = server.alerts(token=token(server, name), rule="tool_changed")
        return [alert["agent"] for alert in alerts if f"{mcp} changed" in alert["summary"]]

    server.skip_waits_until(lambda: changes("pam") and changes("wes"))
    assert (changes("pam"), changes("wes")) == (["pay-bot"], ["web-bot"])


@pytest.mark.slow
def test_an_overrun_that_two_teams_add_up_to_belongs_to_neither(start_server):
    budget = {"name": "calls", "measure": "calls", "limit": 1}
    server = start_server(policy=json.dumps({"teams": TEAMS, "budgets": [budget]}))
    for run, agents in {"own": ("pay-1", "pay-2"), "mixed": ("web-1", "pay-1")}.items():
        for agent in agents:
            server.send(tool_span("calc", run=run), token=token(server, agent))
    server.wait_for_rules()
    assert {a["agent_run_id"]: a["agent"] for a in server.alerts()} == {"own": "pay-2", "mixed": ""}
    assert [a["agent_run_id"] for a in server.alerts(token=token(server, "pam"))] == ["own"]


@pytest.mark.slow
def test_a_teams_receiver_hears_only_of_its_own_agents(start_server, tmp_path):
    with Receiver() as pager:

        def webhook(name, **more):
            (tmp_path / name).write_text(f"{pager.url}/{name}")
            (tmp_path / "key").write_text("k" * 32)
            sources = {"url": f"file:{tmp_path / name}", "secret": f"file:{tmp_path / 'key'}"}
            return {"kind": "webhook", **sources, **more}

        receivers = {name: webhook(name, team=name) for name in ("pay", "web")}
        routes = [{"to": "team", "otherwise": "sre"}, {"to": "web", "min_severity": "warning"}]
        routes.append({"to": "team", "otherwise": "sre", "approvals": True})
        alerting = {"receivers": receivers | {"sre": webhook("sre")}, "routes": routes}
        server = start_server(policy=json.dumps({"teams": TEAMS, "alerting": alerting}))
        expected = {
            "pay-1": ["/pay"],
            "both-1": ["/pay", "/web"],
            "lab-1": ["/sre"],
            "x-1": ["/sre"],
        }
        for agent in expected:
            server.send(bash_span("npm publish", run=agent), token=token(server, agent))
            request(server, agent)
        server.wait_for_rules()
        for agent, paths in expected.items():
            told = pager.wait_for(f'"{agent}"', 2 * len(paths))
            assert sorted(each.path for each in told) == sorted(paths * 2)
            assert len(server.deliveries(server.alerts(agent=agent)[0])) == len(paths)

        # A notification that is still being retried is dropped when its agent changes hands.
        pager.status = 500
        server.send(bash_span("npm publish", run="late"), token=token(server, "pay-2"))
        [alert] = server.alerts(agent="pay-2")
        server.skip_waits_until(lambda: pager.about("pay-2"))
        teams = TEAMS | {"pay": {"agents": "pay-1"}}
        server.set_policy(json.dumps({"teams": teams, "alerting": alerting}))
        server.skip_waits_until(lambda: server.deliveries(alert)[0]["state"] == "cancelled")


NAMES = st.sampled_from(["a", "A", "ab", "b", "a*", "*", "?b", "[ab]"])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    NAMES,
    st.lists(NAMES, unique=True),
    st.lists(st.tuples(st.none() | st.lists(NAMES, min_size=1), st.sampled_from(["*", "prod"]))),
)
def test_an_agents_part_of_the_policy_gives_it_the_same_settings(agent, entries, selectors):
    profiles = [
        {
            "name": f"p{n}",
            "agent": names,
            "environment": where,
            "rules": [{"tool": f"t{n}", "tier": "T1"}],
        }
        for n, (names, where) in enumerate(selectors)
    ]
    agents = {name: {"network": [f"host{n}"]} for n, name in enumerate(entries)}
    whole = Policy.model_validate({"agents": agents, "profiles": profiles, "teams": TEAMS})
    part = excerpt(whole, Scope(Caller(agent, Role.AGENT, agent=agent), whole.teams))
    served = Policy.model_validate_json(part.model_dump_json())
    assert served.teams == {}
    assert agent_policy(agent, served) == agent_policy(agent, whole)
    for environment in ("prod", "dev"):
        own, of_whole = (policy_for(each, agent, environment) for each in (served, whole))
        trimmed = {"agents", "teams", "profiles"}
        assert own.model_dump(exclude=trimmed) == of_whole.model_dump(exclude=trimmed)
