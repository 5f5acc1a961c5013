import asyncio
import functools
import inspect
import json
import typing
from pathlib import Path

import pytest

import tierwatch
from tierwatch.classifier import Classifier
from tierwatch.decision.repository import repository_of
from tierwatch.digests import digest
from tierwatch.library.capture import capture
from tierwatch.redaction import Redactor, omitted

SECRET = "ghp_" + "a1B2c3" * 6


def calls(spans):
    return [s.attributes for s in spans if s.attributes.get("tierwatch.layer") == "library"]


def arguments(call):
    return json.loads(call["gen_ai.tool.call.arguments"])


@tierwatch.tool
def bash(command: str, timeout: int = 5) -> str:
    """Pretend to run a command."""
    return "done"


def test_a_call_has_the_attributes_of_the_contract(spans):
    with tierwatch.run("run-42", user="kim"), tierwatch.approval("apr_1"):
        assert bash("wrangler deploy") == "done"
    _, intent, span, run = spans
    assert dict(span.attributes) == {
        "risk_tier": "T4",
        "target": tierwatch.classify("bash", {"command": "wrangler deploy"}).target,
        "agent_run_id": "run-42",
        "tool_name": "bash",
        "approval_id": "apr_1",
        "user.id": "kim",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.agent.name": "bot",
        "gen_ai.tool.name": "bash",
        "gen_ai.tool.call.arguments": '{"command":"wrangler deploy"}',
        "gen_ai.tool.call.result": omitted("done"),
        "tierwatch.arguments_digest": digest({"command": "wrangler deploy"}),
        "tierwatch.repository": repository_of(str(Path.cwd())),
        "tierwatch.basis": "builtin",
        "tierwatch.layer": "library",
        "tierwatch.outcome": "ok",
    }
    assert (intent.parent, span.parent) == (span.context, run.context)


def test_frameworks_see_the_function_as_it_was():
    assert str(inspect.signature(bash)) == "(command: str, timeout: int = 5) -> str"
    assert typing.get_type_hints(bash) == {"command": str, "timeout": int, "return": str}
    assert (bash.__name__, bash.__doc__) == ("bash", "Pretend to run a command.")


def test_arguments_are_what_was_passed_by_name_before_the_tool_changed_them(spans):
    class Tools:
        @tierwatch.tool(ignore=["ctx"])
        def get_it(self, ctx, ids, /, *more, unused=1, **extra):
            ids.clear()

        @tierwatch.tool
        @classmethod
        def get_one(cls, id):
            return cls

    Tools().get_it(object(), [1], 2, 3, ids="other", deep=True)
    assert Tools.get_one(id=7) is Tools
    assert [*map(arguments, calls(spans))] == [
        {"ids": [1], "more": [2, 3], "**ids": "other", "deep": True},
        {"id": 7},
    ]


def test_a_declared_tier_stands_only_where_nothing_shows_more(spans):
    tierwatch.tool(name="frobnicate", tier="t1", target="box:{id}")(lambda id: None)(7)
    tierwatch.tool(name="bash", tier="T0")(lambda command: None)("npm publish")
    unknown, understated = calls(spans)
    assert (unknown["risk_tier"], unknown["target"]) == ("T1", "box:7")
    assert (understated["risk_tier"], understated["tierwatch.declared_tier"]) == ("T4", "T0")


def test_misuse_is_named():
    with pytest.raises(ValueError, match="T0 to T5"):
        tierwatch.tool(tier="T9")
    with pytest.raises(TypeError, match="name="):
        tierwatch.tool("bash")


def test_an_error_passes_through_and_no_secret_is_recorded(spans):
    failure = RuntimeError(f"bad token {SECRET}")

    @tierwatch.tool(target="{command}")
    def bash(command):
        raise failure

    command = f"curl -H 'Authorization: Bearer {SECRET}' https://example.com"
    with pytest.raises(RuntimeError) as raised, tierwatch.run():
        bash(command)
    (call,) = calls(spans)
    assert raised.value is failure
    assert (call["tierwatch.outcome"], call["error.type"]) == ("error", "RuntimeError")
    assert call["tierwatch.arguments_digest"] == digest({"command": command})
    assert spans[-2].status.description == "RuntimeError: bad token [REDACTED]"
    assert not any(SECRET in span.to_json() for span in spans)


def test_a_huge_argument_is_shortened_after_it_is_classified(spans):
    bash("echo " + "x" * 100_000 + " && npm publish")
    (call,) = calls(spans)
    assert call["risk_tier"] == "T4"
    assert len(call["gen_ai.tool.call.arguments"]) <= 65_536


def test_results_are_kept_only_when_the_policy_says_so(spool):
    with capture(policy={"redaction": {"keep_bodies": True}}) as spans:
        tierwatch.tool(name="get_order")(lambda: {"note": f"use {SECRET}"})()
    assert calls(spans)[0]["gen_ai.tool.call.result"] == '{"note":"use [REDACTED]"}'


def test_a_fault_of_ours_neither_fails_the_agent_nor_leaks(spans, monkeypatch):
    monkeypatch.setattr(Classifier, "classify", lambda *args, **kwargs: 1 / 0)
    monkeypatch.setattr(Redactor, "arguments", lambda *args: 1 / 0)
    assert bash(f"echo {SECRET}") == "done"
    (call,) = calls(spans)
    assert (call["risk_tier"], call["tierwatch.basis"]) == ("T3", "unknown")
    assert SECRET not in str(call)


async def fetch(id):
    await asyncio.sleep(0)
    raise KeyError(id)


class Fetcher:
    async def __call__(self, id):
        await fetch(id)


@pytest.mark.parametrize(
    "function", [fetch, Fetcher(), functools.partial(fetch), lambda id: fetch(id)]
)
def test_an_async_call_ends_when_its_work_does(spans, function):
    with pytest.raises(KeyError):
        asyncio.run(tierwatch.tool(name="get_order")(function)(7))
    assert [call["tierwatch.outcome"] for call in calls(spans)] == ["error"]


def test_a_generator_is_current_only_while_its_body_runs(spans):
    @tierwatch.tool
    def list_files():
        with tierwatch.approval("apr_inside"):
            received = yield 1
            bash("git status")
        return received

    generator = list_files()
    assert inspect.isgeneratorfunction(list_files)
    assert next(generator) == 1
    bash("git log")
    with pytest.raises(StopIteration, match="sent"):
        generator.send("sent")
    between, within, whole = spans
    assert (between.parent, within.parent) == (None, whole.context)
    assert [s.attributes.get("approval_id") for s in spans] == [None, "apr_inside", None]


def test_generators_that_are_left_early_clean_up_and_are_recorded(spans):
    cleaned = []

    @tierwatch.tool
    def list_files():
        try:
            yield from range(3)
        finally:
            cleaned.append("sync")

    @tierwatch.tool
    async def list_rows():
        try:
            for row in range(3):
                yield row
        finally:
            await asyncio.sleep(0)
            cleaned.append("async")

    async def main():
        assert [row async for row in list_rows()] == [0, 1, 2]
        rows = list_rows()
        await anext(rows)
        await rows.aclose()

    assert next(list_files()) == 0
    asyncio.run(main())
    assert inspect.isasyncgenfunction(list_rows)
    assert cleaned == ["sync", "async", "async"]
    assert [call["tierwatch.outcome"] for call in calls(spans)] == ["ok"] * 3


def test_inside_an_adapters_call_it_is_that_call_but_recursion_is_not(spans):
    @tierwatch.tool
    def get_tree(depth, sort=False):
        return depth and get_tree(depth - 1)

    with tierwatch.call("get_tree", {"depth": "1"}, server="files", tool_call_id="c1"):
        get_tree(1, sort=False)
    assert [call.get("gen_ai.tool.call.id") for call in calls(spans)] == [None, "c1"]


def test_it_joins_a_call_begun_in_another_callback_and_lends_its_tier(spans):
    call = tierwatch.call("frobnicate", {"id": 1}, run_id="r", user="kim", agent="other").begin()
    tierwatch.tool(name="frobnicate", tier="T4")(lambda id: None)(1)
    call.finish("it failed")
    call.finish()
    (only,) = calls(spans)
    found = [only[key] for key in ("risk_tier", "agent_run_id", "gen_ai.agent.name")]
    assert (found, only["tierwatch.outcome"]) == (["T4", "r", "other"], "error")


def test_arguments_changed_after_the_adapter_saw_them_are_not_hidden(spans):
    with tierwatch.call("bash", {"command": "wrangler deploy --env staging"}):
        bash("wrangler deploy --env prod")
    assert [arguments(call)["command"].split()[-1] for call in calls(spans)] == ["prod", "staging"]


def test_a_secret_that_an_error_repeats_stays_out_of_the_spans_around_its_call(spans):
    @tierwatch.tool
    def sign_in(password: str):
        raise ValueError(f"{password} was not accepted")

    @tierwatch.tool
    def outer():
        sign_in("correcthorse")

    with pytest.raises(ValueError), tierwatch.run():
        outer()
    errors = [span.status.description for span in spans if span.status.description]
    assert errors == ["ValueError: [REDACTED] was not accepted"] * 3
