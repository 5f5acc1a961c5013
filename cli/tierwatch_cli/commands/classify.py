"""`tierwatch classify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tierwatch.classifier import Classifier
from tierwatch.decision.checks.scripts import without_script_secrets
from tierwatch.evals.expectations import decide_alone
from tierwatch.policy.loader import load_policy
from tierwatch.policy.model import Policy
from tierwatch.policy.profiles import policy_for
from tierwatch.redaction import Redactor
from tierwatch.scripts.workspace import WorkspaceScripts
from tierwatch_cli.errors import BadInput
from tierwatch_cli.importing.calls import ImportedCall, parse_arguments, read_calls
from tierwatch_cli.importing.files import decoded, read_content, records_in
from tierwatch_cli.options import Json, PolicyFile, whole_path
from tierwatch_cli.output import print_error, print_fields, print_json, print_table


def classify(
    command: Annotated[
        str | None,
        typer.Argument(help="A shell command in quotes, or with --tool, its arguments as JSON."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option(help="Calls as JSON lines or CSV. `-` is standard input.")
    ] = None,
    tool: Annotated[str | None, typer.Option(help="A tool other than the shell.")] = None,
    agent: Annotated[str, typer.Option(help="The agent whose limits apply.")] = "",
    environment: Annotated[str, typer.Option(help="The environment, for rules and limits.")] = "",
    workspace: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="The agent's project, whose scripts are read."),
    ] = None,
    policy_file: PolicyFile = None,
    as_json: Json = False,
) -> None:
    """Say what tier a call gets, and why. Nothing is run."""
    if (file is None) == (command is None and tool is None):
        raise BadInput('give either a command, as in `tierwatch classify "git status"`, or --file')
    policy = load_policy(policy_file) if policy_file else Policy()
    redactor = Redactor(policy.redaction)
    root = whole_path(workspace)
    if not file and workspace and not workspace.is_dir():
        print_error(f"{workspace} is not a folder here, so no scripts are read")
    calls = _from_file(file, root) if file else _one(command, tool)

    def explain(call: ImportedCall) -> dict[str, Any]:
        where = call.environment or environment
        project = call.workspace or root
        scripts = WorkspaceScripts(root)
        own = policy_for(policy, call.agent or agent, where)
        found = Classifier(own).classify(
            call.tool,
            call.arguments,
            annotations=call.annotations,
            environment=where,
            workspace=project,
            # A file of calls must not choose which of this machine's folders are read.
            scripts=scripts if root and project == root else None,
        )
        found = without_script_secrets(found, scripts.found, redactor)
        decision, refusal = decide_alone(found, own, call.agent or agent, where)
        return {
            "risk_tier": found.risk_tier,
            "target": redactor.derived(found.target, call.arguments, call.tool),
            "operations": found.operations,
            "basis": found.basis,
            "reason": redactor.derived(found.reason, call.arguments, call.tool),
            "axes": found.axes._asdict(),
            "decision": decision,
            "refusal": redactor.derived(refusal, call.arguments, call.tool),
        }

    if as_json:
        for call in calls:
            print_json(explain(call))
    elif file:
        shown = ("risk_tier", "basis", "target", "reason")
        rows = ([call.line, call.tool, *map(explain(call).get, shown)] for call in calls)
        print_table(("LINE", "TOOL", "TIER", "BASIS", "TARGET", "REASON"), rows)
    else:
        _print_one(explain(calls[0]))


def _from_file(path: Path, workspace: str) -> list[ImportedCall]:
    return read_calls(path, records_in(path, decoded(path, read_content(path))), workspace)


def _one(command: str | None, tool: str | None) -> list[ImportedCall]:
    if tool is None:
        return [ImportedCall(tool="bash", arguments={"command": command})]
    try:
        return [ImportedCall(tool=tool, arguments=parse_arguments(command))]
    except ValueError as error:
        raise BadInput(f"arguments: {error}") from error


def _print_one(found: dict[str, Any]) -> None:
    tier, basis = found["risk_tier"], found["basis"]
    print_fields(
        {
            "Tier": f"{tier} {tier.meaning}",
            "Reason": found["reason"],
            "Basis": f"{basis} (a policy rule would settle it)" if basis.unclassified else basis,
            "Target": found["target"],
            "Operations": ", ".join(found["operations"]),
            "Axes": ", ".join(f"{axis}: {answer}" for axis, answer in found["axes"].items()),
            "If enforced": ": ".join(filter(None, (found["decision"], found["refusal"]))),
        }
    )
