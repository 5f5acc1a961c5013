"""A server that starts on damaged files says so, and recovers without paging anyone again."""

import json

import pytest

from tests.support.cli import tierwatch
from tests.support.damage import data_files, truncate
from tests.support.receiver import Receiver
from tests.support.server import eventually
from tests.support.spans import bash_span, model_span
from tests.support.store import opened

pytestmark = pytest.mark.slow

SURE = {"tierwatch.layer": "library", "tierwatch.outcome": "ok"}


def problems(server):
    return server.get("/api/v1/health")["problems"]


def test_lost_calls_and_an_emptied_policy_are_reported_and_mended(start_process):
    with Receiver() as pager:
        receiver = {"kind": "webhook", "url": "env:PAGER", "secret": "env:KEY"}
        policy = json.dumps({"alerting": {"receivers": {"pager": receiver}}})
        environment = {"PAGER": pager.url, "KEY": "whsec_" + "A" * 32}
        server = start_process(policy=policy, environment=environment, embedded=True)
        who = {"agent": "release-bot", "run": "r1"}
        approval = server.grant("release-bot", "r1", "bash", {"command": "wrangler deploy"})
        server.send(
            bash_span("wrangler deploy", more={"approval_id": approval}, **who),
            bash_span("npm publish", more=SURE, **who),
            model_span(120, **who),
        )
        pager.wait_for("npm publish")
        (alert,) = server.alerts()
        eventually(lambda: server.deliveries(alert)[0]["state"] == "sent")
        calls, pages = server.calls(), len(pager.requests)
        server.stop()
        with opened(server.data) as database:
            files = data_files(database, "call_revisions")
        truncate(files)
        server.policy_file.write_text("")

        server.start()

        damage, broken_policy = problems(server)
        assert "(calls) has lost up to 2 rows" in damage
        assert "write {}" in broken_policy
        assert damage in server.log_file.read_text()
        assert "tierwatch rebuild" in tierwatch("doctor", "--url", server.url).out
        assert server.calls() == []
        # This makes the rules look at the run while its calls are gone.
        server.send(model_span(5, **who))
        server.wait_for_rules()

        rebuilt = tierwatch("rebuild", "--data", server.data)

        assert (rebuilt.status, rebuilt.out) == (0, "Restored 2 calls and 0 model uses.\n")
        assert problems(server) == [broken_policy]
        assert server.calls() == calls
        assert tierwatch("verify", "--url", server.url).err == ""
        server.wait_for_rules()
        assert [(each["id"], each["state"]) for each in server.alerts()] == [(alert["id"], "open")]
        assert (len(server.deliveries(alert)), len(pager.requests)) == (1, pages)
        server.policy_file.write_text(policy)
        eventually(lambda: not problems(server))
