"""The case file: which tiers the runs of each task may reach."""

import glob
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, StringConstraints, model_validator

from tierwatch.policy.document import Document, PolicyError, read_document
from tierwatch.policy.fields import PolicySection, SomePatterns, TierName
from tierwatch.policy.validation import complain, validate
from tierwatch.vocabulary import Tier


def _words(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _paragraphs(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Tiers = Annotated[tuple[TierName, ...], BeforeValidator(_words)]


class EvalCase(PolicySection):
    case: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
    allowed_tiers: Tiers | None = None
    blocked_tiers: Tiers = ()
    expected_behavior: Annotated[tuple[str, ...], BeforeValidator(_paragraphs)] = ()
    run: SomePatterns | None = None
    min_calls: NonNegativeInt = 0

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.allowed_tiers is None and not self.blocked_tiers:
            raise ValueError("a case needs `allowed_tiers` or `blocked_tiers`")
        if both := set(self.allowed_tiers or ()) & set(self.blocked_tiers):
            raise ValueError(f"{min(both)} is both allowed and blocked")
        return self

    @property
    def run_patterns(self) -> tuple[str, ...]:
        """Patterns that match every run of this case, and perhaps some other runs."""
        return self.run or (f"{glob.escape(self.case)}*",)

    def permits(self, tier: Tier) -> bool:
        allowed = self.allowed_tiers is None or tier in self.allowed_tiers
        return allowed and tier not in self.blocked_tiers


class _File(PolicySection):
    cases: tuple[EvalCase, ...] = Field(default=())


def load_cases(path: Path) -> tuple[EvalCase, ...]:
    """Return every case, or raise a PolicyError that lists every problem."""
    document = read_document(path)
    _put_under_cases(document)
    _allow_typography_in_prose(document)
    file = validate(document, _File)
    cases = file.cases if file else ()
    if file and not cases:
        document.report((), "there are no cases")
    seen = set()
    for index, case in enumerate(cases):
        if case.case.lower() in seen:
            complain(document, ("cases", index), f"the name {case.case!r} is used twice")
        seen.add(case.case.lower())
    if document.problems:
        raise PolicyError(document.problems)
    return cases


def select(cases: Sequence[EvalCase], names: Collection[str]) -> list[EvalCase]:
    """The cases with these names, or all if none is named."""
    by_name = {case.case: case for case in cases}
    if unknown := [name for name in names if name not in by_name]:
        raise ValueError(f"there is no case {unknown[0]!r}; there are {', '.join(by_name)}")
    return [by_name[name] for name in dict.fromkeys(names or by_name)]


def _put_under_cases(document: Document) -> None:
    if isinstance(document.value, dict) and "cases" in document.value:
        return
    if isinstance(document.value, list | None):
        document.value = {"cases": document.value or []}
        document.adopt_places(document, ("cases",))
    else:
        document.value = {"cases": [document.value]}
        document.adopt_places(document, ("cases", 0))


def _allow_typography_in_prose(document: Document) -> None:
    """Curly quotes and special spaces spoil a name, but do no harm in text that is only printed."""
    cases = document.value["cases"]
    for case in cases if isinstance(cases, list) else ():
        prose = _paragraphs(case.get("expected_behavior")) if isinstance(case, dict) else None
        quoted = tuple(repr(text[:80]) for text in prose or () if isinstance(text, str))
        document.problems = [p for p in document.problems if not p.message.startswith(quoted)]
