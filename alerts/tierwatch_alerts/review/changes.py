"""The sections on drift, and on earlier decisions."""

from collections.abc import Sequence

from tierwatch.api.drift import Drift, Share, Split
from tierwatch.api.review_record import decision_table
from tierwatch.api.reviews import Figure, ReviewDecision, Row, Section
from tierwatch_alerts.drift.comparison import MonthComparison
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.review.data import listed, table


def earlier_decisions(decisions: Sequence[ReviewDecision]) -> Section:
    waiting = [each for each in decisions if each.status in ("open", "overdue")]
    return Section(
        key="earlier_decisions",
        title="Earlier decisions",
        finding=f"{len(waiting)} of {len(decisions)} still to be carried out."
        if decisions
        else "Last month's review recorded none, and no older one is open.",
        figures=[listed("open_decisions", "Not carried out", waiting)] if decisions else [],
        tables=decision_table(decisions),
    )


def drift(comparison: MonthComparison, month: Month) -> Section:
    usage, tools = ([d for d in comparison.drift if d.kind == kind] for kind in ("usage", "tools"))
    unsure = {test.agent for test in comparison.usage if test.status == "too_little_data"}
    unsure -= {each.agent for each in usage}
    splits = [_split_row(d.agent, d.split, d.filter) for d in usage if d.split]
    splits += [
        _split_row("All agents", s, month.filter(min_tier=s.min_tier)) for s in comparison.shifts
    ]
    tests = [
        Row(
            cells=[
                test.agent,
                f"{test.min_tier}+",
                _share(test.before),
                _share(test.after),
                f"{_points(test.lower)} to {_points(test.upper)}" if test.before.runs else "",
                test.status.replace("_", " "),
            ],
            filter=test.filter,
        )
        for test in sorted(comparison.usage, key=lambda test: test.status != "drift")
    ]
    rare = _rows(comparison.first_uses)
    causes = ["Who", "Tiers", "Share", "Policy", "Mix", "Behaviour", "Explanation"]
    too_little = "Agents with too little data to tell"
    tested = ["Agent", "Tiers", str(month - 1), str(month), "Change, 95%", "Result"]
    return Section(
        key="drift",
        title="Drift",
        finding=_finding(comparison, len(unsure)),
        consider="A shift that no policy edit explains needs a word with the agent's owner.",
        figures=[
            listed("usage_drift", "Agents whose usage drifted", usage),
            listed("tool_drift", "Changes in tools and targets", tools),
            Figure(key="too_little_data", label=too_little, value=len(unsure)),
        ],
        tables=[
            *table("drift", "Flagged", ["Agent", "Kind", "What changed"], _rows(comparison.drift)),
            *table("causes", "Causes, in percentage points", causes, splits),
            *table("usage", "Each agent's share of higher tiers", tested, tests),
            *table("first_uses", "New, but too rare to flag", ["Agent", "Kind", "What"], rare),
        ],
    )


def _finding(comparison: MonthComparison, unsure: int) -> str:
    if not comparison.shifts:
        return "Too little data to compare usage: this month or the one before has no calls."
    sentences = [
        f"{each.agent} drifted. {each.split.summary}" for each in comparison.drift[:3] if each.split
    ]
    if unsure:
        sentences.append(f"For {unsure} of the agents there is too little data to rule drift out.")
    elif not comparison.drift:
        sentences.append("Every agent's usage is steady.")
    if not_judged := comparison.shifts[0].not_judged:
        sentences.append(
            f"{not_judged:,} calls could not be tiered again, so policy edits may explain more."
        )
    return " ".join(sentences)


def _rows(drifts: Sequence[Drift]) -> list[Row]:
    return [Row(cells=[d.agent, d.kind, d.summary], filter=d.filter) for d in drifts]


def _split_row(who: str, split: Split, calls: dict[str, str]) -> Row:
    parts = map(_points, (split.policy, split.mix, split.behaviour))
    moved = f"{split.before:.1%} → {split.after:.1%}"
    return Row(cells=[who, f"{split.min_tier}+", moved, *parts, split.summary], filter=calls)


def _share(share: Share) -> str:
    runs = f"{share.runs:,} run{'s' * (share.runs != 1)}"
    return f"{share.share:.1%} in {runs}" if share.runs else "no calls"


def _points(change: float) -> str:
    return f"{100 * change:+z.1f}"
