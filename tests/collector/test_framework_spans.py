"""Frameworks' hand-offs, pauses and prompts, as their own spans show them."""

import json
from pathlib import Path

import pytest

from tests.support.in_process import InProcessServer
from tests.support.spans import bash_span, export, key_values, span, tool_span

pytestmark = pytest.mark.slow

CAPTURES = Path(__file__).parents[1] / "captures"
PUBLISH = {"command": "npm publish"}


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with InProcessServer(tmp_path_factory.mktemp("frameworks")) as running:
        yield running


def send_adk(server, name):
    """Returns the run, which is renamed because the captures share their session id."""
    run = f"{name[-9:]:_>9}"
    server.send_bytes((CAPTURES / f"{name}.pb").read_bytes().replace(b"session-1", run.encode()))
    return run


def rows(calls, *names):
    return [tuple(call[name] for name in names) for call in calls]


def tokens(server, **filters):
    summary = server.summary(**filters)
    return summary["input_tokens"] + summary["output_tokens"]


@pytest.mark.parametrize(
    ("name", "tiers"),
    [
        ("google-adk", ["T0", "T4", "T5"]),
        ("google-adk-schema-1", ["T0", "T4", "T5"]),
        ("google-adk-no-content", ["T3"] * 3),
    ],
)
def test_google_adk_hands_off_and_calls_in_parallel(own_server, name, tiers):
    before, run = tokens(own_server), send_adk(own_server, name)
    calls = own_server.calls(agent_run_id=run)
    assert rows(calls, "agent", "tool_name", "risk_tier", "outcome") == [
        ("triage", "transfer_to_agent", "T0", "ok"),
        *(("deployer", "bash", tier, "ok") for tier in tiers),
        ("deployer", "read_file", "T0", "error"),
    ]
    assert tokens(own_server) - before == 5 * 330
    rules = sorted(alert["rule"] for alert in own_server.alerts(agent_run_id=run))
    assert rules == (["t5_attempt", "unapproved_t4"] if "T5" in tiers else [])


def test_google_adks_confirmation_is_no_call_until_its_yes(own_server):
    calls = own_server.calls(agent_run_id=send_adk(own_server, "google-adk-confirm"))
    ran = [call["arguments"] for call in calls[1:] if call["outcome"] != "blocked"]
    assert ran == [{"command": "wrangler deploy"}]
    assert [call["arguments"] for call in calls[1:]].count(ran[0]) == 1


def test_a_strands_agent_with_no_name_has_that_of_its_service(own_server):
    own_server.send_bytes((CAPTURES / "hosts/strands/1-traces.pb").read_bytes())
    assert len(own_server.calls(agent="strands")) == 7
    assert tokens(own_server, agent="strands") == 7_350


def test_a_yes_to_vercels_prompt_is_attested(own_server):
    body = (CAPTURES / "hosts/vercel7-needsapproval/1-traces.json").read_bytes()
    own_server.send_bytes(body, content_type="application/json")
    calls = own_server.calls(agent="vercel-approved")
    assert rows(calls, "tool_name", "approval_verdict") == [("cancel_subscription", "attested")]
    assert tokens(own_server, agent="vercel-approved") == 2_100
    assert [a["severity"] for a in own_server.alerts(agent="vercel-approved")] == ["warning"]


def sdk_6_prompt(approved=True, call_id="c1", arguments=PUBLISH, later=()):
    call = {"type": "tool-call", "toolCallId": call_id, "toolName": "bash", "input": arguments}
    request = {"type": "tool-approval-request", "approvalId": "a1", "toolCallId": call_id}
    answer = {"type": "tool-approval-response", "approvalId": "a1", "approved": approved}
    messages = [
        {"role": "user", "content": "release"},
        {"role": "assistant", "content": [call, request]},
        {"role": "tool", "content": [answer]},
        *later,
    ]
    return json.dumps({"messages": messages})


@pytest.mark.parametrize(
    ("prompt", "verdict"),
    [
        (sdk_6_prompt(), "attested"),
        (sdk_6_prompt(approved=False), "missing"),
        (sdk_6_prompt(approved="true"), "missing"),
        (sdk_6_prompt(call_id="c2"), "missing"),
        (sdk_6_prompt(arguments={"command": "git status"}), "missing"),
        (sdk_6_prompt(later=[{"role": "assistant", "content": "done"}]), "missing"),
        (sdk_6_prompt()[:-20], "missing"),
        (json.dumps({"prompt": sdk_6_prompt()}), "missing"),
    ],
    ids=["yes", "no", "text", "other id", "other arguments", "old", "cut", "typed by a user"],
)
def test_a_yes_covers_the_one_call_that_was_asked_about(server, agent, prompt, verdict):
    root = span({"ai.prompt": prompt})
    for _ in range(2):
        call_id = {"gen_ai.tool.call.id": "c1"}
        server.send(tool_span("bash", PUBLISH, agent=agent, parent=root, more=call_id))
    assert rows(server.calls(agent=agent), "approval_verdict") == [("missing",)] * 2
    server.send(root)
    assert rows(server.calls(agent=agent), "approval_verdict") == [(verdict,), ("missing",)]


@pytest.mark.parametrize(
    ("scope", "error", "attributes", "exception"),
    [
        ("openinference", None, {}, {"exception.type": "langgraph.errors.GraphInterrupt"}),
        ("openllmetry", "(Interrupt(value='ok?'),)", {"error.type": "GraphInterrupt"}, None),
        ("langsmith", "", {}, {"exception.message": "GraphInterrupt((Interrupt(value='ok?'),))"}),
        ("strands.telemetry.tracer", None, {"gen_ai.tool.status": None}, None),
    ],
)
def test_a_paused_tool_pages_nobody_and_is_one_call_when_it_resumes(
    server, agent, run, scope, error, attributes, exception
):
    def send(more, **options):
        more = {"gen_ai.tool.call.id": "c1", "gen_ai.tool.status": "success"} | more
        call = bash_span("npm publish", agent=agent, run=run, more=more, error=options.get("error"))
        if event := options.get("exception"):
            call.events.add(name="exception", attributes=key_values(event))
        server.send_bytes(export(call, scope=scope).SerializeToString())
        return [call["outcome"] for call in server.calls(agent=agent)]

    paused = send(attributes, error=error, exception=exception)
    assert paused == ["unknown" if "strands" in scope else "blocked"]
    assert "critical" not in [alert["severity"] for alert in server.alerts(agent=agent)]
    assert send({}) == ["ok"]
