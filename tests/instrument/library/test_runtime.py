"""Configuration, and the server's policy in observe mode."""

import json
import threading

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tierwatch
from tests.instrument.fake_server import FakeServer
from tests.support.server import eventually
from tierwatch.decision.checks.carried import carried_values
from tierwatch.digests import digest
from tierwatch.library import policy_watch

AWKWARD = ["cat ", "git commit ", "> ", "\ud800", "\0", "[" * 490, "]" * 490]
CARRY = {"order_id": "result.orders.0.id"}
SEQUENCE = {"sequences": [{"name": "s", "tool": "refund", "after": "get_order", "carry": CARRY}]}


def call(tool, arguments, result=None):
    with tierwatch.call(tool, arguments) as made:
        made.set_result(result)


def last_call(fake):
    assert tierwatch.flush()
    return fake.calls()[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "enfroce"}, "observe or enforce"),
        ({"agnet": "bot"}, "not a setting"),
        ({"endpoint": "localhost:4318"}, "not a server address"),
        ({"approval_timeout": "soon"}, "number of seconds"),
        ({"policy": {"rulez": []}}, "rulez"),
    ],
)
def test_a_bad_setting_is_named(stopped_fake, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tierwatch.configure(**options)


def test_classify_reads_the_policy_variable_and_needs_no_server(spool, tmp_path, monkeypatch):
    (path := tmp_path / "policy.yaml").write_text("rules: [{tool: frobnicate, tier: T5}]")
    monkeypatch.setenv("TIERWATCH_POLICY", str(path))
    assert tierwatch.classify("frobnicate").risk_tier == "T5"
    assert not spool.exists()


def test_configuring_again_loses_nothing_and_sends_each_span_where_it_was_meant(fake):
    other = FakeServer().up()
    for agent, url in (("a", fake.url), ("b", fake.url + "/v1/traces"), ("c", other.url)):
        tierwatch.configure(agent=agent, endpoint=url)
        call("get_order", {"id": "\ud800"})
    assert last_call(other)["gen_ai.agent.name"] == "c"
    eventually(lambda: len(fake.spans) == 2)
    assert sorted(span.resource["service.name"] for span in fake.spans) == ["a", "b"]
    other.close()


def test_follows_the_servers_policy_as_it_changes(fake, monkeypatch):
    monkeypatch.setattr(policy_watch, "REFRESH_SECONDS", 0.01)
    for tier in ("T1", "T5"):
        fake.policy = {"rules": [{"tool": "frobnicate", "tier": tier}]}
        eventually(lambda tier=tier: tierwatch.classify("frobnicate").risk_tier == tier)
    call("frobnicate", {})
    assert "tierwatch.provisional" not in last_call(fake)


def test_calls_made_before_the_policy_arrives_do_not_wait_and_carry_right_digests(fake):
    release = threading.Event()

    def hold_policy(path, body):
        if path.endswith("policy"):
            release.wait(30)

    fake.intercept = hold_policy
    arguments, result = {"password": "hunter2"}, json.dumps({"orders": [{"id": "A-17"}]})
    call("get_order", arguments, result)
    early = last_call(fake)
    release.set()
    carried = json.loads(early["tierwatch.carried"])
    assert early["tierwatch.provisional"] is True
    assert carried.items() >= carried_values([*CARRY.values(), "result"], arguments, result).items()
    assert digest("hunter2") not in carried.values()


def test_guesses_at_a_bounded_number_of_values(stopped_fake):
    call("get_order", {}, {str(key): key for key in range(1000)})
    assert len(json.loads(last_call(stopped_fake.up())["tierwatch.carried"])) == 128


@settings(max_examples=40)
@given(st.lists(st.sampled_from(AWKWARD)))
@example(["cat ", "\ud800"])
def test_no_text_fails_an_observed_call(stopped_fake, parts):
    text = "".join(parts)
    with tierwatch.call("bash", {"command": text, "data": text}) as made:
        made.set_result(text)
        assert made.is_open


def test_masks_that_the_server_had_set_hold_during_an_outage(fake, spool):
    fake.policy = {"redaction": {"patterns": ["acme-[0-9]{6}"]}}
    tierwatch.configure()
    eventually(lambda: list(spool.glob("*/policy.json")))
    fake.intercept = lambda *_: (503, {}, b"")
    tierwatch.configure()
    call("bash", {"command": "echo acme-123456"})
    spooled = b"".join(path.read_bytes() for path in spool.glob("*/*/*"))
    assert b"echo [REDACTED]" in spooled
    assert b"123456" not in spooled


def test_a_known_policy_carries_only_what_it_compares(fake):
    fake.policy = SEQUENCE | {"rules": [{"tool": "refund", "tier": "T5"}]}
    eventually(lambda: tierwatch.classify("refund").risk_tier == "T5")
    call("refund", {"order_id": "A-17", "amount": 5})
    carried = json.loads(last_call(fake)["tierwatch.carried"])
    assert (carried, fake.checks) == ({"arguments.order_id": digest("A-17")}, [])


def test_says_where_links_really_lead(fake, tmp_path):
    (tmp_path / "reports").symlink_to("evals")
    tierwatch.configure(workspace=tmp_path, policy={"zones": {"oracle_paths": ["evals/"]}})
    call("bash", {"command": "echo x > reports/a"})
    assert "evals/a" in json.loads(last_call(fake)["tierwatch.real_paths"])["writes"]
    assert fake.spans[-1].resource["tierwatch.workspace"] == str(tmp_path)
