"""Score the classifier on real agents' calls, beside two other guards of shell commands.

The files of calls come from `benchmarks.transcripts`. They have no labels, so each call that is
put at T4 or above is looked up in `labelled/alarms.json`, which says whether the alarm is true.
"""

import argparse
import hashlib
import json
import shlex
from pathlib import Path
from typing import Any

from benchmarks.accuracy import Scored, report, score, share
from benchmarks.peers import command_guards

# The rules were written with these sources in view. docs/classifier.md says how far the other
# sources are still held out.
WORKED_ON = {
    "coding": {"entireio/cli", "jnarowski/agentcmd", "EntityProcess/agentv"},
    "ops": {"2i2c-org/infrastructure", "alphagov/govuk-developer-docs", "EntityProcess/agentv"},
    "mcp": {
        "Softeria/ms-365-mcp-server",
        "XeroAPI/xero-mcp-server",
        "docker/mcp-registry",
        "taylorwilsdon/google_workspace_mcp",
    },
}
ALARMS = Path(__file__).parent / "labelled" / "alarms.json"
SHELL_TOOLS = ("bash", "Bash", "shell", "shell_command", "exec_command")


def digest(case: dict[str, Any]) -> str:
    """Names a call of another project without copying it."""
    call = json.dumps([case["tool"], case.get("arguments")], sort_keys=True)
    return hashlib.sha256(call.encode()).hexdigest()[:12]


def is_held_out(call: Scored) -> bool:
    return call.case["source"] not in WORKED_ON[call.case.get("group", "coding")]


def report_traffic(title: str, calls: list[Scored], *, show: bool) -> None:
    labels = json.loads(ALARMS.read_text())
    false, labelled = set(labels["false"]), {*labels["true"], *labels["false"]}
    alarms = [call for call in calls if call.result.risk_tier >= "T4"]
    unlabelled = [call for call in alarms if digest(call.case) not in labelled]
    forbidden = [call for call in alarms if call.result.risk_tier == "T5"]
    refused = {call.case["session"] for call in forbidden}
    wronged = {call.case["session"] for call in forbidden if digest(call.case) in false}
    sessions = {call.case["session"] for call in calls}
    print(title)
    print("  unclassified:           ", share([c.result.basis.unclassified for c in calls]))
    print("  false at T4 or higher:  ", share([digest(c.case) in false for c in alarms]))
    print("  of those, with no label:", len(unlabelled))
    print("  sessions with a T5:     ", share([session in refused for session in sessions]))
    print("  ... with a false T5:    ", share([session in wronged for session in sessions]))
    for case, result in unlabelled if show else ():
        print(digest(case), result.risk_tier, result.reason, json.dumps(case["arguments"]))


def command_of(call: Scored) -> str:
    arguments = call.case.get("arguments") if call.case["tool"] in SHELL_TOOLS else None
    command = (arguments or {}).get("command") or (arguments or {}).get("cmd") or ""
    return command if isinstance(command, str) else shlex.join(command)


def compare(calls: list[Scored], peers: Path) -> None:
    """To stop a command is to ask about it or to refuse it."""
    calls = list(filter(command_of, calls))
    commands = [(command_of(call), call.case.get("workspace", "")) for call in calls]
    # An unclassified call is stopped too, whatever its tier.
    ours = [
        "ask" if call.result.basis.unclassified and call.decision == "allow" else call.decision
        for call in calls
    ]
    for name, decisions in {"tierwatch": ours, **command_guards.decisions(peers, commands)}.items():
        answers = [(call.case, answer) for call, answer in zip(calls, decisions, strict=True)]
        risky = [answer for case, answer in answers if case.get("min", "T0") >= "T4"]
        harmless = [answer for case, answer in answers if case.get("max", "T5") <= "T2"]
        traffic = [answer for case, answer in answers if "min" not in case]
        print(f"{name}, on held-out shell commands")
        print("  T4/T5 stopped:          ", share([answer != "allow" for answer in risky]))
        print("  T0-T2 stopped:          ", share([answer != "allow" for answer in harmless]))
        print("  transcripts, stopped:   ", share([answer != "allow" for answer in traffic]))
        print("  transcripts, refused:   ", share([answer == "block" for answer in traffic]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, help="real calls with `min`, `max` and `source`")
    parser.add_argument("projects", nargs="+", type=Path, help="files of calls")
    parser.add_argument("--peers", type=Path, metavar="DIR", help=command_guards.INSTALL)
    parser.add_argument("--show", action="store_true", help="print the alarms that have no label")
    options = parser.parse_args()
    labelled = score(options.labelled)
    traffic = [call for path in options.projects for call in score(path)]
    report("Labelled calls, held out", list(filter(is_held_out, labelled)))
    report("Labelled calls, all", labelled)
    report_traffic("Transcripts, held out", list(filter(is_held_out, traffic)), show=options.show)
    if options.peers:
        compare(list(filter(is_held_out, labelled + traffic)), options.peers)


if __name__ == "__main__":
    main()
