"""Judging only the calls that a change affects gives the verdicts of judging whole runs."""

import random
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from tierwatch.api.approvals import Approval
from tierwatch.digests import canonical_json
from tierwatch.policy.model import Policy
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.calls.duplicates import unlinked
from tierwatch_collector.calls.groups import group_numbers
from tierwatch_collector.calls.stored_calls import RevisedRuns
from tierwatch_collector.common.clock import EPOCH
from tierwatch_collector.common.columns import columns_of
from tierwatch_collector.verdicts import revision
from tierwatch_collector.verdicts.replay import replay
from tierwatch_collector.verdicts.revision import ReplayPlan

RUNS = {"one", "two"}
CARRY = {"id": "result.id"}
POLICY = Policy.model_validate(
    {
        "sequences": [
            {"name": "s", "tool": "refund", "after": "get", "carry": CARRY, "within": "15s"},
            {"name": "t", "tool": ["refund", "deploy"], "after": "deploy", "within": "9s"},
        ]
    }
)
PLAIN_CALL = {
    "agent": "a",
    "agent_run_id": "one",
    "user": "",
    "environment": "",
    "repository": "",
    "target_digest": "",
    "effect_digests": "",
    "vouched": False,
    "outermost": True,
    "layer": "library",
    "tool_name": "get",
    "risk_tier": "T4",
    "basis": "policy",
    "approval_mode": "auto",
    "target": "",
    "computed_target": "",
    "arguments_digest": "x",
    "definition_digest": "",
    "tool_call_id": "",
    "request_id": "",
    "carried": "",
    "admitted": False,
    "attested": False,
    "outcome": "ok",
    "refusal_decision": "",
    "cited_approval_id": "",
    "superseded": False,
    "history_breach": "",
    "approval_id": "",
    "approval_verdict": "",
    "approval_reason": "",
    "approved": False,
}


def call(number, second, **fields):
    time = EPOCH + timedelta(seconds=second)
    times = {"time": time, "began_at": time, "ended_at": time}
    return PLAIN_CALL | times | {"trace_id": bytes(16), "span_id": b"%08d" % number} | fields


def random_call(rng, number):
    """Its key depends on `number` alone, so that a second one revises the first."""

    def pick(*options):
        return rng.choice(options)

    tool, outcome = pick("get", "refund", "deploy"), pick("ok", "ok", "ok", "blocked", "unknown")
    path = "result.id" if tool == "get" else "arguments.id"
    made = call(
        number,
        number * 7 % 30,
        trace_id=bytes([number % 2] * 16),
        agent=pick("a", "a", "a", "b"),
        agent_run_id=pick("one", "one", "one", "two"),
        vouched=rng.random() < 0.05,
        outermost=rng.random() < 0.9,
        layer=pick("", "", "library", "library", "gate", "proxy"),
        tool_name=tool,
        risk_tier=pick("T3", "T4"),
        approval_mode="per_call" if tool == "deploy" else "auto",
        arguments_digest=pick("x", "y", ""),
        tool_call_id=pick("", "", "c1", "c2"),
        request_id=pick("", "", "", "r1", "r2"),
        carried=canonical_json(pick({}, *[{path: value} for value in ("A", "B", "C", "")])),
        admitted=rng.random() < 0.2,
        outcome=outcome,
        refusal_decision=pick("deny", "needs_approval") if outcome == "blocked" else "",
        cited_approval_id=pick("", "", "apr_x", "apr_y"),
    )
    made["began_at"] += timedelta(seconds=pick(0, 0, 3))
    made["ended_at"] += timedelta(seconds=pick(0, 1, 8))
    return made


@pytest.fixture(scope="module")
def approvals():
    book = ApprovalStore(SimpleNamespace(entries=lambda *_: (), append=lambda *_: None))
    blank = ["user", "environment", "definition_digest", "target", "computed_target", "tier_reason"]
    for name in "xy":
        book.file(
            Approval(
                **dict.fromkeys(blank, ""),
                approval_id=f"apr_{name}",
                state="approved",
                agent="a",
                agent_run_id="one",
                requested_tool="deploy",
                arguments={},
                arguments_digests=[name],
                risk_tier="T4",
                single_use=True,
                missing=[],
                requested_by="a",
                requested_at=EPOCH,
                decided_by="kim",
                decided_at=EPOCH,
                expires_at=EPOCH + timedelta(days=1),
            )
        )
    return book


def table(calls):
    shape = pa.Table.from_pylist([call(0, 0)]).schema
    ids = {"trace_id": pa.binary(16), "span_id": pa.binary(8)}
    schema = pa.schema((field.name, ids.get(field.name, field.type)) for field in shape)
    return pa.Table.from_pylist(list(calls), schema)


def revise(stored, changed, approvals):
    before = table(stored.values()).select(revision.COLUMNS)
    judged, moved = ReplayPlan(table(changed), RUNS, before, POLICY).judge(approvals)
    replaced = {each["span_id"] for each in changed}
    kept = {key: each for key, each in stored.items() if key not in replaced}
    return kept | {each["span_id"]: each for each in judged.to_pylist() + moved.to_pylist()}


def judged_whole(calls, approvals):
    columns, everything = columns_of(table(calls)), np.ones(len(calls), bool)
    runs, repeats = RevisedRuns(columns, everything, ~everything), ~everything
    for pattern in unlinked._patterns(columns):
        group = group_numbers(*pattern.key, within=runs.run)
        sides = pattern.may_be_duplicate, pattern.may_be_original
        repeats[unlinked._matches(runs, pattern, group, *sides)] = True
    repeats = repeats.tolist()
    rows = table(each | {"superseded": flag} for each, flag in zip(calls, repeats, strict=True))
    verdicts = replay(rows, everything, POLICY, approvals).to_pylist()
    return [each | judged for each, judged in zip(rows.to_pylist(), verdicts, strict=True)]


def visible(calls):
    return {
        each["span_id"]: [each[name] for name in revision.JUDGED]
        for each in calls
        if not each["superseded"]
    }


@pytest.mark.parametrize("seed", range(10))
def test_every_revision_leaves_the_verdicts_of_a_whole_replay(approvals, seed):
    rng, stored, latest = random.Random(seed), {}, {}
    for _ in range(40):
        numbers = rng.sample(range(5 + 4 * seed), rng.randrange(1, 4))
        changed = {number: random_call(rng, number) for number in numbers}
        latest |= changed
        stored = revise(stored, list(changed.values()), approvals)
        standing = [each for each in latest.values() if each["outermost"]]
        assert visible(stored.values()) == visible(judged_whole(standing, approvals))


def test_one_more_call_replays_a_handful_however_long_the_run(approvals, monkeypatch):
    def turn(number):
        looked_up, refunded = ({path: str(number)} for path in ("result.id", "arguments.id"))
        refund = {"tool_name": "refund", "request_id": f"r{number}"}
        return [
            call(3 * number, number, carried=canonical_json(looked_up)),
            call(3 * number + 1, number, tool_name="deploy"),
            call(3 * number + 2, number + 0.5, carried=canonical_json(refunded), **refund),
        ]

    held = call(10**6, -1, outcome="blocked", refusal_decision="needs_approval")
    stored = revise({}, [held, *(each for n in range(300) for each in turn(n))], approvals)
    sizes = []
    for module, name in ((unlinked, "stored_calls"), (revision, "replay")):

        def counted(rows, *more, original=getattr(module, name)):  # noqa: B008
            sizes.append(rows.num_rows)
            return original(rows, *more)

        monkeypatch.setattr(module, name, counted)
    stored = revise(stored, turn(300), approvals)
    assert stored[b"%08d" % 902]["history_breach"] == ""
    assert sum(sizes) < 20
