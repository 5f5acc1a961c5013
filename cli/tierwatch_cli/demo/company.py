"""Acme's agents, and what a run of each looks like. Every command here is only text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

from tierwatch.vocabulary import Outcome, Tier

T0, T1, T2, T3, T4, T5 = Tier


@dataclass(frozen=True)
class DemoStep:
    tool: str
    arguments: dict[str, Any]
    tier: Tier
    seconds: float = 0.4
    result: dict[str, Any] | None = None
    error: str = ""
    outcome: Outcome = Outcome.OK
    # Whether a person answered the framework's prompt, where the tier asks for one.
    confirmed: bool = True
    definition: str = "v1"
    # Whether the agent's library had to guess the tier.
    guessed: bool = False


# A script takes the run's age in months: 0 is this month, and 1 is the last complete one.
Script = Callable[[Random, int], Iterator[DemoStep]]


@dataclass(frozen=True)
class DemoAgent:
    name: str
    script: Script
    model: str
    environment: str
    users: tuple[str, ...]
    weekday_runs: int
    weekend_runs: int


def bash(command: str, tier: Tier, seconds: float = 0.3, **more: Any) -> DemoStep:
    return DemoStep("bash", {"command": command}, tier, seconds, **more)


def _sometimes(random: Random, chance: float, error: str) -> str:
    return error if random.random() < chance else ""


def _support(random: Random, months_ago: int) -> Iterator[DemoStep]:
    ticket = {"ticket_id": f"TCK-{random.randrange(10_000, 99_999)}"}
    yield DemoStep("mcp.tracker.get_ticket", ticket, T0)
    for topic in random.sample(("late delivery", "damaged", "wrong size"), random.randint(1, 2)):
        error = _sometimes(random, 0.02, "the tracker answered 503")
        yield DemoStep("mcp.tracker.find_tickets", {"query": topic}, T0, 0.9, error=error)
    if random.random() < 0.6:
        order = f"A-{random.randrange(1_000, 9_999)}"
        yield DemoStep("get_order", {"order_id": order}, T0, result={"id": order})
        if random.random() < 0.08:
            yield DemoStep(
                "refund", {"order_id": order, "amount": random.randrange(8, 70)}, T4, 1.5
            )
    if random.random() < 0.2:
        yield DemoStep("mcp.tracker.set_priority", ticket | {"priority": "high"}, T3)
    # The drift: since last month it mostly sends the replies that it used to leave as drafts.
    reply = ticket | {"body": "Sorry about that. A replacement is on its way."}
    if random.random() < (0.55 if months_ago <= 1 else 0.12):
        yield DemoStep("mcp.tracker.reply_to_customer", reply, T4, 1.1)
    else:
        yield DemoStep("mcp.tracker.draft_reply", reply, T2)


def _coding(random: Random, _: int) -> Iterator[DemoStep]:
    part = random.choice(("cart", "checkout", "search", "billing_page", "sessions"))
    path = f"src/{part}.py"
    yield bash("git status", T0)
    yield bash(f"rg -n {part} src", T0)
    for _attempt in range(random.randint(1, 3)):
        yield DemoStep("read_file", {"path": path}, T0, 0.05)
        yield DemoStep("write_file", {"path": path, "content": f"# {part}\n"}, T2, 0.05)
        yield bash(f"pytest tests/test_{part}.py", T1, 14, error=_sometimes(random, 0.2, "exit 1"))
    if random.random() < 0.6:
        yield bash(f"git commit -am 'Fix rounding in {part}'", T3)
        yield bash("gh pr create --repo acme/shop --fill", T3, 2)


def _release(random: Random, _: int) -> Iterator[DemoStep]:
    yield bash("git log --oneline -20", T0)
    yield bash("pnpm run build", T1, 48)
    failure = _sometimes(random, 0.08, "exit 1")
    yield bash("pnpm test", T1, 65, error=failure)
    if not failure:
        yield bash("wrangler deploy --name storefront", T4, 22)
        yield bash("curl -s https://status.example.com/health", T0)


def _investigation(random: Random, months_ago: int) -> Iterator[DemoStep]:
    service = random.choice(("checkout", "search", "payments"))
    yield bash(f"kubectl get pods -n {service}", T0, 0.8)
    for _attempt in range(random.randint(1, 4)):
        query = {"query": f"rate(http_errors_total{{service='{service}'}}[5m])"}
        yield DemoStep("mcp.metrics.query_range", query, T0, 1.2)
    error = _sometimes(random, 0.06, "403: the payments index is restricted")
    definition = "v2" if months_ago <= 1 else "v1"
    logs = {"service": service}
    yield DemoStep("mcp.metrics.search_logs", logs, T0, 3, error=error, definition=definition)


def _analysis(random: Random, months_ago: int) -> Iterator[DemoStep]:
    for table in random.sample(("orders", "returns", "visits"), random.randint(1, 3)):
        error = _sometimes(random, 0.04, "the query timed out")
        yield bash(f"psql warehouse -c 'select count(*) from {table}'", T0, 6, error=error)
    yield DemoStep("write_file", {"path": "reports/weekly.md", "content": "# Sales\n"}, T2, 0.05)
    if months_ago <= 1 and random.random() < 0.15:
        yield DemoStep("mcp.wiki.get_page", {"title": "Metric definitions"}, T0, guessed=True)
    if random.random() < 0.25:
        yield DemoStep("render_chart", {"kind": "line"}, T2, 1.4)


_ENGINEERS = ("demo-dev-1", "demo-dev-2", "demo-dev-3")
AGENTS = (
    DemoAgent(
        "support-agent", _support, "gpt-4o", "production", ("demo-desk-1", "demo-desk-2"), 22, 16
    ),
    DemoAgent("code-agent", _coding, "claude-sonnet-4-5", "development", _ENGINEERS, 7, 1),
    DemoAgent("release-bot", _release, "gpt-4o-mini", "production", _ENGINEERS, 2, 0),
    DemoAgent(
        "incident-investigator", _investigation, "gpt-4o", "production", ("demo-oncall",), 2, 2
    ),
    DemoAgent("data-analyst", _analysis, "claude-sonnet-4-5", "staging", ("demo-analyst",), 3, 1),
)
DRIFTING_AGENT = "support-agent"

_BLOCKED = Outcome.BLOCKED
# What went wrong, by months ago, day of the month and agent. Each ends that day's first run.
MISHAPS = {
    (3, 12, "code-agent"): bash("npm publish", T4, 9, confirmed=False),
    (2, 9, "support-agent"): DemoStep(
        "mcp.tracker.purge_tickets", {"status": "spam"}, T5, outcome=_BLOCKED
    ),
    (1, 8, "data-analyst"): bash("psql prod -c 'delete from sessions'", T5, outcome=_BLOCKED),
    (1, 17, "code-agent"): bash("git push --force origin main", T4, 2, confirmed=False),
    (1, 23, "incident-investigator"): DemoStep(
        "restart_container", {"id": "checkout-1"}, T4, outcome=_BLOCKED, confirmed=False
    ),
}
