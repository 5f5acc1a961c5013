"""One module for each page. A new one is added to the list here."""

from tierwatch_dashboard.pages import (
    agents,
    alerts,
    approvals,
    budgets,
    calls,
    health,
    overview,
    review,
    run,
    tokens,
    tools,
)

# Path, title, Material icon, and the function that draws it.
PAGES = (
    ("", "Overview", "space_dashboard", overview.draw),
    ("alerts", "Alerts", "notifications", alerts.draw),
    ("approvals", "Approvals", "approval", approvals.draw),
    ("calls", "Calls", "list", calls.draw),
    ("run", "Run timeline", "timeline", run.draw),
    ("agents", "Agents", "smart_toy", agents.draw),
    ("tools", "Tools and catalog", "build", tools.draw),
    ("budgets", "Budgets", "savings", budgets.draw),
    ("review", "Monthly review", "fact_check", review.draw),
    ("tokens", "Tokens", "key", tokens.draw),
    ("health", "Health", "monitor_heart", health.draw),
)
