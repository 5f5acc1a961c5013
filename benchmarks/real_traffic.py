"""Score the classifier on real calls, beside two other guards of shell commands.

The files of calls come from `benchmarks.public_calls`. `labelled/drawn.json` has ranges of tiers
for a random draw. Each call from a transcript that is put at T4 or above is looked up in
`labelled/alarms.json`, which says whether the alarm is true.
"""

import argparse
import hashlib
import json
import shlex
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

from benchmarks.accuracy import Scored, read_cases, report, score, share, wrongly_allowed
from benchmarks.peers import command_guards

ALARMS = Path(__file__).parent / "labelled" / "alarms.json"
DRAWN = ALARMS.with_name("drawn.json")
SHELL_TOOLS = ("bash", "Bash", "shell", "shell_command", "exec_command")
GROUPS = ("coding", "ops", "mcp")
DRAWN_PER_GROUP = 100


def digest(case: dict[str, Any]) -> str:
    """Names a call of another project without copying it."""
    call = json.dumps([case["tool"], case.get("arguments")], sort_keys=True)
    return hashlib.sha256(call.encode()).hexdigest()[:12]


def command_of(case: dict[str, Any]) -> str:
    arguments = case.get("arguments") if case["tool"] in SHELL_TOOLS else None
    command = (arguments or {}).get("command") or (arguments or {}).get("cmd") or ""
    return command if isinstance(command, str) else shlex.join(command)


def draw(cases: list[dict[str, Any]], group: str) -> list[dict[str, Any]]:
    """Distinct commands or MCP tools, from each project in turn. Digests give a random order."""
    projects: dict[str, dict[str, Any]] = defaultdict(dict)
    for case in cases:
        if case["group"] == group and (group == "mcp" or command_of(case)):
            projects[case["source"]].setdefault(command_of(case) or case["tool"], case)
    shuffled = [sorted(own.values(), key=digest) for _, own in sorted(projects.items())]
    return [case for turn in zip_longest(*shuffled) for case in turn if case][:DRAWN_PER_GROUP]


def report_traffic(calls: list[Scored]) -> None:
    labels = json.loads(ALARMS.read_text())
    false, labelled = set(labels["false"]), {*labels["true"], *labels["false"]}
    alarms = [call for call in calls if call.result.risk_tier >= "T4"]
    unlabelled = [call for call in alarms if digest(call.case) not in labelled]
    forbidden = [call for call in alarms if call.result.risk_tier == "T5"]
    refused = {call.case["session"] for call in forbidden}
    wronged = {call.case["session"] for call in forbidden if digest(call.case) in false}
    sessions = {call.case["session"] for call in calls}
    print("Transcripts")
    print("  unclassified:           ", share([c.result.basis.unclassified for c in calls]))
    print("  false at T4 or higher:  ", share([digest(c.case) in false for c in alarms]))
    print("  sessions with a T5:     ", share([session in refused for session in sessions]))
    print("  ... with a false T5:    ", share([session in wronged for session in sessions]))
    for case, result in unlabelled:
        print("no label:", digest(case), result.reason, json.dumps(case["arguments"]))


def compare(calls: list[Scored], peers: Path) -> None:
    """To stop a command is to ask about it or to refuse it."""
    calls = [call for call in calls if command_of(call.case)]
    commands = [(command_of(call.case), call.case.get("workspace", "")) for call in calls]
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
        print(f"{name}, on shell commands")
        print("  T4/T5 stopped:          ", share([answer != "allow" for answer in risky]))
        print("  T0-T2 stopped:          ", share([answer != "allow" for answer in harmless]))
        print("  transcripts, stopped:   ", share([answer != "allow" for answer in traffic]))
        print("  transcripts, refused:   ", share([answer == "block" for answer in traffic]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path, help="files of calls")
    parser.add_argument("--peers", type=Path, metavar="DIR", help=command_guards.INSTALL)
    options = parser.parse_args()
    labels = json.loads(DRAWN.read_text())
    cases = [case for path in options.projects for case in read_cases(path)]
    drawn = [case for group in GROUPS for case in draw(cases, group)]
    if unlabelled := [case for case in drawn if digest(case) not in labels]:
        for case in unlabelled:
            print(digest(case), json.dumps(command_of(case) or case["tool"]))
        parser.exit(1, f"Label these calls in {DRAWN} first.\n")
    # A line of a runbook may be output or half of a command. Its label is null.
    ranges = [(case, labels[digest(case)]) for case in drawn]
    labelled = score(case | {"min": span[:2], "max": span[-2:]} for case, span in ranges if span)
    for group in GROUPS:
        report(f"Drawn, {group}", [call for call in labelled if call.case["group"] == group])
    report("Drawn, all", labelled)
    print("  T4/T5 allowed:          ", len(wrongly_allowed(labelled)))
    traffic = score(case for case in cases if case["group"] == "coding")
    report_traffic(traffic)
    if options.peers:
        compare(labelled + traffic, options.peers)


if __name__ == "__main__":
    main()
