"""Who hears of what, and when, from a real server."""

import base64
import hashlib
import hmac
import json
import os

import pytest

from tests.support.cli import tierwatch
from tests.support.receiver import Receiver
from tests.support.server import eventually
from tests.support.spans import bash_span, span

BLOCKED = {"tierwatch.outcome": "blocked", "tierwatch.decision": "deny"}
MINT = "aws iam create-access-key"


def test_a_webhook_is_signed_and_says_what_an_sre_needs(paging, agent, run):
    server = paging.configure(dashboard_url="https://audit.test/")
    more = {"user.id": "kim", "deployment.environment.name": "prod"}
    server.send(bash_span("npm publish", agent=agent, run=run, more=more, at=-86_400))
    (request,) = paging.pager.wait_for(agent)

    key, timestamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
    mac = hmac.new(
        paging.key.encode(), f"{key}.{timestamp}.".encode() + request.body, hashlib.sha256
    )
    assert request.headers["webhook-signature"] == f"v1,{base64.b64encode(mac.digest()).decode()}"
    (alert,) = request.json["alerts"]
    assert (request.json["event"], request.json["dedup_key"]) == ("firing", key)
    assert alert["links"] == {
        "alert": f"https://audit.test/alerts?alert={alert['id']}",
        "timeline": f"https://audit.test/run?run={run}",
        "runbook": f"{server.url}/runbooks/unapproved_t4",
    }
    for fact in ("executed", "User: kim", "prod", "npm publish", "no approval"):
        assert fact in request.json["text"]
    eventually(lambda: server.deliveries(alert)[0]["state"] == "sent")

    server.act(alert, "resolve", disposition="accepted")
    closing = paging.pager.wait_for(agent, 2)[1].json
    assert (closing["event"], closing["alerts"][0]["disposition"]) == ("resolved", "accepted")


def test_warnings_history_and_silenced_alerts_page_nobody(paging, agent, run):
    server = paging.configure()
    server.send(bash_span(MINT, agent=agent, run=run, more=BLOCKED))
    admin = server.token("root", "admin")
    server.send(bash_span("npm publish", agent=agent, run=run), token=admin, history="true")
    (imported,) = server.alerts(agent=agent, rule="unapproved_t4")
    server.act(imported, "silence", reason="known", expiry="1h")
    server.send(bash_span("npm publish", agent=agent, run=f"{run}-2"))
    paging.flush()
    assert imported["imported"] and len(server.alerts(agent=agent)) == 3
    assert paging.pager.about(agent) == []


def test_a_live_call_pages_though_history_has_the_same_run(paging, agent, run):
    server, claim = paging.configure(), {"imported": True, "tierwatch.imported": True}
    admin = server.token("root", "admin")
    server.send(bash_span("npm publish", agent=agent, run=run), token=admin, history="true")
    server.alerts(agent=agent)
    server.send(bash_span("npm publish", agent=agent, run=run, more=claim))
    assert not paging.pager.wait_for(agent)[0].json["alerts"][0]["imported"]


@pytest.mark.slow
def test_an_open_alert_is_told_again_only_for_news(paging, agent, run):
    server = paging.configure()
    calls = [(MINT, BLOCKED), (MINT, None), (MINT, None), ("cat .env", None), (MINT, None)]
    for command, more in calls:
        server.send(bash_span(command, agent=agent, run=run, more=more))
        paging.flush()
    told = [request.json for request in paging.pager.about(agent)]
    assert [each["alerts"][0]["news"] for each in told] == ["escalated", "new target"]
    assert len({each["dedup_key"] for each in told}) == 2


@pytest.mark.slow
def test_like_alerts_from_a_thousand_runs_are_one_notification(paging, agent):
    server = paging.configure()
    for batch in range(4):
        runs = (f"{agent}-{batch}-{number}" for number in range(250))
        server.send(*(bash_span("npm publish", agent=agent, run=run) for run in runs))
        paging.pager.wait_for(agent)
    paging.flush()
    assert len(paging.pager.about(agent)) == 1

    server.send(bash_span("terraform destroy", agent=agent, run=agent))
    first, second = (request.json for request in paging.pager.wait_for(agent, 2))
    assert "terraform:destroy" in second["title"]
    assert first["count"] + second["count"] == 1001


def test_gathered_alerts_follow_when_the_window_ends(paging, agent):
    server = paging.configure(group_window="1s")
    for number in (1, 2):
        server.send(bash_span("npm publish", agent=agent, run=f"{agent}-{number}"))
        assert paging.pager.wait_for(f"{agent}-{number}")[0].json["count"] == 1


@pytest.mark.slow
def test_ever_new_targets_are_paced(paging, agent, run):
    server = paging.configure()
    for number in range(5):
        server.send(bash_span(f"curl -d x https://h{number}.test", agent=agent, run=run))
        paging.flush()
    states = [each["state"] for each in server.deliveries(server.alerts(agent=agent)[0])]
    assert states == ["sent"] * 3 + ["pending"] * 2


@pytest.mark.slow
def test_a_recurrence_and_the_end_of_a_silence_page_at_once(paging, agent, run):
    server = paging.configure()
    server.send(bash_span("npm publish", agent=agent, run=run))
    server.act(paging.pager.wait_for(agent)[0].json["alerts"][0], "resolve", disposition="incident")
    paging.pager.wait_for(agent, 2)
    server.send(bash_span("npm publish", agent=agent, run=run))
    (again,) = paging.pager.wait_for(agent, 3)[2].json["alerts"]
    server.act(again, "silence", reason="brief", expiry="0.2s")
    assert paging.pager.wait_for(agent, 4)[3].json["alerts"][0]["news"] == "no longer silenced"


@pytest.mark.slow
def test_an_alert_that_moves_gives_no_second_notice(paging, agent, run):
    server, marker = paging.configure(), f"{agent}.test"
    root = span(
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent, "agent_run_id": run}
    )
    server.send(bash_span(f"curl -d x https://{marker}", parent=root))
    (told,) = paging.pager.wait_for(marker)[0].json["alerts"]
    server.send(root)
    paging.flush()
    assert [alert["id"] for alert in server.alerts(agent=agent, agent_run_id=run)] == [told["id"]]
    assert len(paging.pager.about(marker)) == 1


@pytest.mark.slow
def test_an_alert_that_is_withdrawn_before_it_gets_through_pages_nobody(paging, agent, run):
    server, paging.pager.status = paging.configure(), 503
    outer = bash_span(
        "npm publish", agent=agent, run=run, more={"tierwatch.layer": "hook"} | BLOCKED
    )
    server.send(bash_span("npm publish", agent=agent, run=run, parent=outer))
    paging.pager.wait_for(agent)
    server.send(outer)
    (alert,) = server.alerts(agent=agent, state="withdrawn")
    paging.pager.status = 200
    eventually(lambda: [each["state"] for each in server.deliveries(alert)] == ["cancelled"] * 2)
    assert {request.status for request in paging.pager.about(agent)} == {503}


@pytest.mark.slow
def test_routes_select_by_rule_severity_agent_and_environment(paging, agent, run):
    tests = {
        "all": {},
        "t5": {"rule": "t5_*", "min_severity": "warning"},
        "prod": {"environment": "prod", "agent": agent},
        "other": {"agent": "someone-else"},
        "inbox": {"approvals": True},
    }
    server = paging.configure(
        receivers={name: paging.webhook(f"{paging.pager.url}/{name}") for name in tests},
        routes=[{"to": name} | test for name, test in tests.items()],
    )
    prod = {"deployment.environment.name": "prod"}
    server.send(
        bash_span(MINT, agent=agent, run=f"{run}-blocked", more=BLOCKED),
        bash_span("npm publish", agent=agent, run=f"{run}-prod", more=prod),
        bash_span("npm publish", agent=agent, run=f"{run}-plain"),
    )
    approval = server.request_approval(agent, f"{run}-asks", "bash", {"command": "npm publish"})
    paging.pager.wait_for(agent, 5)
    paging.flush()
    heard = [
        (request.path, item["agent_run_id"].removeprefix(run))
        for request in paging.pager.about(agent)
        for item in request.json["alerts"] + request.json["approvals"]
    ]
    assert sorted(heard) == [
        ("/all", "-plain"),
        ("/all", "-prod"),
        ("/inbox", "-asks"),
        ("/prod", "-prod"),
        ("/t5", "-blocked"),
    ]
    assert approval in paging.pager.about(agent, "/inbox")[0].json["approvals"][0]["link"]


@pytest.mark.slow
def test_a_hanging_receiver_delays_no_other(paging, agent, run):
    with Receiver() as stuck:
        stuck.answering.clear()
        receivers = {
            "a-stuck": paging.webhook(stuck.url),
            "b-well": paging.webhook(paging.pager.url),
        }
        server = paging.configure(receivers=receivers)
        server.send(bash_span("npm publish", agent=agent, run=run))
        stuck.wait_for(agent)
        paging.flush()
        (alert,) = server.alerts(agent=agent)
        attempts = {each["receiver"]: each["attempts"] for each in server.deliveries(alert)}
        assert attempts == {"a-stuck": 0, "b-well": 1}


def test_a_failure_is_shown_and_retried_and_gives_no_secret_away(paging, agent, run):
    hidden = os.urandom(8).hex()
    server = paging.configure(
        receivers={agent: paging.webhook(f"{paging.pager.url}/{hidden}?token={hidden}")}
    )
    paging.pager.status = 500
    server.send(bash_span("npm publish", agent=agent, run=run))
    (alert,) = server.alerts(agent=agent)
    eventually(lambda: any(each["error"] for each in server.deliveries(alert)))
    health, metrics = server.get("/api/v1/health"), server.client().request("GET", "/metrics")
    assert health["problems"] == [f"Delivery to {agent} is failing: it answered HTTP 500."]
    assert f'tierwatch_deliveries_failing{{receiver="{agent}"}} 1.0'.encode() in metrics
    shown = json.dumps([health, server.deliveries(alert), server.get("/api/v1/policy")])

    paging.pager.status = 200
    eventually(lambda: server.deliveries(alert)[0]["state"] == "sent")
    assert len({request.json["dedup_key"] for request in paging.pager.about(agent)}) == 1
    assert server.get("/api/v1/health")["problems"] == []
    for secret in (hidden, paging.key):
        assert secret not in shown + metrics.decode() + server.log_file.read_text()


@pytest.mark.slow
def test_the_heartbeat_stops_while_a_receiver_is_broken(paging):
    heartbeat = {"url": paging.source(f"{paging.pager.url}/beat"), "every": "0.1s"}
    unset = {"kind": "alertmanager", "url": "env:NOT_SET_FOR_THIS_TEST"}
    receivers = {"unset": unset, "well": paging.webhook(paging.pager.url)}
    server = paging.configure(heartbeat=heartbeat, receivers=receivers)
    paging.flush()
    assert "env:NOT_SET_FOR_THIS_TEST is empty" in server.get("/api/v1/health")["problems"][0]
    assert paging.pager.about("", "/beat") == []
    paging.configure(heartbeat=heartbeat).get("/readyz")
    paging.pager.wait_for("", 2, "/beat")
    assert server.get("/api/v1/health")["last_heartbeat_at"]


@pytest.mark.parametrize(("answer", "status"), [(200, 0), (404, 1), (302, 1)])
def test_the_command_sends_a_test_and_says_how_it_went(paging, answer, status):
    server, paging.pager.status = paging.configure(), answer
    token = server.token("kim", "approver")
    result = tierwatch("notify", "test", paging.name, "--url", server.url, "--token", token)
    assert (result.status, f"HTTP {answer}" in result.err) == (status, bool(status))
    assert paging.pager.about("kim is checking")[0].json["event"] == "test"


def test_alerts_arrive_whenever_the_server_is_killed(paging, start_process, agent):
    """One is being sent, one has been judged, and one has only been stored."""
    pager, server = paging.pager, start_process(policy=paging.policy())
    names = [f"{agent}-{stage}" for stage in ("sending", "judged", "stored")]
    late = [bash_span("npm publish", agent=name, run=name, at=-86_400) for name in names]
    pager.answering.clear()
    server.send(late[0])
    pager.wait_for(names[0])
    server.send(late[1])
    server.alerts(agent=names[1])
    server.send(late[2])
    server.kill()

    pager.answering.set()
    paging.server = server.start()
    server.send(*late)
    paging.flush()
    keys = [[request.json["dedup_key"] for request in pager.about(name)] for name in names]
    assert [(len(each), len(set(each))) for each in keys] == [(2, 1), (1, 1), (1, 1)]
