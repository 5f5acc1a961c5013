"""What the server tells `tierwatch doctor`. An agent's token may ask too."""

from datetime import datetime

from tierwatch.api.base import Model


class Checkup(Model):
    version: str
    time: datetime
    token_name: str
    token_role: str
    data_folder: str
    """Where the server keeps its tokens, on its own machine."""
    token_damage: list[str] = []
    """What cannot be read in the file of tokens."""
    store_problems: list[str] = []
    """What the store has lost, and what to run."""


class Receipt(Model):
    stored: bool


class BlindSpot(Model):
    """Tools of one agent whose latest call came without its arguments."""

    agent: str
    scope: str
    """The instrumentation scope of those calls' spans."""
    tools: list[str]


class BlindSpots(Model):
    items: list[BlindSpot]
