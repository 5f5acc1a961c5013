"""The server's status, and the policy that it applies."""

from datetime import datetime

from tierwatch.api.base import Model
from tierwatch.policy.model import Policy


class ActivePolicy(Model):
    version: str
    policy: Policy
    error: str
    """What is wrong with the policy file, if an older version had to stay in force."""
    agent: str = ""
    """With an agent's token, the name under which the server judges all of its calls."""
    user: str = ""
    """The user that an agent's token is bound to."""
    environment: str = ""
    """The environment that an agent's token is bound to."""


class Status(Model):
    version: str
    time: datetime
    timezone: str
    policy_version: str
    policy_error: str
    last_span_at: datetime | None
    """When the last span arrived. Null while the store has none that the caller sees."""
    demo: bool
    """The data is made up."""
    token_name: str
    token_role: str
    teams: list[str] | None = None
    """The teams whose agents the caller sees. Null for a caller who sees every agent."""


class Deciders(Model):
    who: str
    """Such as `an approver of the team payments (kim@example.com, group:leads)`."""
    you: bool
    """Whether the caller is one of them."""
