"""Alerts, silences and notifications keep environments, repositories and users apart."""

import json
from datetime import timedelta

import pytest

from tests.support.cli import tierwatch
from tests.support.server import eventually
from tests.support.spans import bash_span, tool_span
from tests.support.store import new_database
from tierwatch.api.alerts import Severity
from tierwatch.conventions import attributes
from tierwatch_alerts.engine.rule import Finding, RuleResult
from tierwatch_alerts.engine.store import AlertStore
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.common.clock import now

HERE = {"environment": "staging", "repository": "acme/site", "user": "kim"}
ELSEWHERE = [{"environment": "prod"}, {"repository": "acme/shop"}, {"user": "lee"}, {"user": ""}]
KEYS = {
    "environment": attributes.ENVIRONMENT,
    "repository": attributes.REPOSITORY,
    "user": "user.id",
}


def at(**changes):
    return {KEYS[name]: value for name, value in (HERE | changes).items()}


def silence(server, alert):
    return server.act(alert, "silence", reason="known", expiry="1h")


@pytest.mark.parametrize("same_run", [True, False])
@pytest.mark.parametrize("change", ELSEWHERE, ids=str)
@pytest.mark.slow
def test_a_silence_mutes_only_its_own_place(server, agent, run, change, same_run):
    server.send(bash_span("npm publish", agent=agent, run=run, more=at()))
    silence(server, server.alerts(agent=agent)[0])
    other_run = run if same_run else f"{run}-1"
    server.send(
        bash_span("npm publish", agent=agent, run=other_run, more=at(**change)),
        bash_span("npm publish", agent=agent, run=f"{run}-2", more=at()),
    )
    alerts = sorted(server.alerts(agent=agent), key=lambda alert: alert["state"])
    assert [(alert["state"], {name: alert[name] for name in HERE}) for alert in alerts] == [
        ("open", HERE | change),
        ("silenced", HERE),
        ("silenced", HERE),
    ]


def test_a_silence_says_what_it_covers(server, agent, run):
    server.send(bash_span("npm publish", agent=agent, run=run, more=at(user="")))
    (alert,) = server.alerts(agent=agent)
    options = ["--url", server.url, "--token", server.token("kim", "approver")]
    out = tierwatch("alerts", "silence", alert["id"], "--reason=x", "--expiry=1h", *options).out
    (made,) = (s for s in server.listed("/api/v1/silences") if s["alert_id"] == alert["id"])
    assert made["scope"] in out
    assert made["scope"] == (
        f"unapproved_t4 alerts up to critical, in any run, only with agent {agent}; tool bash; "
        "target npm:publish; environment staging; repository acme/site. "
        "Not those that name their user"
    )
    for command in ("alerts", "calls"):
        assert "staging, acme/site" in tierwatch(command, "--agent", agent, *options).out
    assert agent not in tierwatch("calls", "--agent", agent, "--repository=other", *options).out
    assert server.get("/api/v1/timeline", agent_run_id=run)["repositories"] == ["acme/site"]


@pytest.mark.slow
def test_an_own_rules_alert_opens_again_for_each_new_place(policed, agent, run):
    rule = {"name": "listing", "filter": {"agent": agent}}
    server = policed(json.dumps({"alerting": {"rules": [rule]}}))

    def alert_after(count, change):
        server.send(bash_span("ls", agent=agent, run=run, more=at(**change)))
        server.wait_for_rules()
        (alert,) = server.alerts(agent=agent)
        assert alert["call_count"] == count
        return alert

    changes = [{}, {"environment": "dev"}, *ELSEWHERE[:3]]
    for count, change in enumerate(changes, 1):
        alert = alert_after(count, change)
        assert alert["state"] == "open"
        silence(server, alert)
    assert alert_after(len(changes) + 1, {})["state"] == "silenced"


@pytest.mark.slow
def test_a_silence_on_a_budget_follows_its_total_and_mutes_no_other_place(policed, agent, run):
    budget = {"name": "looks", "per": "run", "measure": "calls", "tool": "look", "warn": 1}
    server = policed(json.dumps({"budgets": [budget]}))

    def overrun(run, **change):
        server.send(*(tool_span("look", agent=agent, run=run, more=at(**change)) for _ in "12"))
        server.wait_for_rules()
        return eventually(lambda: server.alerts(agent_run_id=run, rule="budget_overrun"))[0]

    silence(server, overrun(run))
    assert overrun(run, user="lee")["state"] == "silenced"
    assert overrun(f"{run}-1")["state"] == "silenced"
    assert overrun(f"{run}-2", environment="prod")["state"] == "open"
    assert overrun(f"{run}-3", user="lee")["state"] == "open"


def test_what_the_first_release_stored_keeps_its_id_pages_no_more_and_mutes_less(tmp_path):
    began = now()

    def finding(run, environment, user="kim", *, seconds=0, old=False):
        time = began + timedelta(seconds=seconds)
        return Finding(
            **({"key": run} if old else {"key": f"{run} {environment} {user}", "former_key": run}),
            rule="r",
            severity=Severity.CRITICAL,
            summary="s",
            agent_run_id=run,
            environment=environment,
            user=user,
            first_seen=time,
            last_seen=time,
        )

    def states():
        alerts = alert_store.select("true")
        return {(a.agent_run_id, a.environment, a.user): (a.state, a.notice) for a in alerts}

    with new_database() as database:
        ledger = Ledger(database)
        alert_store = AlertStore(database, ledger)
        # That release kept a run's calls in one alert, whatever their environments were.
        mixed = [finding("a", "dev", seconds=-1, old=True), finding("a", "staging", old=True)]
        alert_store.apply([RuleResult("r", mixed)])
        (old,) = alert_store.select("true")
        stored = {"rule", "family", "agent", "tool_name", "targets", "severity", "fingerprints"}
        body = old.model_dump(mode="json", include=stored) | {
            "id": "sil_1",
            "alert_id": old.id,
            "reason": "known",
            "created_by": "kim",
            "created_at": str(began),
            "expires_at": str(began + timedelta(hours=1)),
        }
        orphan = body | {"id": "sil_2", "alert_id": "deleted"}
        ledger.append(*(Entry("silence.created", b["id"], "kim", b) for b in (body, orphan)))

        alert_store = AlertStore(database, ledger)
        alert_store.follow_silences()
        findings = [finding("a", "dev", seconds=-1), finding("a", "staging", seconds=1)]
        alert_store.apply([RuleResult("r", findings)])
        assert states() == {("a", "staging", "kim"): ("silenced", 1)}
        assert "environment staging; user kim" in alert_store.silences.get("sil_1").scope

        findings += [finding("a", "prod", seconds=2), finding("b", "staging")]
        findings += [finding("c", "staging", "lee"), finding("d", "", "")]
        for last in (3, 4):
            alert_store.apply([RuleResult("r", [*findings, finding("a", "staging", seconds=last)])])
            assert states() == {
                ("a", "staging", "kim"): ("silenced", 1),
                ("a", "prod", "kim"): ("open", 1),
                ("b", "staging", "kim"): ("silenced", 1),
                ("c", "staging", "lee"): ("open", 1),
                ("d", "", ""): ("open", 1),
            }
        assert alert_store.get(old.id).last_seen == began + timedelta(seconds=4)
