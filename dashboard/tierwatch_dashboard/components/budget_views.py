"""A budget's use, as a labelled bar."""

from markupsafe import Markup

from tierwatch.api.budgets import BudgetUse, Spender
from tierwatch_dashboard.markup import bar, muted, row, tag


def most_used_first(uses: list[BudgetUse]) -> list[BudgetUse]:
    return sorted(uses, key=lambda use: -_share(use, use.spenders[0]) if use.spenders else 1)


def _share(use: BudgetUse, spender: Spender) -> float:
    # When the limit is zero, any use counts as the whole budget.
    return spender.used / use.bound if use.bound else float(spender.used > 0)


def gauge(label: object, use: BudgetUse, spender: Spender) -> Markup:
    share = _share(use, spender)
    tone = {"within": "info", "warn": "warn", "over": "bad"}[spender.standing]
    amount = muted(f"{spender.description} · {'incomplete' if use.incomplete else f'{share:.0%}'}")
    return tag("div", row(label, amount), bar(share, tone), css="gauge")
