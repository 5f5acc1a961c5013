"""An instrumenter's span of a call that the gate allowed arrives before the adapter's span."""

import secrets

from tests.support.spans import bash_span, span, tool_span
from tests.support.store import Store, new_database
from tierwatch.api.gate import GateRequest

DEPLOY = {"command": "wrangler deploy"}


def request_in(trace, agent, run):
    ids = {"trace_id": trace.hex(), "span_id": secrets.token_hex(8), "tool_call_id": "c1"}
    return ids | {"agent": agent, "agent_run_id": run, "tool_name": "bash", "arguments": DEPLOY}


def test_a_span_with_only_a_lone_value_uses_no_second_approval(server, agent, run):
    server.grant(agent, run, "bash", DEPLOY)
    node = span()
    server.post("/api/v1/gate/check", request_in(node.trace_id, agent, run))
    lone = {"input.value": DEPLOY["command"], "gen_ai.tool.call.id": "c1"}
    server.send(tool_span("bash", parent=node, more=lone))
    assert [call["approval_verdict"] for call in server.calls(agent=agent)] == ["verified"]

    # A model may repeat an id, and the gate answered only once.
    server.send(tool_span("bash", parent=node, more=lone))
    assert len(server.calls(agent=agent)) == 2


def test_a_span_is_never_built_without_the_answer_that_came_before_it(agent, run, monkeypatch):
    with new_database() as database:
        store, node = Store(database), span()
        builder, built = store.control.call_builder, []
        builder.listeners.append(lambda step: built.append(step.calls["layer"].to_pylist()))
        look_for_spans = builder._heads

        def arrive_meanwhile():
            request = request_in(node.trace_id, agent, run) | {"request_id": "r1"}
            store.control.gate.check(GateRequest(**request))
            store.write(bash_span(DEPLOY["command"], parent=node))
            return look_for_spans()

        monkeypatch.setattr(builder, "_heads", arrive_meanwhile)
        store.send(span())
    assert [sorted(layers) for layers in built] == [["", "gate"]]
