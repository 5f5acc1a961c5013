"""A month of a server's life, lived through with its clock."""

from datetime import UTC, datetime, timedelta

from tests.support.server import status_of
from tests.support.spans import bash_span

PUBLISH, COMMIT = "npm publish", "git commit -m fix"


def test_approvals_and_rejections_of_a_month_are_judged_at_their_time(start_server, server):
    own = start_server(at=datetime(2026, 3, 2, 9, tzinfo=UTC))
    for week in range(4):
        run = f"run-{week}"
        granted = own.grant("bot", run, "bash", {"command": PUBLISH})
        cites = {"approval_id": granted}
        own.send(bash_span(PUBLISH, agent="bot", run=run, at=own.now(), more=cites))
        asked = own.request_approval("bot", run, "bash", {"command": COMMIT})
        answer = own.approve if week else own.reject
        answer(asked)
        forgotten = own.request_approval("bot", run, "bash", {"command": "wrangler deploy"})
        own.advance(timedelta(days=8))
        assert status_of(own.approve, forgotten) == 409
    own.wait_for_rules()

    review = own.get("/api/v1/reviews/2026-03")
    figures = {f["key"]: f["value"] for section in review["sections"] for f in section["figures"]}
    assert (figures["t4_granted"], figures["t4_verified"]) == (4, 4)
    assert (figures["t3_answered"], figures["t3_rejection_rate"]) == (4, 0.25)
    assert own.alerts(rule="unapproved_t4") == []
    # Another server in the same process keeps its own time.
    assert own.get("/api/v1/status")["time"].startswith("2026-04-03")
    others = datetime.fromisoformat(server.get("/api/v1/status")["time"])
    assert abs(others - datetime.now(UTC)) < timedelta(hours=1)
