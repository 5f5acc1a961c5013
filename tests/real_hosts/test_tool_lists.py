"""Every tool that a real host offers its model is one that the classifier knows."""

import json
import re
from pathlib import Path

import pytest

from tests.support.real_hosts.models import Step
from tierwatch.classifier import Classifier
from tierwatch.hooks.events import read_event
from tierwatch.hooks.hosts import HOSTS

_FILE, _COMMAND = {"file_path": "a.txt"}, {"command": "ls"}
# For the tools whose tier depends on their arguments, some that are harmless.
ARGUMENTS = {
    **dict.fromkeys(("Bash", "Monitor", "exec_command"), _COMMAND),
    **dict.fromkeys(("Read", "Write", "Edit", "view_image"), _FILE),
    "NotebookEdit": {"notebook_path": "a.ipynb"},
    "WebFetch": {"url": "https://example.com"},
    "SendMessage": {"to": "helper", "summary": "status", "message": "How far are you?"},
    "apply_patch": {"command": "*** Begin Patch\n*** Add File: a.txt\n*** End Patch"},
    "exec": "text(await tools.exec_command({cmd: 'ls'}))",
    "wait": {"cell_id": "1"},
}
# These outlast the session, so they need a yes.
T3 = {"CronCreate", "CronDelete"}


def claude_code_tools(host):
    # With tool search on, Claude Code would keep some tools out of its request.
    host.environment["ENABLE_TOOL_SEARCH"] = "false"
    host.run(options=())
    return {tool["name"] for request in host.model.requests for tool in request.get("tools", ())}


def codex_tools(host):
    """Named as the hook gets them, with nothing between a namespace and a name."""
    listing = Step("exec", "text(ALL_TOOLS.map(tool => tool.name).join())")
    host.run(listing)
    nested = json.loads(host.model.told(listing)[0])[-1]["text"].split(",")
    offered = (item.get("tools", ()) for item in host.model.requests[0]["input"])
    return {name if name.startswith("mcp__") else name.replace("__", "") for name in nested} | {
        namespace["name"].removeprefix("functions") + tool["name"]
        for namespaces in offered
        for namespace in namespaces
        for tool in namespace["tools"]
    }


@pytest.mark.parametrize(
    ("name", "tools_of"), [("claude-code", claude_code_tools), ("codex", codex_tools)]
)
def test_no_tool_of_the_host_is_unclassified_or_risky(real_host, server, name, tools_of):
    tools = {tool for tool in tools_of(real_host(name, server)) if not tool.startswith("mcp__")}
    assert len(tools) > 15
    wrong = {}
    for tool in tools:
        given = {"tool_name": tool, "tool_input": ARGUMENTS.get(tool, {})}
        event = read_event(json.dumps(given).encode(), HOSTS[name])
        found = Classifier().classify(event.tool, event.input)
        if found.basis != "builtin" or found.risk_tier > ("T3" if tool in T3 else "T2"):
            wrong[tool] = found.risk_tier, found.basis
    assert wrong == {}


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_the_docs_name_the_version_that_is_run(real_host, server, name):
    host = real_host(name, server)
    version = re.search(r"\d+\.\d+\.\d+", host.inside(host.program, "--version").stdout)[0]
    assert version in (Path(__file__).parents[2] / "docs/coding-agents.md").read_text()
