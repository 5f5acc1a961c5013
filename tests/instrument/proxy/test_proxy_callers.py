"""Whose calls the proxy records, and that a JSON-RPC id does not make two of them one."""

import os
import pwd
import re

from tests.instrument.proxy.wire import SCRIPTED, call
from tests.support.spans import span


def test_one_approval_runs_one_of_the_logins_calls_with_one_id(start_proxy, collector, agent):
    proxy = start_proxy("--mode", "enforce", "--", *SCRIPTED)
    collector.approve(re.search(r"apr_\w+", str(proxy.ask(call(0, "ship"))))[0])
    refused = [proxy.ask(call(0, "ship"))["result"].get("isError", False) for _ in range(3)]
    assert refused == [False, True, True]
    proxy.end()
    calls = collector.calls(agent=agent)
    assert [each["outcome"] for each in calls] == ["ok", "blocked", "blocked"]
    assert {each["user"] for each in calls} == {pwd.getpwuid(os.getuid()).pw_name}


def test_the_user_in_the_callers_trace_outranks_the_login(start_proxy, collector, agent):
    collector.send(root := span({"user.id": "dana"}))
    proxy = start_proxy("--", *SCRIPTED)
    meta = {"traceparent": f"00-{root.trace_id.hex()}-{root.span_id.hex()}-01"}
    proxy.ask(call(0, "look", _meta=meta))
    proxy.end()
    assert [each["user"] for each in collector.calls(agent=agent)] == ["dana"]


def test_an_unknown_tool_can_be_approved_for_the_run(start_proxy, server, agent):
    proxy = start_proxy("--url", server.url, "--mode", "enforce", "--", *SCRIPTED)
    server.approve(re.search(r"apr_\w+", str(proxy.ask(call(0, "frobnicate", {"id": "1"}))))[0])
    assert "apr_" not in str(proxy.ask(call(1, "frobnicate", {"id": "2"})))
    assert "apr_" in str(proxy.ask(call(2, "zork")))
    proxy.end()
