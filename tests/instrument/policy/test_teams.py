import pytest

from tierwatch.policy.loader import PolicyError, load_policy
from tierwatch.policy.teams import owners

TEAMS = """
teams:
  payments:
    agents: [refund-*, shared-bot]
    members: ["Group: Payments EU", kim@example.com]
    approvers: lee
    business_owner: Head of Payments
  search: {agents: "*-bot"}
"""
RECEIVERS = """
alerting:
  receivers:
    pay: {kind: apprise, url: "env:PAY", team: payments}
    sre: {kind: apprise, url: "env:SRE"}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "policy.yaml").write_text(text)
        return load_policy(tmp_path / "policy.yaml")

    return load


def test_a_team_is_read_with_its_names_in_one_spelling(load):
    payments = load(TEAMS).teams["payments"]
    assert payments.members == ("group:Payments EU", "kim@example.com")
    assert (payments.approvers, payments.business_owner) == (("lee",), "Head of Payments")


@pytest.mark.parametrize(
    ("agent", "teams"),
    [
        ("Refund-EU", ["payments"]),
        ("shared-bot", ["payments", "search"]),
        ("stray", []),
        ("", []),
        ("unverified:shared-bot", []),
    ],
)
def test_an_agent_has_every_team_whose_patterns_match(load, agent, teams):
    assert list(owners(load(TEAMS).teams, agent)) == teams


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("teams: {a: {members: [kim]}}", "`agents` is missing"),
        ("teams: {a: {agents: []}}", "would match nothing"),
        ("teams: {a: {agents: 'x, y'}}", "as a list"),
        ("teams: {a: {agents: x, member: [kim]}}", "Did you mean `members`"),
        ("teams: {a: {agents: x, members: 'kim; lee'}}", "each name by itself"),
        ("teams: {a: {agents: x, members: ['Kim <kim@example.com>']}}", "each name by itself"),
        ("teams: {a: {agents: x, members: ['*@example.com']}}", "not a pattern"),
        ("teams: {a: {agents: x, approvers: ['group:']}}", "the group's name"),
        ("teams: {a: {agents: x, approvers: [{group: sre}]}}", "no space after the colon"),
        ("teams: {a: {agents: x}}" + RECEIVERS, r"no team `payments` \(the policy has: a\)"),
        (TEAMS + RECEIVERS + "  routes: [{to: team}]", "needs `otherwise`"),
        (TEAMS + RECEIVERS + "  routes: [{to: team, otherwise: sr}]", "did you mean `sre`"),
        (TEAMS + RECEIVERS.replace("sre:", "team:"), "rename that receiver"),
        (TEAMS + "alerting: {routes: [{to: team}]}", "no receiver has a `team`"),
    ],
)
def test_a_mistake_is_named(load, text, problem):
    with pytest.raises(PolicyError, match=problem):
        load(text)


def test_a_receiver_named_team_is_an_ordinary_one_where_no_receiver_has_a_team(load):
    receivers = "alerting:\n  receivers: {team: {kind: apprise, url: 'env:URL'}}\n"
    alerting = load(receivers + "  routes: [{to: team}]").alerting
    assert alerting.named_in(alerting.routes[0].to) == {"team"}
