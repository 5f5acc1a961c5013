"""The columns that the lists of agents and tools share."""

from tierwatch.api.activity import CallCounts
from tierwatch.vocabulary import Outcome, Tier
from tierwatch_dashboard.components.formats import ago
from tierwatch_dashboard.markup import chip, link, muted, row, tier_bar, tier_chip

HEADINGS = ("Tier mix", "Calls", "T4 and T5", "Unapproved", "Blocked", "Failed", "Last call")
NUMBERS = HEADINGS[1:]


def cells(activity: CallCounts, **scope: str) -> tuple[object, ...]:
    """One row's cells. Each number links to the calls that it counts."""

    def figure(count: int, label: object = "", **narrower: str) -> object:
        return link(label or f"{count:,}", "calls", **scope, **narrower) if count else muted("0")

    risky = activity.by_tier[Tier.T4] + activity.by_tier[Tier.T5]
    return (
        tier_bar(activity.by_tier),
        figure(activity.calls),
        figure(risky, f"{risky:,} ({risky / activity.calls:.1%})", min_tier=Tier.T4),
        figure(activity.unapproved, chip(f"{activity.unapproved:,}", "bad"), unapproved="true"),
        figure(activity.blocked, outcome=Outcome.BLOCKED),
        figure(activity.errors, outcome=Outcome.ERROR),
        ago(activity.last_seen),
    )


def legend() -> object:
    return row(*map(tier_chip, Tier), css="legend")
