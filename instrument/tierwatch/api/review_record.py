"""A review's decisions and signatures in words, the same wherever it is shown."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

from tierwatch.api.reviews import Amendment, Review, ReviewDecision, Row, Section, Signed, Table


def standing(review: Review) -> str:
    if review.sign_off is None:
        return "Not signed." if review.complete else "Not signed. The month is not over yet."
    recorded = sum(each.signed is not None for each in review.amendments)
    sentences = [f"Signed by {_who_and_when(review.sign_off, review)}."]
    if recorded:
        sentences.append(f"{recorded} amendment{'s' * (recorded > 1)} on record.")
    if len(review.amendments) > recorded:
        sentences.append("Something has changed since, and that amendment is not on record yet.")
    return " ".join(sentences)


def record_sections(review: Review) -> list[Section]:
    decisions = Section(
        key="decisions",
        title="Decisions",
        finding="" if review.decisions else "None recorded.",
        tables=decision_table(review.decisions),
    )
    return [decisions, signing_section(review)]


def signing_section(review: Review) -> Section:
    tables = [_signature("Signature", review.sign_off, review)] if review.sign_off else []
    for number, amendment in enumerate(review.amendments, 1):
        tables += _amendment(f"Amendment {number}", amendment, review)
    return Section(key="sign_off", title="Sign-off", finding=standing(review), tables=tables)


def decision_table(decisions: Sequence[ReviewDecision]) -> list[Table]:
    columns = ["Month", "Decision", "Reason", "Owner", "Due", "Recorded by", "Status"]
    rows = []
    for d in decisions:
        due, status = str(d.due), d.status.replace("_", " ")
        rows.append(Row(cells=[d.month, d.wording, d.reason, d.owner, due, d.decided_by, status]))
    return [Table(key="decisions", title="On record", columns=columns, rows=rows)] if rows else []


def _amendment(title: str, amendment: Amendment, review: Review) -> list[Table]:
    tables = [_signature(title, amendment.signed, review)] if amendment.signed else []
    if amendment.differences:
        title += ": what changed" if amendment.signed else ": not on record yet"
        rows = [Row(cells=[each.label, each.before, each.after]) for each in amendment.differences]
        tables.append(Table(key="amendment", title=title, columns=["What", "Was", "Is"], rows=rows))
    return tables


def _signature(title: str, signed: Signed, review: Review) -> Table:
    facts = {
        "Signed by": _who_and_when(signed, review),
        "Note": signed.note,
        "Digest of the figures": signed.digest,
        "Policy in force": signed.policy_version,
        "Ledger's head": f"entry {signed.ledger_position}, {signed.ledger_hash}",
    }
    rows = [Row(cells=[name, value]) for name, value in facts.items() if value]
    return Table(key="signature", title=title, columns=["Fact", "Value"], rows=rows)


def _who_and_when(signed: Signed, review: Review) -> str:
    return f"{signed.by} on {signed.at.astimezone(ZoneInfo(review.timezone)):%Y-%m-%d at %H:%M %Z}"
