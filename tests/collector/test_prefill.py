"""Required fields are filled from the policy, so that nobody types them each time."""

import json
import secrets

import pytest

TEAM = {"teams": {"web": {"agents": "*"}}}
PREFILL = {"tool_policy": {"prefill": {"business_owner": "Platform", "rollback_plan": "revert"}}}
TEAMS_OWNER = {"teams": {"web": {"agents": "*", "business_owner": "Web shop"}}}
CATALOG = {"catalog": [{"server_id": "shop", "owner": "Billing", "tools": {"pay": {"tier": "T4"}}}]}
PROFILE = {"name": "p", "agent": "*", "tool_policy": {"prefill": {"business_owner": "Laptops"}}}


def held(server, agent, **call):
    ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
    request = ids | {"agent": agent, "agent_run_id": agent} | call
    answer = server.post("/api/v1/gate/check", request, server.token(agent, "agent"))
    return server.get(f"/api/v1/approvals/{answer['approval_id']}")


@pytest.mark.parametrize(
    ("policy", "owner"),
    [
        ({}, ""),
        ({"teams": {"web": {"agents": "other", "business_owner": "Web shop"}}}, ""),
        (TEAM, "web"),
        (TEAM | PREFILL, "Platform"),
        (PREFILL | {"profiles": [PROFILE]}, "Laptops"),
        (PREFILL | TEAMS_OWNER, "Web shop"),
        (PREFILL | TEAMS_OWNER | CATALOG, "Billing"),
    ],
)
def test_the_most_specific_business_owner_is_taken(policed, agent, policy, owner):
    server = policed(json.dumps(policy))
    request = held(server, agent, tool_name="mcp.shop.pay", arguments={}, declared_tier="T4")
    assert request["business_owner"] == owner
    assert request["missing"] == ([] if owner else ["business_owner"])
    assert request["rollback_plan"] == ""


def test_the_approver_supplies_only_what_the_policy_does_not(policed, agent):
    commit = {"tool_name": "bash", "arguments": {"command": "git commit -m fix"}}
    request = held(policed(json.dumps(PREFILL)), agent, **commit)
    assert (request["rollback_plan"], request["missing"]) == ("revert", ["diff_summary"])


@pytest.mark.parametrize(("stated", "owner"), [("", "Platform"), ("Legal", "Legal")])
def test_a_request_through_the_api_keeps_its_own_words(policed, agent, run, stated, owner):
    server = policed(json.dumps(PREFILL))
    request = server.request_approval(
        agent, run, "bash", {"command": "npm publish"}, business_owner=stated
    )
    assert server.get(f"/api/v1/approvals/{request}")["business_owner"] == owner
