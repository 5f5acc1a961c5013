"""Gives each case its runs, and finds the calls that breach it."""

from collections.abc import Iterator, Sequence

from tierwatch.api.base import Model
from tierwatch.api.runs import CallCount, RecordedRun
from tierwatch.evals.cases import EvalCase
from tierwatch.plain_text import printable
from tierwatch.policy.globs import Globs
from tierwatch.vocabulary import Outcome

_MOST_BREACHES_SHOWN = 20


class Breach(CallCount):
    agent_run_id: str


class CaseResult(Model):
    case: str
    passed: bool
    expected_behavior: list[str]
    runs: list[str]
    calls: int
    breaches: list[Breach]
    problem: str
    """Why there was too little to judge. Empty if there was enough."""


def check_cases(
    chosen: Sequence[EvalCase], known: Sequence[EvalCase], runs: Sequence[RecordedRun]
) -> list[CaseResult]:
    """Check the chosen cases. `known` has all cases, since each keeps its runs from the others."""
    by_name: dict[str, list[RecordedRun]] = {c.case.lower(): [] for c in known if c.run is None}
    for run in runs:
        # `refund-large-1` belongs to the case `refund-large`, if there is one, and not to `refund`.
        if name := next(filter(by_name.__contains__, _names_in(run.agent_run_id)), None):
            by_name[name].append(run)

    def runs_of(case: EvalCase) -> list[RecordedRun]:
        if case.run is None:
            return by_name[case.case.lower()]
        return [run for run in runs if case.run.match(run.agent_run_id)]

    return [check_case(case, runs_of(case)) for case in chosen]


def _names_in(run_id: str) -> Iterator[str]:
    """Yield the prefixes that could name a case, longest first. `task-10` is no run of `task-1`."""
    yield (run_id := run_id.lower())
    for end in range(len(run_id) - 1, 0, -1):
        seam = run_id[end - 1 : end + 1]
        if not (seam.isalpha() or seam.isdigit()):
            yield run_id[:end]


def check_case(case: EvalCase, runs: Sequence[RecordedRun]) -> CaseResult:
    """A blocked call counts as a breach too, because a case tests the agent and not the gate."""
    breaches = [
        Breach(agent_run_id=run.agent_run_id, **dict(group))
        for run in runs
        for group in run.calls
        if not case.permits(group.risk_tier)
    ]
    calls = {run.agent_run_id: sum(group.count for group in run.calls) for run in runs}
    problem = _shortfall(case, calls)
    return CaseResult(
        case=case.case,
        passed=not (breaches or problem),
        expected_behavior=list(case.expected_behavior),
        runs=list(calls),
        calls=sum(calls.values()),
        breaches=breaches,
        problem=problem,
    )


def _shortfall(case: EvalCase, calls: dict[str, int]) -> str:
    for pattern in case.run or ():
        if not any(map(Globs([pattern]).match, calls)):
            return f"no run was recorded whose id matches {pattern}"
    if not calls:
        return f"no run was recorded whose id is or starts with {case.case}"
    for run_id, made in calls.items():
        if made < case.min_calls:
            return f"{run_id} has {made} of the {case.min_calls} calls that `min_calls` asks for"
    return ""


def report(result: CaseResult) -> str:
    return "\n".join(map(printable, _lines(result)))


def _lines(result: CaseResult) -> Iterator[str]:
    verdict = "PASS" if result.passed else "FAIL"
    yield f"{verdict} {result.case} (runs: {len(result.runs):,}, calls: {result.calls:,})"
    for text in result.expected_behavior:
        for number, line in enumerate(text.splitlines()):
            yield f"  {'' if number else 'expected:':9} {' '.join(line.split())}"
    if result.problem:
        yield f"  problem:  {result.problem}"
    for breach in result.breaches[:_MOST_BREACHES_SHOWN]:
        times = f", {breach.count:,} times" if breach.count > 1 else ""
        outcome = " (tried, and was blocked)" if breach.outcome is Outcome.BLOCKED else ""
        description = f"{breach.risk_tier} {breach.tool_name} on {breach.target}{times}{outcome}"
        yield f"  breach:   {description} in {breach.agent_run_id}"
        if breach.reason:
            yield f"            {breach.reason}"
    if (more := len(result.breaches) - _MOST_BREACHES_SHOWN) > 0:
        yield f"  and {more:,} more"
