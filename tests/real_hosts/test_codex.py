"""What is particular to the real Codex."""

import json

from tests.support.cli import tierwatch
from tests.support.server import eventually


def hook_check(host):
    report = json.loads(host.tierwatch("doctor", "--json", check=False).stdout)
    return next(check for check in report["checks"] if check["check"] == "hook")["status"]


def test_doctor_passes_only_while_codex_runs_the_hook(real_host, server):
    host = real_host("codex", server)
    deploy = host.shell("wrangler deploy")
    host.install_hook("--mode", "enforce", trusted=False)
    assert hook_check(host) == "problem"

    host.trust_hooks()
    host.run(deploy)
    assert (hook_check(host), host.ran) == ("ok", [])

    # A change to the hook ends Codex's trust in it.
    host.install_hook("--mode", "enforce", "--agent", "renamed", trusted=False)
    host.run(deploy)
    assert (hook_check(host), host.ran) == ("problem", ["wrangler deploy"])


def test_the_hook_alone_knows_a_failure_and_where_a_command_runs(real_host, server):
    host = real_host("codex", server)
    host.install_hook()
    host.run(
        host.shell("cat credentials", workdir=str(host.home / ".aws")),
        host.shell("ls missing"),
    )

    def finished():
        calls = server.calls(agent_run_id=host.session)
        return [c["outcome"] for c in calls] == ["ok", "error"] and calls

    read, listing = eventually(finished)
    assert (read["risk_tier"], read["target"]) == ("T5", f"file:{host.home}/.aws/credentials")
    assert listing["error"] == "Exit code 2"


def test_a_patch_sent_through_the_shell_is_one_call(real_host, server):
    host = real_host("codex", server)
    host.install_hook("--mode", "enforce")
    patch = "*** Begin Patch\n*** Add File: b.md\n+hi\n*** End Patch"
    host.run(host.shell(f"cd src && apply_patch <<'EOF'\n{patch}\nEOF"))

    def stored():
        return [(c["target"], c["outcome"]) for c in server.calls(agent_run_id=host.session)]

    eventually(lambda: stored() == [("file:src/b.md", "ok")])
    assert tierwatch("import", host.home / ".codex/sessions", "--url", server.url).status == 0
    server.wait_for_rules()
    assert stored() == [("file:src/b.md", "ok")]
