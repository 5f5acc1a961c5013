"""Saves a data folder for later releases to open: `python -m tests.stored_data.make_folder`.

It replaces the files of this release only. Those of earlier releases must never change.
"""

import json
import tarfile
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.stored_data.make import FOLDER, POLICY, facts, fill
from tests.support.cli import tierwatch
from tests.support.months import COMMIT, DEPLOY
from tests.support.server import JUSTIFICATION, Server
from tests.support.store import Store, opened
from tierwatch.api.gate import GateRequest

# The longest that an approval can last. A silence cannot, and is soon only on record.
NINE_YEARS = "3287d"


def leave_open_items(server):
    """Gives what a later release needs in order to use them."""
    approvals = {}
    for tier, command in (("T3", COMMIT), ("T4", DEPLOY)):
        request = server.request_approval(
            "release-bot", "waiting", "bash", {"command": command}, expiry=NINE_YEARS
        )
        approvals[tier] = server.approve(request, **JUSTIFICATION | {"expiry": ""})["approval_id"]
    alert = server.alerts(rule="unapproved_t4", state="open")[0]
    server.act(alert, "silence", reason="a known release", expiry="30d")
    revoked = server.token("former", "viewer")
    assert tierwatch("token", "revoke", "former", "--data", server.data).status == 0
    return {
        "approvals": approvals,
        "silences": [silence["id"] for silence in server.listed("/api/v1/silences")],
        "tokens": {"valid": server.token("auditor", "viewer"), "revoked": revoked},
    }


def leave_a_gate_note(server):
    """With no loops running, the note never becomes a call, as after a crash."""
    with opened(server.data) as database:
        request = GateRequest(
            trace_id="ab" * 16,
            span_id="cd" * 8,
            agent="noted-bot",
            agent_run_id="noted",
            tool_name="bash",
            arguments={"command": "cat ~/.aws/credentials"},
        )
        Store(database, server.policy_file).control.gate.check(request)
        assert database.rows("SELECT 1 FROM gate_notes")
        assert not database.rows("SELECT 1 FROM spans WHERE agent = 'noted-bot'")


def _anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main():
    saved = FOLDER / version("tierwatch")
    with TemporaryDirectory() as scratch:
        server = Server(Path(scratch), policy=POLICY, embedded=True).start()
        try:
            fill(server)
            known = leave_open_items(server) | {"facts": facts(server)}
            checkpoint = saved / "folder-checkpoint.json"
            finished = tierwatch("verify", "--url", server.url, "--save-checkpoint", checkpoint)
            assert finished.status == 0, finished.err
        finally:
            server.stop()
        leave_a_gate_note(server)
        (saved / "folder.json").write_text(json.dumps(known, indent=1) + "\n")
        with tarfile.open(saved / "folder.tar.xz", "w:xz") as archive:
            archive.add(server.data, "data", filter=_anonymous)


if __name__ == "__main__":
    main()
