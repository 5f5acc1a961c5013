"""The file that `serve --sign-in` reads. It is not part of the policy, which agents can read."""

from collections.abc import Set
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints

from tierwatch.policy.alerting import BaseAddress, WebAddress
from tierwatch.policy.document import PolicyError, read_document
from tierwatch.policy.fields import Duration, PolicySection, one_or_more
from tierwatch.policy.validation import validate
from tierwatch_collector.auth.access import is_loopback
from tierwatch_collector.auth.caller import Role
from tierwatch_collector.common.secret_sources import secret_at

# A person whose groups give several roles gets the first of them.
_STRONGEST_FIRST = Role.ADMIN, Role.APPROVER, Role.AUDITOR, Role.VIEWER


def _encrypted_or_local(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise ValueError("credentials go to this address, so it needs https unless it is loopback")
    return url


def _readable_secret(source: str) -> str:
    if not source.startswith(("env:", "file:")):
        raise ValueError("say where the secret is: env:NAME or file:PATH")
    secret_at(source)
    return source


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[tuple[Text, ...], one_or_more(str)]
RoleName = Literal["admin", "approver", "auditor", "viewer"]


class SignInSettings(PolicySection):
    issuer: Annotated[WebAddress, AfterValidator(_encrypted_or_local)]
    client_id: Text
    client_secret: Annotated[str, AfterValidator(_readable_secret)]
    dashboard_url: Annotated[BaseAddress, AfterValidator(_encrypted_or_local)]
    roles: Annotated[dict[RoleName, Texts], Field(min_length=1)]
    scopes: Texts = ()
    email_claim: Text = "email"
    groups_claim: Text = "groups"
    session_lifetime: Duration = timedelta(hours=12)
    recheck_every: Duration = timedelta(minutes=5)
    hook_agents: Texts = ("claude-code", "codex")
    hook_token_lifetime: Duration = timedelta(days=90)

    def role_for(self, groups: Set[str]) -> Role | None:
        held = {role for role, names in self.roles.items() if not groups.isdisjoint(names)}
        return next((role for role in _STRONGEST_FIRST if role in held), None)


def load_sign_in(path: Path) -> SignInSettings:
    """Raises a PolicyError that lists every problem, each with its line."""
    document = read_document(path)
    settings = validate(document, SignInSettings)
    if settings is None or document.problems:
        raise PolicyError(document.problems)
    return settings
