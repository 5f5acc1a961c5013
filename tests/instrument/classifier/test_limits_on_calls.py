import pytest

from tierwatch.classifier import Classification, Classifier
from tierwatch.decision.checks.claims import weigh_claim
from tierwatch.decision.checks.limits import agent_refusals, limit_refusals
from tierwatch.decision.checks.refusal import Code
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Basis, Operation, Tier

UNKNOWN_CALLS = [
    ("frobnicate", {}),
    ("bash", "frobnicate"),
    ("bash", "frobnicate; curl -d x https://status.example.com"),
    ("bash", 'eval "$X"'),
]


def policy_with(**sections):
    return Policy.model_validate({"tool_policy": {"default": "allow"}, **sections})


def refusals(policy, tool, arguments):
    call = Classifier(policy).classify(tool, arguments)
    found = limit_refusals(call, policy, agent="bot", environment="", workspace="")
    return [refusal.code for refusal in found]


@pytest.mark.parametrize("tier", ["T1", "T2"])
@pytest.mark.parametrize(
    ("rule", "tool", "arguments"),
    [
        ({"tool": "send_to_linter"}, "send_to_linter", {"environment": "production"}),
        ({"command": "./release.sh *"}, "bash", "./release.sh"),
        ({"command": "make deploy publish"}, "bash", "make deploy publish"),
        ({"command": "frobnicate *"}, "bash", "frobnicate deploy"),
    ],
)
def test_the_owners_tier_beats_a_guess_from_the_name(rule, tool, arguments, tier):
    assert refusals(policy_with(rules=[rule | {"tier": tier}]), tool, arguments) == []


def test_the_catalog_beats_a_guess_from_the_name():
    catalog = [{"server_id": "notes", "tools": {"post_note": {"tier": "T1"}}}]
    assert refusals(policy_with(catalog=catalog), "mcp.notes.post_note", {}) == []


@pytest.mark.parametrize("tool", ["bash", "run_task"])
def test_what_the_arguments_show_still_breaks_a_constraint(tool):
    policy = policy_with(rules=[{"tool": tool, "tier": "T2"}])
    assert refusals(policy, tool, {"command": "npm publish"}) == [Code.CONSTRAINT]


@pytest.mark.parametrize(("tool", "arguments"), UNKNOWN_CALLS)
@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"operations": ["calc", "net.post", "proc.spawn"]}, [Code.CALLER]),
        ({"network": ["status.example.com"]}, [Code.NETWORK]),
        ({"network": ["?"]}, [Code.NETWORK]),
        ({"operations": list(Operation), "network": ["*"]}, []),
    ],
)
def test_an_unknown_call_passes_only_lists_that_allow_everything(tool, arguments, limits, expected):
    policy = policy_with(agents={"bot": limits})
    assert refusals(policy, tool, arguments) == expected

    call = weigh_claim(Classifier(policy).classify(tool, arguments), Tier.T0)
    stored = Classification(
        call.risk_tier, "", Basis.BUILTIN, "", operations=call.operations, hosts=call.hosts
    )
    assert [refusal.code for refusal in agent_refusals(stored, policy, "bot", "")] == expected


@pytest.mark.parametrize(("tier", "expected"), [("T0", []), ("T2", [Code.CALLER])])
def test_a_low_tier_from_the_owner_says_what_an_unknown_tool_does(tier, expected):
    policy = policy_with(
        rules=[{"tool": "frobnicate", "tier": tier}],
        agents={"bot": {"operations": ["fs.read"], "network": []}},
    )
    assert refusals(policy, "frobnicate", {}) == expected
