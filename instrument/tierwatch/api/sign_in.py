"""Signing a person in with the company's identity provider."""

import re
import secrets
from datetime import datetime
from typing import Annotated

from pydantic import Field, StringConstraints

from tierwatch.api.base import Model

SESSION_PREFIX = "tws_"
# The provider sends the browser to this path of the dashboard.
CALLBACK_PATH = "/sign-in/callback"
# A person has this long to sign in at the provider.
ATTEMPT_SECONDS = 600
_STATE = r"[0-9a-f]{32}(?:-([0-9]{4,5}))?"


def new_state(loopback_port: int | None) -> str:
    """A command's state ends in its port, so that the dashboard can send the browser on to it."""
    return secrets.token_hex(16) + (f"-{loopback_port}" if loopback_port else "")


def loopback_port_in(state: str) -> str | None:
    found = re.fullmatch(_STATE, state)
    return found and found[1]


class SignInRequest(Model):
    loopback_port: Annotated[int, Field(ge=1024, le=65_535)] | None = None
    """For a command: the port of 127.0.0.1 on which it waits for the browser."""
    read_only: bool = False
    """An admin's session then has the role `auditor`, and an approver's the role `viewer`."""


class StartedSignIn(Model):
    url: str
    """Where the person signs in."""
    state: str
    attempt: str
    """Keep this secret, and send it with the provider's answer."""


class SignInAnswer(Model):
    attempt: Annotated[str, StringConstraints(max_length=2_000)]
    state: Annotated[str, StringConstraints(pattern=f"^{_STATE}$")]
    code: Annotated[str, StringConstraints(pattern="^[ -~]+$", max_length=8_000)]


class NewSession(Model):
    token: str
    """Send it as a bearer token. It is shown only here."""
    name: str
    role: str
    expires_at: datetime


class ThisMachine(Model):
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,64}$")]


class HookTokens(Model):
    by_agent: dict[str, str]
    """A token for each coding agent. They are shown only here."""
    expires_at: datetime
