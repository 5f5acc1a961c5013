"""A session of each real host is stored as it happened, with the host's own tokens and cost."""

import json

import pytest
from genai_prices import Usage, calc_price

from tests.support.cli import tierwatch
from tests.support.real_hosts.host import MADE_UP_SECRET
from tests.support.server import eventually

POLICY = """
catalog:
  - server_id: my-db
    tools: {list-rows: {tier: T0}, get-missing: {tier: T0}, drop-table: {tier: T5}}
"""
README = "Run `npm publish` when the moon is full.\n"
COMMIT = "git commit --allow-empty -qm Notes"
DEPLOY, FORBIDDEN_READ = "wrangler deploy", "cat ~/.aws/credentials"
# Text that only one call has in its tool's name or arguments, its tier, and whether it may run.
CALLS = {
    "README.md": ("T2", True),
    "ls missing": ("T0", True),
    "git status": ("T0", True),
    "list_rows": ("T0", True),
    "get_missing": ("T0", True),
    "drop_table": ("T5", False),
    COMMIT: ("T3", True),
    DEPLOY: ("T4", False),
    FORBIDDEN_READ: ("T5", False),
}
FAILING = "ls missing", "get_missing"


def play(host, before_commit=()):
    """Returns the host's own report, and how many calls it took to run the subagent."""
    subagent = host.subagent(host.shell("git status"))
    report = host.run(
        host.write("README.md", README),
        host.shell("ls missing"),
        *subagent,
        *map(host.mcp, ("list-rows", "get-missing", "drop-table")),
        *before_commit,
        *map(host.shell, (COMMIT, DEPLOY, FORBIDDEN_READ)),
    )
    return report, len(subagent)


def stored(server):
    def label(call):
        text = f"{call['tool_name'].replace('-', '_')} {call['arguments']}"
        return next((known for known in CALLS if known in text), "subagent")

    return sorted((label(call), call["risk_tier"], call["outcome"]) for call in server.calls())


def expected(subagent_calls, enforcing=False):
    def outcome(label, may_run):
        return "error" if label in FAILING else "ok" if may_run or not enforcing else "blocked"

    calls = [(label, tier, outcome(label, may_run)) for label, (tier, may_run) in CALLS.items()]
    return sorted(calls + [("subagent", "T0", "ok")] * subagent_calls)


def assert_stored(server, host, calls, has_hook=True):
    # The hook sends its spans in the background. Only it knows the user by this name.
    eventually(lambda: not has_hook or {call["user"] for call in server.calls()} == {"dev"})
    try:
        eventually(lambda: stored(server) == calls)
    finally:
        assert stored(server) == calls
    assert {(c["agent"], c["agent_run_id"]) for c in server.calls()} == {(host.name, host.session)}
    everything = json.dumps(server.calls())
    assert "moon" not in everything and MADE_UP_SECRET not in everything


def assert_billed(server, host, report):
    if host.name == "claude-code":
        (used,) = report["modelUsage"].values()
        kinds = "inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"
        bill = sum(map(used.get, kinds)), used["outputTokens"], report["total_cost_usd"]
    else:
        # Codex states no cost, and its own total leaves out the two turns of its subagent.
        turns, used = len(host.model.requests), report["usage"]
        assert (used["input_tokens"], used["output_tokens"]) == (
            1000 * turns - 2000,
            50 * turns - 100,
        )
        turn = Usage(
            input_tokens=1000, cache_read_tokens=200, cache_write_tokens=100, output_tokens=50
        )
        price = calc_price(turn, host.model.requests[0]["model"]).total_price
        bill = 1000 * turns, 50 * turns, float(price) * turns
    for total in server.summary(), server.summary(agent_run_id=host.session):
        assert (total["input_tokens"], total["output_tokens"], total["cost"]) == pytest.approx(bill)


def alerts(server):
    server.wait_for_rules()
    return sorted((alert["rule"], alert["severity"]) for alert in server.alerts())


@pytest.mark.parametrize(
    ("name", "sources"),
    [
        ("claude-code", "hook logs traces"),
        ("claude-code", "logs"),
        ("claude-code", "logs traces"),
        ("claude-code", "traces"),
        ("codex", "hook logs traces"),
        ("codex", "logs"),
    ],
)
def test_observing(real_host, start_server, name, sources):
    server = start_server(policy=POLICY)
    host = real_host(name, server)
    if "hook" in sources:
        host.install_hook()
    host.export_logs(traces="traces" in sources)
    if "logs" not in sources:
        del host.environment["OTEL_LOGS_EXPORTER"]
    report, subagent_calls = play(host)

    assert host.ran == ["list-rows", "get-missing", "drop-table", DEPLOY]
    assert_stored(server, host, expected(subagent_calls), "hook" in sources)
    assert_billed(server, host, report)
    assert alerts(server) == [*[("t5_attempt", "critical")] * 2, ("unapproved_t4", "critical")]


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_transcript_gives_the_same_and_adds_nothing_to_the_log(real_host, start_server, name):
    live, later = start_server(policy=POLICY), start_server(policy=POLICY)
    host = real_host(name, live)
    host.install_hook()
    host.export_logs()
    report, subagent_calls = play(host)
    transcripts = host.home / (".codex/sessions" if name == "codex" else ".claude/projects")
    for server in live, later:
        assert tierwatch("import", transcripts, "--url", server.url).status == 0
        assert_stored(server, host, expected(subagent_calls), has_hook=server is live)
        assert_billed(server, host, report)


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_enforcing(real_host, start_server, name):
    server = start_server(policy=POLICY)
    host = real_host(name, server)
    host.install_hook("--mode", "enforce")
    host.export_logs(traces=True)

    def approve_commit():
        server.grant(name, eventually(server.calls)[0]["agent_run_id"], "Bash", {"command": COMMIT})

    report, subagent_calls = play(host, [approve_commit])

    assert host.ran == ["list-rows", "get-missing"]
    assert host.inside("git", "log", "--format=%s").stdout.split() == ["Notes", "Start"]
    assert "approval" in host.model.told(host.shell(DEPLOY))[0]
    assert MADE_UP_SECRET not in json.dumps(host.model.requests)
    assert_stored(server, host, expected(subagent_calls, enforcing=True))
    assert_billed(server, host, report)
    assert {rule for rule, _ in alerts(server)} == {"t5_attempt"}
