"""The columns that the lists of agents and tools share."""

from tierwatch.api.activity import Tally
from tierwatch.vocabulary import Outcome, Tier
from tierwatch_dashboard.components.markup import chip, link, muted, row, tier_bar, tier_chip
from tierwatch_dashboard.components.wording import ago

HEADINGS = ("Tier mix", "Calls", "T4 and T5", "Unapproved", "Blocked", "Failed", "Last call")
NUMBERS = HEADINGS[1:]


def cells(tally: Tally, **scope: str) -> tuple[object, ...]:
    """Each figure opens onto the calls behind it."""

    def figure(count: int, label: object = "", **narrower: str) -> object:
        return link(label or f"{count:,}", "calls", **scope, **narrower) if count else muted("0")

    risky = tally.by_tier[Tier.T4] + tally.by_tier[Tier.T5]
    return (
        tier_bar(tally.by_tier),
        figure(tally.calls),
        figure(risky, f"{risky:,} ({risky / tally.calls:.1%})", min_tier=Tier.T4),
        figure(tally.unapproved, chip(f"{tally.unapproved:,}", "bad"), unapproved="true"),
        figure(tally.blocked, outcome=Outcome.BLOCKED),
        figure(tally.errors, outcome=Outcome.ERROR),
        ago(tally.last_seen),
    )


def legend() -> object:
    return row(*map(tier_chip, Tier), css="legend")
