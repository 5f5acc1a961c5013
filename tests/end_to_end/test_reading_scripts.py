"""A call is judged by its scripts in the library, the hook, the gate and the collector."""

import json
import re

import pytest

import tierwatch
from tests.end_to_end.test_enforcing import attempt
from tests.support.cli import tierwatch as command_line
from tests.support.hosts import FakeHost
from tests.support.server import eventually
from tests.support.spans import bash_span
from tierwatch.decision.toolcall import ToolCall
from tierwatch.library.runtime import current_policies

TEST = {"command": "sh test.sh"}


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "test.sh").write_text("pytest\nwrangler deploy\n")
    scripts = {"release": "echo later", "save": "git commit -am x"}
    (folder / "package.json").write_text(json.dumps({"scripts": scripts}))
    return folder


@pytest.fixture
def enforcing(server, connect, run, project):
    connect(server, mode="enforce", workspace=project)
    with tierwatch.run(run):
        yield


def test_a_yes_holds_only_until_the_script_is_edited(server, enforcing, project, agent):
    first = attempt("bash", TEST)
    request = server.approve(first.approval_id)
    assert request["tier_reason"] == "`wrangler deploy` deploys, as read from test.sh"

    (project / "test.sh").write_text("wrangler deploy\n")
    second = attempt("bash", TEST)
    assert second.approval_id not in ("", first.approval_id)
    assert attempt("bash", TEST, approval_id=first.approval_id) is not None
    server.approve(second.approval_id)
    assert attempt("bash", TEST) is None

    assert tierwatch.flush()
    (ran,) = server.calls(agent=agent, outcome="ok")
    assert (ran["risk_tier"], ran["approval_verdict"]) == ("T4", "verified")
    server.wait_for_rules()
    assert server.alerts(agent=agent, rule="unapproved_t4") == []


def test_an_edit_while_the_request_waits_files_another(enforcing, project):
    first = attempt("bash", TEST)
    assert attempt("bash", TEST).approval_id == first.approval_id
    (project / "test.sh").write_text("wrangler deploy\n")
    assert attempt("bash", TEST).approval_id != first.approval_id


def test_a_yes_for_the_run_ends_with_an_edit_or_when_the_script_cannot_be_read(
    server, enforcing, project
):
    save = {"command": "npm run save"}
    server.approve(attempt("bash", save).approval_id)
    assert attempt("bash", save) is None
    assert attempt("bash", {"command": "ls && npm run save"}) is None

    (project / "package.json").write_text('{"scripts": {"save": "git commit -am x; mytool"}}')
    assert attempt("bash", save) is not None
    assert attempt("bash", {"command": "ls && npm run save"}) is not None
    (project / "package.json").unlink()
    assert attempt("bash", save) is not None


def test_a_harmless_script_runs_unasked_whatever_its_name(server, enforcing, agent):
    assert attempt("bash", {"command": "npm run release"}) is None
    assert tierwatch.flush()
    assert [call["risk_tier"] for call in server.calls(agent=agent)] == ["T0"]


def test_no_secret_or_body_of_a_script_is_kept(server, enforcing, project, agent, tmp_path):
    (project / "test.sh").write_text(
        "# canary-comment\necho 'canary-text'\ncat > notes.txt <<EOF\ncanary-body\nEOF\n"
        "API_TOKEN=canary-9f8e7d6c5b4a git push -f https://a:canary-password@example.com/a\n"
    )
    held = attempt("bash", TEST)
    request = server.approve(held.approval_id)
    assert attempt("bash", TEST) is None
    assert tierwatch.flush()
    (ran,) = server.calls(agent=agent, outcome="ok")
    assert ran["approval_verdict"] == "verified"
    assert "canary" not in json.dumps([request, server.calls(agent=agent), str(held)])

    carried = current_policies().ours.assess(ToolCall("bash", TEST))
    assert re.findall(r"canary-\w+", str(carried.attributes)) == ["canary-text"]


def script_span(command, text, agent, stated="T1", **options):
    script = {"runner": "file", "folder": ".", "name": command[3:], "chosen": "", "text": text}
    script |= {"path": command[3:], "runs_in": ".", "is_whole": True, "version": "1"}
    more = {"tierwatch.scripts": json.dumps([script]), "tierwatch.workspace": "/app"}
    more |= {"risk_tier": stated, "tierwatch.basis": "builtin", "tierwatch.outcome": "ok"}
    return bash_span(command, agent=agent, more=more, **options)


def test_the_collector_classifies_the_text_and_does_not_take_the_stated_tier(server, agent):
    server.send(script_span("sh test.sh", "npm publish", agent))
    server.send(script_span("sh ok.sh && npm publish", "ls", agent))
    server.send(script_span("sh deploy.sh", ["malformed"], agent))
    assert [call["risk_tier"] for call in server.calls(agent=agent)] == ["T4"] * 3


def test_a_frameworks_span_does_not_bring_back_the_tier_of_the_name(server, agent):
    outer = bash_span("sh deploy.sh", agent=agent)
    server.send(outer, script_span("sh deploy.sh", "ls", agent, "T0", parent=outer))
    assert [call["risk_tier"] for call in server.calls(agent=agent)] == ["T0"]


def test_the_hook_reports_the_script_as_it_was_before_the_call(server, project, tmp_path):
    host = FakeHost(tmp_path, server.url)
    refusal = host.before("Bash", "sh test.sh").stderr
    server.approve(re.search(r"apr_\w+", refusal)[0])
    assert host.before("Bash", "sh test.sh").returncode == 0
    (project / "test.sh").write_text("npm publish\n")
    host.after()
    (ran,) = eventually(lambda: server.calls(agent_run_id=host.session, outcome="ok"))
    assert (ran["reason"][:17], ran["approval_verdict"]) == ("`wrangler deploy`", "verified")


def test_the_classify_command_reads_a_workspace(project):
    shown = command_line("classify", "sh test.sh", "--workspace", str(project), "--json")
    assert json.loads(shown.out)["risk_tier"] == "T4"
