"""What the gate has let through still counts when the policy changes."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

EDITS = count()


def edited(policy):
    return f"{policy}\nproduction: [prod, edit{next(EDITS)}]"


@pytest.fixture
def ask(agent, run):
    def ask(server, tool="look", **fields):
        ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
        request = {"agent": agent, "agent_run_id": run, "tool_name": tool, "arguments": {}}
        return server.post("/api/v1/gate/check", ids | request | fields)["code"], ids

    return ask


def finish(server, ids):
    server.post("/api/v1/gate/finish", ids | {"outcome": "ok"})


def test_no_call_is_forgotten_when_edits_race_with_calls(policed, ask):
    def policy(limit):
        budget = f"{{name: b, measure: calls, limit: {limit}}}"
        return edited(f"rules: [{{tool: look, tier: T0}}]\nbudgets: [{budget}]")

    server, codes, stop = policed(policy(10**6)), [], []

    def race():
        while not stop:
            codes.append(ask(server)[0])

    with ThreadPoolExecutor(16) as pool:
        racers = [pool.submit(race) for _ in range(16)]
        try:
            policed(policy(10**6))
            # The limit leaves room for the calls that are made while it is being adopted.
            policed(policy(limit := len(codes) * 4 + 200))
        finally:
            stop.append(True)
        for racer in racers:
            racer.result()
        codes += pool.map(lambda _: ask(server)[0], range(limit - codes.count("") + 20))
    assert codes.count("") == limit


def test_slots_steps_and_request_ids_carry_over(policed, ask):
    policy = """
rules: [{tool: [look, act], tier: T0}]
sequences: [{name: s, tool: act, after: look}]
budgets: [{name: p, measure: concurrent_calls, limit: 1}]"""
    server = policed(policy)
    _, looking = ask(server, request_id="r1")
    policed(edited(policy))
    assert ask(server)[0] == "budget"
    finish(server, looking)
    code, acting = ask(server, "act")
    assert code == ""

    finish(server, acting)
    policed(edited(policy))
    assert ask(server, request_id="r1")[0] == "repeated_request"
    assert ask(server, "act")[0] == ""
