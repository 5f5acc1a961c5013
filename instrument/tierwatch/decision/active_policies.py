"""Chooses the policies that apply, from the caller's own and what is known of the server's."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tierwatch.decision.assessor import Assessor
from tierwatch.decision.context import Policies
from tierwatch.log import logger

if TYPE_CHECKING:
    from tierwatch.api.policy_cache import ServedPolicy
    from tierwatch.policy.model import Policy


def active_policies(
    own: Policy | None,
    served: ServedPolicy | None,
    parse: Callable[[str], Policy],
    *,
    environment: str,
    workspace: str,
    fallback: Policy | None = None,
) -> Policies:
    """If no other policy can be read, calls are tagged by `fallback` or by the default policy."""
    # A token's environment outranks the one that the caller gives, as it does on the server.
    environment = (served and served.environment) or environment

    def assessor(policy: Policy, *, assumed: bool) -> Assessor:
        return Assessor(policy, environment=environment, workspace=workspace, assumed=assumed)

    servers = None
    if served is not None and served.text:
        try:
            servers = assessor(parse(served.text), assumed=not served.version)
        except ValueError as error:
            logger().warning("tierwatch cannot read the server's policy; is it newer? %s", error)
    ours = servers if own is None else assessor(own, assumed=False)
    return Policies(
        ours or assessor(fallback or parse("{}"), assumed=True),
        servers,
        unreadable=served is not None and servers is None,
        token_agent="" if served is None else served.agent,
    )
