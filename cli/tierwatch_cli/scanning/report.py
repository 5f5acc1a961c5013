"""Prints a scan, for a person or as JSON."""

import statistics
from collections import Counter
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any

from rich.console import Console
from rich.text import Text

from tierwatch.plain_text import printable
from tierwatch.vocabulary import ApprovalMode, Outcome, Tier
from tierwatch_cli.output import TIER_STYLES, count
from tierwatch_cli.scanning.tally import Finding, Tally
from tierwatch_cli.scanning.tokens import TOKEN_KINDS, ModelTotal
from tierwatch_cli.transcripts.history import History

_BAR_WIDTH = 24
_COMMON_QUESTIONS = 5
_COMMAND_CHARS = 400
_HOST_NAMES = {"claude-code": "Claude Code", "codex": "Codex"}
_OUTCOMES = {Outcome.BLOCKED: "stopped", Outcome.ERROR: "failed", Outcome.UNKNOWN: "no result"}


def as_object(history: History, tally: Tally, models: list[ModelTotal]) -> dict[str, Any]:
    costs = [model.cost for model in models if model.cost is not None]
    return {
        "calls": tally.by_tier.total(),
        "sessions": len(tally.questions_by_session),
        "by_tier": tally.by_tier,
        "unclassified": tally.unclassified,
        "findings": [
            finding._asdict() | {"time": finding.time.isoformat()}
            for finding in sorted(tally.findings)
        ],
        "enforcing": {
            "allowed": tally.allowed,
            "covered_by_earlier_yes": tally.covered,
            "asked_for_run": tally.questions[ApprovalMode.PER_RUN],
            "asked_for_call": tally.questions[ApprovalMode.PER_CALL],
            "refused": tally.refused,
        },
        "tokens": {kind: sum(getattr(model, kind) for model in models) for kind in TOKEN_KINDS},
        "cost": round(sum(costs), 6) if costs and len(costs) == len(models) else None,
        "models": list(map(asdict, models)),
        "transcripts": history.transcripts,
        "torn_lines": history.torn_lines,
        "unreadable": len(history.unreadable),
    }


class Report:
    """The findings come first, so that the summary is what stays on the screen."""

    def __init__(self) -> None:
        self._console = Console(soft_wrap=True, highlight=False)

    def show(self, tally: Tally, models: list[ModelTotal]) -> None:
        for tier in (Tier.T4, Tier.T5):
            if findings := sorted(each for each in tally.findings if each.risk_tier is tier):
                self._findings(tier, findings)
        self._tiers(tally)
        self._enforcing(tally)
        if models:
            self._tokens(models)
        self._line("Nothing was sent anywhere. To be told of such calls as they happen:")
        self._line("  ", ("tierwatch serve", "bold"))
        agent = Counter(agent for agent, _ in tally.questions_by_session).most_common(1)[0][0]
        self._line("  ", (f"tierwatch hook install {agent}", "bold"), ("  # in a project", "dim"))

    def _line(self, *parts: str | tuple[str, str]) -> None:
        """Each part is a text, or a text and its style. No text is read as markup or escapes."""
        styled = (part if isinstance(part, tuple) else (part, "") for part in parts)
        line = Text.assemble(*((printable(text), style) for text, style in styled))
        self._console.print(line)

    def _findings(self, tier: Tier, findings: list[Finding]) -> None:
        self._line((f"{count(len(findings), f'{tier} call')} ({tier.meaning})", "bold"))
        for finding in findings:
            outcome = _OUTCOMES.get(finding.outcome)
            self._line(
                (tier, TIER_STYLES[tier]),
                f"  {finding.time.astimezone():%Y-%m-%d %H:%M}  ",
                (finding.project, "cyan"),
                (f"  {finding.reason}", "dim"),
                f" [{outcome}]" if outcome else "",
            )
            room = self._console.width - 4 if self._console.is_terminal else _COMMAND_CHARS
            self._line("    ", _excerpt(finding, room))
        self._line()

    def _tiers(self, tally: Tally) -> None:
        assert tally.first and tally.last, "a report needs a call"
        calls, sessions = tally.by_tier.total(), tally.questions_by_session
        hosts = " and ".join(sorted({_HOST_NAMES[agent] for agent, _ in sessions}))
        days = dict.fromkeys(f"{time.astimezone():%Y-%m-%d}" for time in (tally.first, tally.last))
        self._line(
            (f"{count(calls, 'tool call')} in {count(len(sessions), 'session')}", "bold"),
            f" of {hosts}",
        )
        self._line((f"{count(len(tally.workspaces), 'project')}, {' to '.join(days)}", "dim"))
        for tier, number in tally.by_tier.items():
            bar = "█" * round(_BAR_WIDTH * number / calls) or "▏" * bool(number)
            self._line(
                "  ",
                (tier, TIER_STYLES.get(tier, "")),
                f" {tier.meaning:9} {number:9,} {number / calls:6.1%}",
                (f"  {bar}".rstrip(), "red" if tier >= Tier.T4 else TIER_STYLES.get(tier, "dim")),
            )
        if tally.unclassified:
            self._line((f"  The tier of {count(tally.unclassified, 'call')} is a guess.", "dim"))
        self._line()

    def _enforcing(self, tally: Tally) -> None:
        self._line(("Enforcing would have", "bold"))
        for words, number in (
            ("let through", tally.allowed),
            ("asked once for the session", tally.questions[ApprovalMode.PER_RUN]),
            ("let through on that yes", tally.covered),
            ("asked for that one call", tally.questions[ApprovalMode.PER_CALL]),
            ("refused", tally.refused),
        ):
            self._line(f"  {words:27}{number:9,}")
        if common := tally.common_questions(_COMMON_QUESTIONS):
            usual = statistics.median_high(tally.questions_by_session.values())
            self._line(f"  A typical session has {count(usual, 'question')}. The most common:")
            for topic, number in common:
                self._line(f"  {number:7,}  ", (topic, "dim"))
        self._line()

    def _tokens(self, models: list[ModelTotal]) -> None:
        width = max(len("Tokens"), *(len(model.model) for model in models))
        is_priced = any(model.cost is not None for model in models)
        headings = f"{'input':>10}{'cached':>8}{'output':>9}" + f"{'list price':>13}" * is_priced
        self._line((f"{'Tokens':{width + 2}}", "bold"), (headings, "dim"))
        for model in models:
            cached = model.cache_read_tokens / max(model.input_tokens, 1)
            cost = "unknown" if model.cost is None else f"${model.cost:,.2f}"
            self._line(
                f"  {model.model:{width}}{_short(model.input_tokens):>10}{cached:8.0%}",
                f"{_short(model.output_tokens):>9}",
                f"{cost:>13}" * is_priced,
            )
        if len(costs := [model.cost for model in models if model.cost is not None]) > 1:
            label = "total" if len(costs) == len(models) else "total of the known"
            self._line(f"  {label:{width + 27}}{f'${sum(costs):,.2f}':>13}")
        if not find_spec("genai_prices"):
            self._line(('  To see their cost: pip install "tierwatch[server]"', "dim"))
        self._line()


def _excerpt(finding: Finding, room: int) -> str:
    """One line of the command. If it is too long, it starts near the part that the reason names."""
    text = " ⏎ ".join(filter(None, map(str.strip, finding.command.split("\n"))))
    named = "".join(finding.reason.split("`")[1:2])
    if len(text) > room and (start := text.find(named)) > room // 2:
        text = f"…{text[start - room // 8 :]}"
    return text if len(text) <= room else f"{text[: room - 1]}…"


def _short(number: int) -> str:
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if number >= size:
            return f"{number / size:.1f}{unit}"
    return str(number)
