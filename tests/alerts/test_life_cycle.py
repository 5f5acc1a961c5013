"""Acknowledging, silencing and resolving, through the API."""

import pytest

from tests.support.server import eventually
from tests.support.spans import bash_span
from tierwatch.api.transport import ApiError

BLOCKED = {"tierwatch.outcome": "blocked", "tierwatch.decision": "deny"}
MINT = "aws iam create-access-key"


@pytest.fixture
def raise_alert(server, agent, run):
    """Reports a call, and gives the latest alert of its run."""

    def report(command="npm publish", run=run, **options):
        server.send(bash_span(command, agent=agent, run=run, **options))
        return server.alerts(agent=agent, agent_run_id=run)[0]

    return report


def steps(server, alert):
    actions = server.get(f"/api/v1/alerts/{alert['id']}/history")["actions"]
    return [(action["action"], action["actor"]) for action in actions]


def state(server, alert):
    return server.get(f"/api/v1/alerts/{alert['id']}")["state"]


def test_each_step_is_on_record_under_a_name(server, agent, raise_alert):
    alert = raise_alert()
    server.act(alert, "acknowledge", by="ana")
    server.act(alert, "silence", by="bo", reason="release day", expiry="1h")
    resolved = server.act(alert, "resolve", by="cy", disposition="near_miss")
    assert (resolved["disposition"], resolved["handled_by"]) == ("near_miss", "cy")
    assert steps(server, alert) == [
        ("opened", "server"),
        ("acknowledged", "ana"),
        ("silenced", "bo"),
        ("resolved", "cy"),
    ]
    counts = server.get("/api/v1/alerts/counts", agent=agent)
    assert counts["items"] == [{"state": "resolved", "severity": "critical", "count": 1}]


@pytest.mark.parametrize(("role", "status"), [(None, 401), ("agent", 403), ("viewer", 403)])
def test_acting_needs_an_approver_even_on_loopback(server, raise_alert, role, status):
    alert, token = raise_alert(), role and server.token(f"some-{role}", role)
    body = {"disposition": "accepted", "reason": "x", "expiry": "1h"}
    paths = [f"alerts/{alert['id']}/{action}" for action in ("acknowledge", "silence", "resolve")]
    for path in [*paths, "silences/any/end", "receivers/any/test"]:
        with pytest.raises(ApiError) as refusal:
            server.post(f"/api/v1/{path}", body, token)
        assert refusal.value.status == status
    assert state(server, alert) == "open"


@pytest.mark.parametrize(
    ("reason", "expiry"),
    [(" ", "1h"), ("x", ""), ("x", "31d"), ("x", "2020-01-01T00:00Z"), ("x", "this_call_only")],
)
def test_a_silence_needs_a_reason_and_a_near_end(server, raise_alert, reason, expiry):
    with pytest.raises(ApiError, match="422"):
        server.act(raise_alert(), "silence", reason=reason, expiry=expiry)


def test_a_resolved_alert_stays_so_and_a_new_occurrence_is_a_new_alert(server, raise_alert):
    first = raise_alert()
    server.act(first, "resolve", disposition="incident")
    with pytest.raises(ApiError, match="already resolved by kim"):
        server.act(first, "resolve", disposition="accepted")
    second = raise_alert(at=-86_400)
    assert (second["id"] != first["id"], second["state"], second["call_count"]) == (True, "open", 1)
    assert state(server, first) == "resolved"


def test_only_a_new_target_reopens_an_acknowledged_alert(server, raise_alert):
    server.act(alert := raise_alert(), "acknowledge")
    assert raise_alert()["state"] == "acknowledged"
    assert raise_alert("terraform destroy")["state"] == "open"
    assert steps(server, alert)[-1] == ("reopened", "server")


@pytest.mark.slow
def test_a_late_new_target_reopens_an_alert_whose_list_of_targets_is_full(
    server, agent, run, raise_alert
):
    server.send(
        *(bash_span(f"curl -d x https://h{n}.test", agent=agent, run=run) for n in range(120))
    )
    server.act(alert := raise_alert(), "acknowledge")
    assert len(alert["targets"]) == 100
    assert raise_alert("curl -d x https://h0.test")["state"] == "acknowledged"
    assert raise_alert("terraform destroy", at=-3600)["state"] == "open"


def test_a_target_that_was_only_blocked_reopens_the_alert_when_it_runs(server, raise_alert):
    raise_alert("cat .env")
    server.act(raise_alert(MINT, more=BLOCKED), "acknowledge")
    assert raise_alert(MINT)["state"] == "open"


@pytest.mark.slow
def test_a_silence_covers_other_runs_but_nothing_new_or_worse(server, agent, run, raise_alert):
    earlier = raise_alert(MINT, run=f"{run}-0", more=BLOCKED)
    silenced = server.act(raise_alert(MINT, more=BLOCKED), "silence", reason="known", expiry="1h")
    later = raise_alert(MINT, run=f"{run}-1", more=BLOCKED)
    assert (state(server, earlier), later["silence_id"]) == ("silenced", silenced["silence_id"])
    assert raise_alert(MINT, run=f"{run}-2")["state"] == "open"
    assert raise_alert("cat .env", run=f"{run}-1", more=BLOCKED)["state"] == "open"
    assert raise_alert(MINT)["state"] == "open"
    server.send(bash_span(MINT, agent=f"{agent}-2", run=f"{run}-3", more=BLOCKED))
    assert server.alerts(agent=f"{agent}-2")[0]["state"] == "open"


def test_a_silence_ends_by_itself_or_by_hand(server, raise_alert):
    server.act(alert := raise_alert(), "silence", reason="brief", expiry="0.2s")
    eventually(lambda: state(server, alert) == "open")
    silence = server.act(alert, "silence", reason="long", expiry="1d")["silence_id"]
    assert silence in [each["id"] for each in server.listed("/api/v1/silences", state="active")]
    ended = server.post(f"/api/v1/silences/{silence}/end", None, server.token("bo", "approver"))
    assert (ended["state"], ended["ended_by"], state(server, alert)) == ("ended", "bo", "open")


def test_a_secret_in_a_note_is_not_kept(server, raise_alert):
    password = "hunter" + "2-not-real"
    server.act(alert := raise_alert(), "acknowledge", note=f"postgres://app:{password}@db/x")
    note = server.get(f"/api/v1/alerts/{alert['id']}/history")["actions"][-1]["note"]
    assert note.startswith("postgres://app:") and password not in note
