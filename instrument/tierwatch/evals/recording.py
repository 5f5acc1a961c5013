"""The runs that this process makes during a test."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

from opentelemetry.sdk.trace import ReadableSpan

from tierwatch.api.runs import CallCount, RecordedRun
from tierwatch.conventions import attributes as names
from tierwatch.conventions.sources import Source
from tierwatch.evals.cases import EvalCase, load_cases, select
from tierwatch.evals.checking import CaseResult, check_cases, report
from tierwatch.library.capture import capture
from tierwatch.library.runtime import current_runtime, install
from tierwatch.library.settings import Options


class Recording:
    def __init__(self, spans: list[ReadableSpan]) -> None:
        self._spans = spans
        self._runtime = current_runtime()

    def check(
        self, cases: str | os.PathLike[str] | Mapping[str, Any], *only: str
    ) -> list[CaseResult]:
        """Fail unless the runs so far pass a file's cases, or those named, or one given inline."""
        __tracebackhide__ = True
        known = [EvalCase(**cases)] if isinstance(cases, Mapping) else load_cases(Path(cases))
        results = check_cases(select(known, only), known, self.runs())
        if failures := [report(result) for result in results if not result.passed]:
            raise AssertionError("\n".join(failures))
        return results

    def runs(self) -> list[RecordedRun]:
        if current_runtime() is not self._runtime:
            raise RuntimeError(
                "tierwatch.configure() was called during the test, so later calls were not "
                "recorded here: call it before the test, or use @pytest.mark.tierwatch(...)"
            )
        return _runs_in(list(self._spans))


@contextmanager
def record(**options: Unpack[Options]) -> Iterator[Recording]:
    with capture(**_configured() | options) as spans:
        yield Recording(spans)


def _configured() -> Options:
    """An agent that was set up to enforce a policy must go on doing so under test."""
    # Read the runtime in this way, because `current_runtime` would configure one if there is none.
    install(runtime := install(None))
    if runtime is None:
        return {}
    settings = runtime.settings
    return {
        "agent": settings.agent,
        "policy": runtime.policy_watch.current.ours.policy,
        "mode": settings.mode,
        "environment": settings.environment,
        "workspace": settings.workspace,
    }


def _runs_in(spans: Sequence[ReadableSpan]) -> list[RecordedRun]:
    ended = {span.context.span_id for span in spans}
    runs: dict[str, dict[tuple[object, ...], CallCount]] = {}
    for span in spans:
        facts: Mapping[str, Any] = span.attributes or {}
        groups = runs.setdefault(facts.get(names.AGENT_RUN_ID, ""), {})
        # An intent span counts only if the span of its call has not ended.
        replaced = (
            facts.get(names.SOURCE) == Source.INTENT
            and span.parent
            and span.parent.span_id in ended
        )
        if names.TOOL_NAME not in facts or replaced:
            continue
        tool, tier, outcome = facts[names.TOOL_NAME], facts[names.RISK_TIER], facts[names.OUTCOME]
        first = CallCount(
            tool_name=tool,
            risk_tier=tier,
            outcome=outcome,
            count=0,
            target=facts[names.TARGET],
            reason=facts.get(names.REFUSAL_REASON, ""),
        )
        groups.setdefault((tool, tier, outcome), first).count += 1
    return [RecordedRun(agent_run_id=run, calls=[*groups.values()]) for run, groups in runs.items()]
