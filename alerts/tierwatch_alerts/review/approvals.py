"""The sections on people's approvals. A request belongs to the month in which it was made."""

from collections import Counter, defaultdict
from statistics import median
from zoneinfo import ZoneInfo

from tierwatch.api.approvals import Approval
from tierwatch.api.reviews import Row, Section
from tierwatch.vocabulary import Tier, Verdict
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.review.data import ReviewData, listed, ratio, table

# Fewer answers than this show no pattern.
_ENOUGH_ANSWERS = 20
_BUSY_DAY, _QUICK_SECONDS, _HIGH_APPROVAL_RATE = 50, 5, 0.99


def t4_approvals(data: ReviewData) -> Section:
    def granted(month: Month) -> int:
        return sum(each.state != "rejected" for each in _answered(data, month, Tier.T4))

    t4 = {"risk_tier": Tier.T4.value}
    verified = t4 | {"approval_verdict": Verdict.VERIFIED.value}
    attested = t4 | {"approval_verdict": Verdict.ATTESTED.value}
    return Section(
        key="t4_approvals",
        title="T4 approvals",
        consider="If there are too many, split the workflow, or have the agent leave a draft.",
        figures=[
            data.count("t4_calls", "T4 calls", None, **t4),
            data.figure("t4_granted", "Approvals given by a person", granted, verified),
            data.count("t4_verified", "Calls that such an approval covered", None, **verified),
            data.count("t4_attested", "Calls with only a framework's record", None, **attested),
        ],
        tables=data.breakdown("t4_tools", "T4 calls", data.cells, ("agent", "tool_name"), **t4),
    )


def t3_rejections(data: ReviewData) -> Section:
    def answered(month: Month) -> int:
        return len(_answered(data, month, Tier.T3))

    def rejected(month: Month) -> list[Approval]:
        return [each for each in _answered(data, month, Tier.T3) if each.state == "rejected"]

    reasons = defaultdict(list)
    for each in rejected(data.month):
        reasons[each.agent, each.requested_tool, each.note].append(each)
    rows = [
        Row(
            cells=[*key, len(alike)],
            filter=data.month.filter(
                agent=key[0],
                tool_name=key[1],
                risk_tier=Tier.T3,
                agent_run_id=alike[0].agent_run_id if len(alike) == 1 else "",
            ),
        )
        for key, alike in sorted(reasons.items(), key=lambda pair: -len(pair[1]))
    ]
    t3 = {"risk_tier": Tier.T3.value}
    return Section(
        key="t3_rejections",
        title="T3 rejection rate",
        consider="A high rate means an unclear policy, or an agent that writes too much.",
        figures=[
            data.count("t3_calls", "T3 calls", None, **t3),
            data.figure("t3_answered", "Requests answered", answered, t3),
            data.figure(
                "t3_rejection_rate",
                "Share of them rejected",
                lambda month: ratio(len(rejected(month)), answered(month)),
                t3 | {"approval_verdict": Verdict.REJECTED},
                unit="share",
                warn_above=0.2,
            ),
        ],
        tables=table("t3_reasons", "Reasons given", ["Agent", "Tool", "Reason", "Times"], rows),
    )


def fatigue(data: ReviewData) -> Section:
    by_person = defaultdict(list)
    for each in _answered(data, data.month, *Tier):
        by_person[each.decided_by].append(each)
    ranked = sorted(by_person.items(), key=lambda pair: -len(pair[1]))
    rows = [_approver(person, answers, ZoneInfo(data.month.zone)) for person, answers in ranked]
    columns = ["Approver", "Answers", "Busiest day", "Median seconds", "Approved", "Signs"]
    return Section(
        key="fatigue",
        title="Approval fatigue",
        consider="Someone who approves nearly everything, at once, may have stopped reading.",
        figures=[
            data.figure("answers", "Requests answered", lambda m: len(_answered(data, m, *Tier))),
            listed(
                "tired_approvers", "Approvers with signs of it", [r for r in rows if r.cells[-1]]
            ),
        ],
        tables=table("approvers", "Approvers", columns, rows),
    )


def _answered(data: ReviewData, month: Month, *tiers: Tier) -> list[Approval]:
    return [a for a in data.approvals.get(month, ()) if a.decided_at and a.risk_tier in tiers]


def _approver(person: str, answers: list[Approval], zone: ZoneInfo) -> Row:
    times = [(each.requested_at, each.decided_at) for each in answers if each.decided_at]
    busiest = max(Counter(decided.astimezone(zone).date() for _, decided in times).values())
    seconds = median((decided - asked).total_seconds() for asked, decided in times)
    rate = sum(each.state != "rejected" for each in answers) / len(answers)
    signs = {
        "high volume": busiest >= _BUSY_DAY,
        "very quick": seconds < _QUICK_SECONDS,
        "almost never rejects": rate >= _HIGH_APPROVAL_RATE,
    }
    shown = [sign for sign in signs if signs[sign] and len(answers) >= _ENOUGH_ANSWERS]
    return Row(
        cells=[person, len(answers), busiest, round(seconds), f"{rate:.0%}", ", ".join(shown)]
    )
