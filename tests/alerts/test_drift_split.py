import pytest

from tests.support.months import DEPLOY, READ, month_of_runs

pytestmark = pytest.mark.slow

NOTE = ("mcp.crm.add_note", {"account": "a"})
CALM, RISKY = [READ] * 17 + [NOTE] * 2 + [DEPLOY], [READ] * 10 + [DEPLOY] * 10


def catalog(tier, scope="notes"):
    tools = f"{{add_note: {{tier: {tier}}}}}"
    return f"catalog: [{{server_id: crm, default_scope: {scope}, tools: {tools}}}]"


def plant(server, month, *, calm=CALM, risky_runs=10):
    server.send(
        *month_of_runs(month, "calm", 40, calm), *month_of_runs(month, "risky", risky_runs, RISKY)
    )
    return server.get(f"/api/v1/reviews/{month}")


def explained(review, cause):
    """The T4 shift of all agents, which must be wholly down to one cause."""
    shift = review["shifts"][0]
    parts = {name: shift[name] for name in ("policy", "mix", "behaviour")}
    whole = dict.fromkeys(parts, 0) | {cause: shift["after"] - shift["before"]}
    assert (shift["cause"], shift["not_judged"]) == (cause, 0)
    assert parts == pytest.approx(whole, abs=1e-9)
    return shift


def names(contributions):
    return [each["name"] for each in contributions]


def test_only_a_policy_edit(policed):
    plant(policed(catalog("T3")), "2011-01", calm=CALM + [NOTE] * 6)
    server = policed(catalog("T4", scope="everything"))
    review = plant(server, "2011-02", calm=CALM + [NOTE] * 6)

    assert names(explained(review, "policy")["tools"]) == ["mcp.crm.add_note"]
    usage, tier, scope = review["drift"]
    assert (usage["agent"], usage["split"]["cause"]) == ("calm", "policy")
    assert tier["summary"] == "Calls to mcp.crm.add_note moved from T3 to T4"
    assert (scope["kind"], scope["change"]) == ("tools", "scope")
    assert plant(server, "2011-03", calm=CALM + [NOTE] * 6)["drift"] == []


def test_only_more_traffic_from_a_risky_agent(policed):
    server = policed(catalog("T3"))
    plant(server, "2012-01")
    review = plant(server, "2012-02", risky_runs=80)
    assert names(explained(review, "mix")["agents"]) == ["risky"]
    assert review["drift"] == []


def test_only_changed_behaviour_though_the_policy_was_edited_elsewhere(policed):
    plant(policed(catalog("T3")), "2013-01")
    server = policed(catalog("T3") + '\nrules: [{command: "make docs", tier: T1}]')
    review = plant(server, "2013-02", calm=[READ] * 10 + [NOTE] * 2 + [DEPLOY] * 8)

    shift = explained(review, "behaviour")
    assert (names(shift["tools"]), names(shift["agents"])) == (["bash"], ["calm"])
    assert [(d["agent"], d["split"]["cause"]) for d in review["drift"]] == [("calm", "behaviour")]


def test_an_unchanged_month_has_no_cause_and_a_first_month_too_little_data(policed):
    server = policed(catalog("T3"))
    first, second = plant(server, "2014-01"), plant(server, "2014-02")
    assert first["drift"] == second["drift"] == []
    assert {test["status"] for test in first["usage"]} == {"too_little_data"}
    assert [shift["cause"] for shift in second["shifts"]] == [None, None]


def test_a_tool_whose_declared_tier_changed(server, agent):
    for month, tier in (("2015-01", "T1"), ("2015-02", "T2")):
        server.send(*month_of_runs(month, agent, 2, [("frobnicate", {})], more={"risk_tier": tier}))
    (found,) = server.get("/api/v1/reviews/2015-02")["drift"]
    assert (found["agent"], found["change"]) == (agent, "tier")
