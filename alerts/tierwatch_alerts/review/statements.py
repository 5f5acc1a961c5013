"""The statements that a review makes about its month. They are what a person signs.

One example is `{"Tier mix: T4": "12"}`. If a late span makes that 13, the review needs an
amendment.
"""

from itertools import takewhile

from tierwatch.api.reviews import Difference, Review, show
from tierwatch.digests import digest

# These sections describe the day on which the review is read, so they are not signed.
_OF_TODAY = ("earlier_decisions", "catalog")
_ABSENT = "(absent)"


def statements(review: Review) -> dict[str, str]:
    said = {"Time zone": review.timezone}
    said |= {f"Tier mix: {tier}": f"{calls:,}" for tier, calls in review.by_tier.items()}
    for section in review.sections:
        if section.key in _OF_TODAY:
            continue
        for figure in section.figures:
            said[f"{section.title.rstrip('?')}: {figure.label}"] = show(figure.value, figure.unit)
        for table in section.tables:
            for row in table.rows:
                names = list(takewhile(_is_name, row.cells[:-1]))
                label = f"{table.title}: {', '.join(map(str, names))}"
                text = ", ".join(map(str, row.cells[len(names) :]))
                said[label] = f"{said[label]}; {text}" if label in said else text
    for decision in review.decisions:
        state = "withdrawn" if decision.status == "withdrawn" else "recorded"
        said[f"Decision {decision.id}: {decision.wording}"] = state
    return said


def _is_name(cell: str | int) -> bool:
    """A table row is identified by its cells before the first number."""
    return isinstance(cell, str) and "%" not in cell


def digest_of(review: Review) -> str:
    return digest(statements(review))


def differences(before: dict[str, str], after: dict[str, str]) -> list[Difference]:
    return [
        Difference(label=label, before=before.get(label, _ABSENT), after=after.get(label, _ABSENT))
        for label in before | after
        if before.get(label) != after.get(label)
    ]
