"""The monthly review, as the API gives it."""

from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, StringConstraints, model_validator

from tierwatch.api.backtest import Backtest
from tierwatch.api.base import Model
from tierwatch.api.drift import CallFilter, Drift, Split, UsageTest
from tierwatch.vocabulary import Tier

Action = Literal["keep", "raise", "lower", "forbid", "follow_up"]
ExportFormat = Literal["html", "md", "json", "csv"]
Unit = Literal["count", "share"]
Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=300)]
Note = Annotated[str, StringConstraints(strip_whitespace=True, max_length=4_000)]
_REQUIRED = StringConstraints(min_length=1)


def show(value: float | None, unit: Unit) -> str:
    if value is None:
        return "none"
    if unit == "count":
        return f"{value:,.0f}"
    return "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


class Figure(Model):
    key: str
    label: str
    unit: Unit = "count"
    value: float | None
    """Null when there was nothing to take a share of."""
    earlier: dict[str, float | None] = {}
    """By month, oldest first."""
    filter: CallFilter | None = None
    """A filter for the calls behind the figure. It is null if the figure is not about calls."""
    attention: bool = False


class Row(Model):
    cells: list[str | int]
    filter: CallFilter | None = None


class Table(Model):
    key: str
    title: str
    columns: list[str]
    rows: list[Row]
    left_out: int = 0
    """Rows beyond those given."""


class Section(Model):
    key: str
    title: str
    finding: str = ""
    consider: str = ""
    figures: list[Figure] = []
    tables: list[Table] = []


class DecisionRequest(Model):
    model_config = ConfigDict(extra="forbid")

    action: Action
    tool_name: Line = ""
    """`mcp.<server>.*` with `keep` records that a catalog entry was reviewed."""
    command: Line = ""
    """In place of a tool: a pattern for shell commands, such as `npm publish*`."""
    tier: Tier | None = None
    """For `raise` and `lower`."""
    owner: Annotated[Line, _REQUIRED]
    reason: Annotated[Note, _REQUIRED]
    due: date

    @property
    def subject(self) -> str:
        return self.tool_name or self.command

    @property
    def new_tier(self) -> Tier | None:
        return Tier.T5 if self.action == "forbid" else self.tier

    @property
    def wording(self) -> str:
        verb = self.action.replace("_", " ")
        return f"{verb} {self.subject}{f' to {self.tier}' if self.tier else ''}".strip()

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.action in ("raise", "lower")) != (self.tier is not None):
            raise ValueError("raise and lower need a tier, and the other actions take none")
        if self.tool_name and self.command:
            raise ValueError("name a tool or a command, not both")
        if self.new_tier and not self.subject:
            raise ValueError(f"to {self.action}, name a tool or a command")
        if not self.subject.isprintable():
            raise ValueError("the tool or command holds a line break or a hidden character")
        return self


class ReviewDecision(DecisionRequest):
    id: str
    month: str
    decided_by: str
    decided_at: datetime
    status: Literal["open", "overdue", "carried_out", "superseded", "withdrawn"] = "open"
    """A tier decision is carried out once the policy in force says so."""
    closed_by: str = ""
    note: str = ""


class Closing(Model):
    status: Literal["carried_out", "withdrawn"]
    note: Note = ""


class Patch(Model):
    diff: str
    """For `patch -p1` in the policy file's folder. Empty when there is nothing to change."""
    notes: list[str]
    backtest: Backtest | None
    """The backtest of the patched policy, on the month's calls."""


class Signature(Model):
    digest: Line
    """The review's `digest` as the signer saw it, so that nobody signs figures unseen."""
    note: Note = ""


class Difference(Model):
    label: str
    before: str
    after: str


class Signed(Model):
    by: str
    at: datetime
    note: str
    digest: str
    policy_version: str
    ledger_position: int
    ledger_hash: str
    """The ledger's head just before this was entered."""


class Amendment(Model):
    differences: list[Difference]
    """The differences from the signed review, or from the previous amendment."""
    digest: str
    signed: Signed | None = None
    """Null until someone puts it on record."""


class Review(Model):
    month: str
    timezone: str
    since: datetime
    until: datetime
    complete: bool
    calls: int
    by_tier: dict[Tier, int]
    earlier_by_tier: dict[str, dict[Tier, int]]
    filter: CallFilter
    policy_version: str
    """The version of the policy that judged the month's last call."""
    drift: list[Drift]
    """Only what is flagged."""
    usage: list[UsageTest]
    shifts: list[Split]
    """The changes in tier shares, for all agents together."""
    sections: list[Section]
    """In the order in which to read them."""
    decisions: list[ReviewDecision]
    earlier_decisions: list[ReviewDecision]
    """Last month's, and older ones that are still open."""
    digest: str = ""
    sign_off: Signed | None = None
    amendments: list[Amendment] = []
