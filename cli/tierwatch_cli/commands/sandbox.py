"""`tierwatch sandbox`."""

from pathlib import Path
from typing import Annotated

import typer

from tierwatch.api.logins import logins_folder
from tierwatch.api.owner import owner_tokens_folder
from tierwatch.decision.checks.limits import agent_policy
from tierwatch.decision.login import login_name
from tierwatch.export.folders import spool_root
from tierwatch.library.runtime import current_runtime
from tierwatch.policy.loader import policy_files
from tierwatch.policy.model import Policy, Zones
from tierwatch.sandbox.layout import SandboxError, real
from tierwatch.sandbox.planning import Confinement
from tierwatch.sandbox.recording import run_recorded
from tierwatch.vocabulary import Mode
from tierwatch_cli.errors import Failed
from tierwatch_cli.options import DEFAULT_DATA, DEFAULT_URL, Data, PolicyFile, Token, Url
from tierwatch_cli.output import print_error
from tierwatch_cli.recording import Agent, RunId, User, start_recording


def sandbox(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    policy: PolicyFile = None,
    share_network: Annotated[
        bool, typer.Option("--share-network", help="Allow the whole network, loopback too.")
    ] = False,
    keep_env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Pass on this variable, though it is a credential."),
    ] = None,
    hide: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Hide this file or folder too.")
    ] = None,
    data: Data = DEFAULT_DATA,
    agent: Agent = "sandbox",
    run: RunId = "",
    user: User = "",
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Run a command that can write only to the policy's permitted paths, with no network."""
    # The sandbox enforces the zones in any mode, and the command itself is only recorded.
    start_recording(agent=agent, endpoint=url, token=token, policy=policy, mode=Mode.OBSERVE)
    active = _active_policy(has_own=policy is not None)
    if active.zones is None:
        print_error("the policy has no zones, so nothing can be written. Give one with --policy.")
    limits = agent_policy(agent, active)
    if limits and limits.network and not share_network:
        print_error(
            "the sandbox cannot filter by host, so the network is off. See --share-network."
        )
    confinement = Confinement(
        zones=active.zones or Zones(),
        workspace=real(current_runtime().settings.workspace),
        policy_files=policy_files(policy) if policy else (),
        hidden=[
            data,
            owner_tokens_folder(),
            logins_folder(),
            spool_root(url, token).parent,
            *(hide or ()),
        ],
        kept_variables=keep_env or (),
        share_network=share_network,
    )
    try:
        raise typer.Exit(run_recorded(command, confinement, run, user.strip() or login_name()))
    except SandboxError as error:
        raise Failed(str(error)) from error


def _active_policy(*, has_own: bool) -> Policy:
    watch = current_runtime().policy_watch
    if not has_own:
        watch.await_first_answer()
        if watch.current.unreadable:
            raise Failed("The server's policy cannot be read, so its zones are not known.")
    return watch.current.ours.policy
