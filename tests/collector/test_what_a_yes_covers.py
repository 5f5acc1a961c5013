"""An approval covers what its approver read: no more, and no less."""

import json
import secrets

import pytest

from tests.support.spans import bash_span, tool_span

POLICY = """
rules:
  - {tool: restart_container, tier: T4}
  - {tool: scale, tier: T3}
  - {tool: get_order, tier: T0}
  - {tool: refund, tier: T3, approval: auto}
sequences: [{name: s, tool: refund, after: get_order, carry: {amount: result.total}}]
"""
COMMIT = {"command": "git commit -m one"}
RESTART = {"container": "web-1"}


@pytest.fixture
def server(policed, request):
    return policed(getattr(request, "param", POLICY))


@pytest.fixture
def ask(server, agent, run):
    def ask(tool, arguments, **fields):
        request = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
        request |= {"agent": agent, "agent_run_id": run, "tool_name": tool, "arguments": arguments}
        return server.post("/api/v1/gate/check", request | fields)

    return ask


@pytest.fixture
def approve(server, ask):
    return lambda *call, **fields: server.approve(ask(*call, **fields)["approval_id"])


@pytest.mark.parametrize(
    ("granted", "other"), [("staging", "production"), ("staging", ""), ("", "qa")]
)
def test_a_yes_holds_only_in_its_environment(ask, approve, granted, other):
    approve("restart_container", RESTART, environment=granted)
    assert ask("restart_container", RESTART, environment=other)["decision"] == "needs_approval"
    assert ask("restart_container", RESTART, environment=granted)["decision"] == "allow"


@pytest.mark.parametrize("key", ["env", "stage", "environment", "region", "tenant", "cluster"])
def test_a_yes_holds_only_in_the_place_that_its_arguments_name(ask, approve, key):
    approve("scale", {"service": "web", "replicas": 2, key: "one"})
    assert ask("scale", {"service": "web", "replicas": 3, key: "one"})["decision"] == "allow"
    for other in ({key: "two"}, {}):
        assert ask("scale", {"service": "web", **other})["decision"] == "needs_approval"


@pytest.mark.parametrize("named", [{"user": "ann"}, {"repository": "acme/site"}])
@pytest.mark.parametrize("order", [1, -1])
def test_leaving_out_the_user_or_the_repository_does_not_widen_a_yes(ask, approve, named, order):
    granted, other = [named, {}][::order]
    publish = {"command": "npm publish"}
    approve("Bash", publish, **granted)
    assert ask("Bash", publish, **other)["decision"] == "needs_approval"
    assert ask("Bash", publish, **granted)["decision"] == "allow"


def test_a_span_from_production_is_not_verified_by_a_yes_for_staging(server, agent, run):
    approval_id = server.grant(agent, run, "restart_container", RESTART, environment="staging")
    more = {"approval_id": approval_id, "deployment.environment.name": "production"}
    server.send(tool_span("restart_container", RESTART, agent=agent, run=run, more=more))
    (call,) = server.calls(agent=agent)
    assert call["approval_verdict"] == "mismatched"
    assert call["approval_reason"] == "the approval is for environment staging, not production"


def test_a_yes_to_a_commit_covers_commits_in_its_repository_and_says_so(ask, approve):
    approval = approve("Bash", COMMIT, repository="acme/site")
    assert (approval["target"], approval["repository"]) == ("repo:acme/site", "acme/site")
    assert "`git commit`" in approval["scope"] and "repo:acme/site" in approval["scope"]

    def decision(command, repository="acme/site"):
        return ask("Bash", {"command": command}, repository=repository)["decision"]

    assert decision("git add -A && git commit -m two") == "allow"
    assert decision(COMMIT["command"], "acme/billing") == "needs_approval"
    for command in (
        "git reset --hard HEAD~5",
        "git clean -fdx",
        "git branch -D main",
        "git commit -m two && git clean -fdx",
        "git -C ../other commit -m two",
    ):
        assert decision(command) == "needs_approval", command


def test_spans_are_held_to_the_same_effects(server, agent, run):
    server.grant(agent, run, "bash", COMMIT)
    who = {"agent": agent, "run": run, "more": {"tierwatch.repository": "acme/site"}}
    server.send(bash_span("git commit -m two", **who), bash_span("git clean -fdx", **who))
    commit, clean = server.calls(agent=agent)
    assert (commit["approval_verdict"], commit["target"]) == ("verified", "repo:acme/site")
    assert (clean["approval_verdict"], clean["repository"]) == ("missing", "acme/site")


def test_a_request_with_no_arguments_names_its_target_as_the_classifier_does(
    server, ask, agent, run
):
    server.grant(agent, run, "bash", None, target="repo:.", risk_tier="T3")
    assert ask("bash", COMMIT, repository="acme/site")["decision"] == "allow"


def test_a_reworded_description_needs_no_new_yes_unless_it_is_sent(ask, approve):
    deploy = {"command": "wrangler deploy"}
    approve("Bash", deploy | {"description": "Deploy the site"})
    assert ask("Bash", deploy | {"description": "Retry the deploy"})["decision"] == "allow"
    approve("restart_container", RESTART | {"description": "one"})
    assert ask("restart_container", RESTART | {"description": "two"})["decision"] != "allow"


def test_a_number_is_the_same_however_it_is_spelled(server, ask, approve, agent, run):
    approve("restart_container", RESTART | {"grace": [100]})
    assert ask("restart_container", RESTART | {"grace": ["100"]})["decision"] != "allow"
    assert ask("restart_container", RESTART | {"grace": [100.0]})["decision"] == "allow"
    server.send(tool_span("get_order", {}, result={"total": 100.0}, agent=agent, run=run, at=-1))
    assert ask("refund", {"amount": 100})["decision"] == "allow"
    assert ask("refund", {"amount": 100.5})["code"] == "sequence"


def test_a_no_refuses_the_call_that_was_read_and_lets_others_ask(server, ask, approve):
    rejected = ask("Bash", COMMIT)["approval_id"]
    token = server.token("approver", "approver")
    server.post(f"/api/v1/approvals/{rejected}/reject", {"reason": "not yet"}, token)
    assert ask("Bash", COMMIT)["decision"] == "deny"
    other = {"command": "git commit -m two"}
    assert approve("Bash", other)["approval_id"] != rejected
    assert ask("Bash", other)["decision"] == "allow"
    assert ask("Bash", COMMIT)["decision"] == "deny"


def test_a_stale_target_gives_way_to_the_one_in_the_arguments(server, ask, approve, agent, run):
    staging, production = {"service": "staging-api"}, {"service": "prod-api"}
    approval = approve("scale", staging, declared_target="service:staging-api")
    held = ask("scale", production, declared_target="service:staging-api")
    assert (held["decision"], held["target"]) == ("needs_approval", "service:prod-api")

    more = {"target": "service:staging-api", "approval_id": approval["approval_id"]}
    server.send(tool_span("scale", production, agent=agent, run=run, more=more))
    call = server.calls(agent=agent, outcome="ok")[0]
    assert (call["target"], call["approval_verdict"]) == ("service:prod-api", "mismatched")
    assert "prod-api" in call["approval_reason"]


def test_a_callers_own_name_for_a_target_stands_and_binds(ask, approve):
    approve("scale", {"n": 1}, declared_target="fleet:a")
    assert ask("scale", {"n": 2}, declared_target="fleet:a")["decision"] == "allow"
    held = ask("scale", {"n": 2}, declared_target="fleet:b")
    assert (held["decision"], held["target"]) == ("needs_approval", "fleet:b")


PADDED = {
    "run_python": {"code": "x = 1\n" * 300 + "import shutil; shutil.rmtree('/srv')"},
    "run_sql": {"query": "SELECT 1;" * 300 + "DELETE FROM users"},
    "bash": {"command": "ls; " * 300 + "npm publish"},
}
SPELLINGS = {
    "json": json.dumps,
    "repr": repr,
    "twice": lambda arguments: json.dumps(json.dumps(arguments)),
    "wrapped": lambda arguments: json.dumps({"args": [], "kwargs": arguments}),
    "bare": lambda arguments: next(iter(arguments.values())),
}


def test_arguments_cut_by_a_length_limit_are_unknown_at_t3_or_above(server, agent):
    cases = [(tool, name) for tool in PADDED for name in SPELLINGS]
    for tool, name in cases:
        more = {"gen_ai.tool.call.arguments": SPELLINGS[name](PADDED[tool])[:1024]}
        server.send(tool_span(tool, agent=agent, more=more))
    found = [(call["risk_tier"] >= "T3", call["basis"]) for call in server.calls(agent=agent)]
    assert dict(zip(cases, found, strict=True)) == dict.fromkeys(cases, (True, "unknown"))


def shell(command):
    return "Bash", {"command": command}


@pytest.mark.parametrize(
    ("approved", "covered", "others"),
    [
        (
            shell("frobctl wibble a"),
            [shell("frobctl wobble b --fast"), shell("frobctl list | head")],
            [shell("zorkctl wibble a"), shell("frobctl update a"), shell("frobctl destroy a")],
        ),
        (
            ("mcp.acme.frobnicate", {"id": "1"}),
            [("mcp.acme.frobnicate", {"id": "2"})],
            [("mcp.acme.zork", {"id": "1"}), ("mcp.acme.frobnicate", {"cluster": "prod"})],
        ),
        (
            ("mcp.acme.get_widget", {"id": "1"}),
            [("mcp.acme.get_widget", {"id": "2"})],
            [("mcp.acme.get_gadget", {"id": "1"})],
        ),
        (("mcp.acme.delete_widget", {"id": "1"}), [], [("mcp.acme.delete_widget", {"id": "2"})]),
    ],
)
def test_a_yes_covers_one_unknown_program_or_tool(server, ask, run, approved, covered, others):
    held = ask(*approved)
    assert held["decision"] == "needs_approval" and "unclassified" in held["reason"]
    server.approve(held["approval_id"])
    for call in (approved, *covered):
        assert ask(*call)["decision"] == "allow", call
    for call in others:
        assert ask(*call)["decision"] == "needs_approval", call
    assert ask(*approved, agent_run_id=f"{run}-2")["decision"] == "needs_approval"


@pytest.mark.parametrize(
    ("server", "decision"),
    [("{}", "needs_approval"), ("default: deny", "deny"), ("default: allow", "allow")],
    indirect=["server"],
)
def test_the_gate_and_the_verdict_follow_the_default(server, ask, agent, run, decision):
    server.send(tool_span("mcp.acme.get_widget", {"id": "1"}, agent=agent, run=run))
    assert [call["decision"] for call in server.calls(agent=agent)] == [decision]
    assert ask("mcp.acme.get_widget", {})["decision"] == decision


@pytest.mark.parametrize("server", ["tiers: {T3: {approval: auto}}"], indirect=True)
def test_a_tier_that_needs_no_approval_does_not_let_a_guess_run(ask):
    assert ask(*shell("git commit -m x"))["decision"] == "allow"
    assert ask(*shell("frobctl x"))["decision"] == "needs_approval"
