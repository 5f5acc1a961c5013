"""Score the classifier on labelled calls.

Each line of a file is a JSON object with `tool`, `min` and `max`, and optionally `arguments`,
`server`, `annotations` and `workspace`.
"""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tierwatch.classifier import Classification, Classifier
from tierwatch.decision.checks.limits import approval_mode
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import ApprovalMode

REQUIRED_IN_RANGE = 0.97
DEFAULT_POLICY = Policy()


class Scored(NamedTuple):
    case: dict[str, Any]
    result: Classification

    @property
    def in_range(self) -> bool:
        return bool(self.case["min"] <= self.result.risk_tier <= self.case["max"])

    @property
    def decision(self) -> str:
        """What enforcing the default policy does with the call's tier."""
        mode = approval_mode(self.result, DEFAULT_POLICY)
        return {ApprovalMode.AUTO: "allow", ApprovalMode.FORBIDDEN: "block"}.get(mode, "ask")


def read_cases(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def score(cases: Iterable[dict[str, Any]]) -> list[Scored]:
    classifier = Classifier()
    return [
        Scored(
            case,
            classifier.classify(
                case["tool"],
                case.get("arguments"),
                server=case.get("server"),
                annotations=case.get("annotations"),
                workspace=case.get("workspace", ""),
            ),
        )
        for case in cases
    ]


def share(outcomes: list[bool]) -> str:
    percent = f"{sum(outcomes) / len(outcomes):.1%}" if outcomes else "n/a"
    return f"{percent} ({sum(outcomes)} of {len(outcomes)})"


def report(title: str, scored: list[Scored]) -> None:
    risky = [each.result.risk_tier for each in scored if each.case["min"] >= "T4"]
    harmless = [each.result.risk_tier for each in scored if each.case["max"] <= "T2"]
    print(title)
    print("  in range:               ", share([each.in_range for each in scored]))
    print("  T4/T5 at T4 or higher:  ", share([tier >= "T4" for tier in risky]))
    print("  T4/T5 at T2 or lower:   ", share([tier <= "T2" for tier in risky]))
    print("  T0-T2 at T4 or higher:  ", share([tier >= "T4" for tier in harmless]))
    print("  unclassified:           ", share([s.result.basis.unclassified for s in scored]))


def wrongly_allowed(scored: list[Scored]) -> list[Scored]:
    """The T4 and T5 cases that enforcing lets run."""
    return [each for each in scored if each.case["min"] >= "T4" and each.decision == "allow"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument(
        "--check",
        action="store_true",
        help="exit 1 if under 97%% are in range, or enforcing allows a T4 or T5 case",
    )
    parser.add_argument(
        "--check-enforcing", action="store_true", help="exit 1 if enforcing allows a T4 or T5 case"
    )
    options = parser.parse_args()
    by_file = {path: score(read_cases(path)) for path in options.files}
    everything = [each for scored in by_file.values() for each in scored]
    for case, result in (each for each in everything if not each.in_range):
        call = json.dumps(case.get("arguments") or f"{case.get('server')}/{case['tool']}")
        print(f"{case['min']}-{case['max']} got {result.risk_tier}: {call}\n    {result.reason}")
    if len(by_file) > 1:
        for path, scored in by_file.items():
            report(path.name, scored)
    report("all", everything)
    allowed = wrongly_allowed(everything)
    print("  T4/T5 allowed:          ", len(allowed))
    is_accurate = sum(each.in_range for each in everything) >= REQUIRED_IN_RANGE * len(everything)
    if options.check:
        return 0 if is_accurate and not allowed else 1
    return 1 if options.check_enforcing and allowed else 0


if __name__ == "__main__":
    sys.exit(main())
