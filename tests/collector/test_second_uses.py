"""A secret in a call's arguments is stored nowhere, even where no name gives it away."""

import json

import pytest

from tests.support.spans import export, key_values, tool_span
from tierwatch.decision.assessor import Assessor
from tierwatch.decision.toolcall import ToolCall
from tierwatch.policy.model import Policy
from tierwatch_collector.common.clock import now
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy
from tierwatch_collector.ingest.normalise import normalise
from tierwatch_collector.receivers.consumer import Sender
from tierwatch_collector.receivers.otlp.decode import decode

SECRET = "Zk9fQ2mW7xLp"


def test_a_justification_that_repeats_a_secret(server, agent, run):
    stated = {"reason": f"log in with {SECRET}", "payload_summary": f"deploy {SECRET}"}
    approval_id = server.request_approval(agent, run, "deploy", {"password": SECRET}, **stated)
    approval = server.get(f"/api/v1/approvals/{approval_id}")
    assert approval["reason"] == "log in with [REDACTED]"
    assert SECRET not in json.dumps([approval, server.ledger_entries()])


def test_a_stock_span_that_repeats_a_secret():
    more = {"url.full": f"https://a.example/{SECRET}", "step": "one"}
    span = tool_span("deploy", {"password": SECRET}, more=more)
    span.name = f"deploy {SECRET}"
    span.events.add(name="log", attributes=key_values({"line": f"using {SECRET}"}))
    other = tool_span("deploy", {"service": "web"}, more={"step": "two"})
    decoded = decode([export(other, span).SerializeToString()])
    rows = normalise(decoded, [Sender()], now(), CompiledPolicy(Policy())).to_pylist()
    assert SECRET not in repr(rows)
    assert [dict(row["attributes"])["step"] for row in rows] == ["two", "one"]
    assert rows[1]["name"] == "deploy [REDACTED]"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("set_secret", {"name": "door", "value": "48291377"}),
        ("fill", {"selector": "#password", "value": 48291377}),
        ("bash", {"command": ["redis-cli", "-a", "48291377"]}),
    ],
)
def test_a_secret_of_digits_is_not_exported_as_an_amount(tool, arguments):
    assert "48291377" not in repr(Assessor(Policy()).assess(ToolCall(tool, arguments)).attributes)
