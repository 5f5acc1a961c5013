"""What the gate has let through still counts when the policy changes."""

import secrets
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.support.store import Store, new_database
from tierwatch.api.gate import GateOutcome, GateRequest
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Outcome
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy


@pytest.fixture(scope="module")
def control():
    with new_database() as database:
        yield Store(database).control


@pytest.fixture
def ask(control, agent, run):
    def ask(tool="look", **fields):
        ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
        request = GateRequest(**ids, agent=agent, agent_run_id=run, tool_name=tool, **fields)
        return control.gate.check(request).code, ids

    return ask


def adopt(control, measure, **more):
    policy = {
        "rules": [{"tool": ["look", "act"], "tier": "T0"}],
        "budgets": [{"name": "one", "measure": measure, "limit": 1}],
    }
    control.policies.current = CompiledPolicy(Policy.model_validate(policy | more))


@pytest.mark.parametrize("measure", ["calls", "concurrent_calls"])
@pytest.mark.slow
def test_a_call_that_is_being_let_through_counts_under_the_next_policy(
    control, ask, monkeypatch, measure
):
    adopt(control, measure)
    journal, racers = control.gate._journal, []

    def write_after_an_edit(entry):
        monkeypatch.undo()
        adopt(control, measure)
        racers.append(pool.submit(ask))
        # The racer must wait for this entry. The pause is its chance to do otherwise.
        wait(racers, timeout=1)
        journal.write(entry)

    monkeypatch.setattr(journal, "write", write_after_an_edit)
    with ThreadPoolExecutor(1) as pool:
        assert ask()[0] == ""
        assert racers[0].result()[0] == "budget"


def test_slots_steps_and_request_ids_carry_over(control, ask):
    def edit():
        sequence = {"name": "s", "tool": "act", "after": "look"}
        adopt(control, "concurrent_calls", sequences=[sequence])

    edit()
    _, looking = ask(request_id="r1")
    edit()
    assert ask()[0] == "budget"
    control.gate.finish(GateOutcome(**looking, outcome=Outcome.OK))
    code, acting = ask("act")
    assert code == ""

    control.gate.finish(GateOutcome(**acting, outcome=Outcome.OK))
    edit()
    assert ask(request_id="r1")[0] == "repeated_request"
    assert ask("act")[0] == ""
