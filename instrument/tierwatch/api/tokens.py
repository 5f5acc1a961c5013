"""Named tokens, and the machines that use them."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, model_validator

from tierwatch.api.base import Model


def _checked_name(name: str) -> str:
    if name != name.strip() or not name.isprintable():
        raise ValueError("it must be printable, with no space at either end")
    return name


Name = Annotated[str, Field(max_length=200), AfterValidator(_checked_name)]


class TokenGrant(Model):
    """What a token lets its holder be. The bound values outrank what a span or a request says."""

    name: Annotated[Name, Field(min_length=1)]
    role: Literal["agent", "viewer", "auditor", "approver", "admin"]
    agent: Name = ""
    """The agent that an `agent` token reports as. By default it is the token's name."""
    user: Name = ""
    """The person whose token it is. An agent's calls are recorded as theirs."""
    environment: Name = ""
    """The only environment that an `agent` token reports from."""
    expires_at: AwareDatetime | None = None


class NewToken(TokenGrant):
    # A misspelt field would otherwise give a token that is bound to less than was meant.
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="after")
    def _only_agents_report(self) -> Self:
        if self.role != "agent" and (self.agent or self.environment):
            raise ValueError("only a token with the role agent has an agent or an environment")
        return self


class Token(TokenGrant):
    id: str
    """Names the token in the ledger. It is no secret."""
    created_at: datetime
    created_by: str


class CreatedToken(Token):
    token: str
    """The secret. It is shown only this once."""


class ListedToken(Token):
    expired: bool
    last_used_at: datetime | None


class Machine(Model):
    """A machine that has used an `agent` token."""

    name: str
    """As the machine states it. A stock exporter states none."""
    agent: str
    user: str
    last_seen_at: datetime
    stopped: bool
    """Whether it has been quiet for longer than `quiet_for`."""
