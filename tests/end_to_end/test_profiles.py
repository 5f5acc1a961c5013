"""A profile changes the policy for its own agents and environments, and for no others."""

import secrets

import pytest

import tierwatch
from tests.support.server import eventually
from tests.support.spans import bash_span, tool_span
from tierwatch.library.runtime import current_runtime
from tierwatch.policy import snapshot
from tierwatch.policy.loader import PolicyError, load_policy
from tierwatch.policy.profiles import policy_for

POLICY = """
tool_policy:
  tiers: {T2: {approval: per_run}}
rules:
  - {tool: refund, tier: T4}
profiles:
  - name: production
    environment: production
    mode: enforce
  - name: laptops
    agent: "laptop-*"
    tool_policy:
      accept_attested: true
      user_may_approve: true
      tiers: {T3: {approval: auto}}
    rules:
      - {tool: refund, when: {amount: {lt: 10}, trial: true}, tier: T1}
"""
COMMIT, PUBLISH = {"command": "git commit -m one"}, {"command": "npm publish"}
SMALL = {"amount": 5, "trial": True}


@pytest.fixture
def server(policed):
    return policed(POLICY)


@pytest.fixture
def ask(server, run):
    def ask(agent, tool, arguments, token=None, **fields):
        request = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
        request |= {"agent": agent, "agent_run_id": run, "tool_name": tool, "arguments": arguments}
        return server.post("/api/v1/gate/check", request | fields, token)

    return ask


@pytest.mark.parametrize(
    ("tool", "arguments", "attested"),
    [("bash", COMMIT, False), ("refund", SMALL, False), ("bash", PUBLISH, True)],
)
def test_easing_laptops_eases_nobody_else(server, ask, agent, tool, arguments, attested):
    def decision(name, **more):
        return ask(name, tool, arguments, attested=attested, **more)["decision"]

    assert decision("laptop-1") == "allow"
    assert decision(agent) == "needs_approval"
    assert decision("laptop-1", environment="production") == "needs_approval"
    assert decision("laptop-1", token=server.token(agent, "agent")) == "needs_approval"


def test_a_span_is_judged_by_the_profile_of_its_token_or_else_of_its_name(server, agent, run):
    for token in (None, server.token(agent, "agent")):
        caller = {"agent": "laptop-1", "run": run}
        spans = tool_span("refund", SMALL, **caller), bash_span(COMMIT["command"], **caller)
        server.send(*spans, token=token)
    calls = server.calls(agent_run_id=run)
    assert {(c["agent"], c["risk_tier"], c["approval_verdict"]) for c in calls} == {
        ("laptop-1", "T1", "not_required"),
        ("laptop-1", "T3", "not_required"),
        (agent, "T4", "missing"),
        (agent, "T3", "missing"),
    }


def test_a_user_may_approve_only_where_the_profile_says_so(server, ask, agent):
    eased, other = (ask(name, "bash", PUBLISH, user="kim") for name in ("laptop-1", agent))
    assert server.approve(eased["approval_id"], by="kim")["state"] == "approved"
    assert ask("laptop-1", "bash", PUBLISH, user="kim")["decision"] == "allow"
    with pytest.raises(Exception, match="may not approve"):
        server.approve(other["approval_id"], by="kim")


def publishes():
    try:
        with tierwatch.call("bash", PUBLISH):
            return True
    except tierwatch.ApprovalRequired:
        return False


def test_the_server_moves_a_running_library_to_enforcing_and_back(policed, connect):
    server = policed("{}")
    connect(server, mode="observe", environment="production")
    assert publishes()
    for policy, runs in ((POLICY, False), ("mode: observe", True), ("mode: enforce", False)):
        server.set_policy(policy)
        current_runtime().policy_watch.refresh()
        assert publishes() is runs


def test_the_server_cannot_switch_enforcing_off(policed, connect):
    connect(policed("mode: observe"), mode="enforce")
    assert not publishes()


def test_the_library_takes_the_profile_of_its_token(server, connect, agent):
    connect(server, mode="enforce", agent="laptop-1")
    assert tierwatch.classify("refund", SMALL).risk_tier == "T1"
    connect(server, mode="enforce", agent="laptop-1", token=server.token(agent, "agent"))
    assert tierwatch.classify("refund", SMALL).risk_tier == "T4"


def test_a_token_for_production_cannot_claim_another_environment(server, ask, connect):
    token = server.token("laptop-9", "agent", environment="production")
    answer = ask("laptop-9", "refund", SMALL, token=token, environment="dev")
    assert answer["decision"] == "needs_approval"
    more = {"deployment.environment.name": "dev"}
    server.send(tool_span("refund", SMALL, run="in-production", more=more), token=token)
    assert [call["risk_tier"] for call in server.calls(agent_run_id="in-production")] == ["T4"]
    connect(server, mode="enforce", environment="dev", token=token)
    assert tierwatch.classify("refund", SMALL).risk_tier == "T4"


def test_a_backtest_shows_what_a_profile_changes(policed, run):
    server = policed("rules: [{tool: refund, tier: T4}]")
    name = f"laptop-{run}"
    server.send(*(tool_span("refund", SMALL, agent=each, run=run) for each in (name, run)))
    eventually(lambda: len(server.calls(agent_run_id=run)) == 2)
    (proposed := server.folder / "proposed.yaml").write_text(POLICY)
    found = server.post("/api/v1/policy/backtest", load_policy(proposed).model_dump(mode="json"))
    changed = [(c["agent"], c["tier_after"]) for c in found["changes"] if run in c["agent"]]
    assert changed == [(name, "T1")]


def test_a_profile_keeps_what_it_does_not_name_in_a_snapshot_too(tmp_path):
    (file := tmp_path / "policy.yaml").write_text(POLICY)
    loaded = load_policy(file)
    for policy in (loaded, snapshot.loads(snapshot.dumps(loaded))):
        tiers = policy_for(policy, "Laptop-1", "").tool_policy.tiers
        assert [tiers[name].approval for name in ("T2", "T3")] == ["per_run", "auto"]
        assert not policy.tool_policy.accept_attested


@pytest.mark.parametrize(
    ("profiles", "problem"),
    [
        ("{name: a}", "profile 1 (a): a profile needs `agent` or `environment`"),
        ("{name: a, agent: 'x, y'}", "write several names as a list"),
        ("{name: a, agent: x}, {name: b, agent: x, environment: e}", "as a matches first"),
        ("{name: a, agent: x, mode: enforcing}", "Did you mean `enforce`?"),
        ("{name: a, agent: x, rules: [{tool: t, teir: T1}]}", "(a) > rule 1: unknown key `teir`"),
    ],
)
def test_a_mistake_in_a_profile_is_named(tmp_path, profiles, problem):
    (file := tmp_path / "policy.yaml").write_text(f"profiles: [{profiles}]")
    with pytest.raises(PolicyError) as error:
        load_policy(file)
    assert problem in str(error.value)
