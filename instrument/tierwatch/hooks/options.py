"""What the hook's command line and the TIERWATCH_* variables say."""

import argparse
import os
from pathlib import Path
from typing import NamedTuple, NoReturn

from tierwatch.hooks.hosts import HOSTS, Host
from tierwatch.vocabulary import Mode

# The hook must end within this many seconds, not counting a wait for approval.
DEADLINE = 8.0
# Both hosts give up on a hook after 600 s, and then run the call.
MAX_APPROVAL_TIMEOUT = 540


class HookError(Exception):
    """The hook cannot do its work. Its text is fit to show to a person."""


class HookOptions(NamedTuple):
    host: Host
    enforcing: bool
    policy: Path | None
    url: str
    token: str
    agent: str
    approval_timeout: float


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HookError(message)


def variable(name: str) -> str:
    return os.environ.get(f"TIERWATCH_{name}", "").strip()


def means_to_enforce(arguments: list[str]) -> bool:
    """Find the mode even if the command line is invalid: a typo must not turn enforcing off."""
    words = [word.strip().lower() for argument in arguments for word in argument.split("=", 1)]
    stated = [
        word for flag, word in zip(words, [*words[1:], "?"], strict=False) if flag == "--mode"
    ]
    if stated:
        return stated[-1] != Mode.OBSERVE
    return Mode.ENFORCE in words or variable("MODE").lower() not in ("", Mode.OBSERVE)


def parse_options(arguments: list[str]) -> HookOptions:
    parser = _Parser(
        prog="tierwatch hook",
        description="Check or record the tool call that a coding agent gives on standard input.",
        allow_abbrev=False,
        # Finding the terminal's width would import shutil, and three compressors with it.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=80),
    )
    parser.add_argument("host", choices=HOSTS)
    parser.add_argument("--policy", metavar="FILE", help="a policy file or a manifest")
    parser.add_argument("--mode", metavar="MODE", help="observe (the default) or enforce")
    parser.add_argument("--url", help="the server's address")
    parser.add_argument("--token", help="from `tierwatch token create`")
    parser.add_argument("--agent", metavar="NAME", help="by default, the host's name")
    parser.add_argument(
        "--approval-timeout", type=float, default=0, metavar="SECONDS", help="wait for a person"
    )
    given = parser.parse_args(arguments)

    mode = (variable("MODE") or Mode.OBSERVE) if given.mode is None else given.mode
    if mode.strip().lower() not in list(Mode):
        raise HookError(f"the mode must be observe or enforce, not {mode!r}")
    if not 0 <= given.approval_timeout <= MAX_APPROVAL_TIMEOUT:
        raise HookError(f"--approval-timeout must be from 0 to {MAX_APPROVAL_TIMEOUT} seconds")
    policy = given.policy or variable("POLICY")
    return HookOptions(
        host=HOSTS[given.host],
        enforcing=mode.strip().lower() == Mode.ENFORCE,
        policy=Path(policy) if policy else None,
        url=given.url or variable("ENDPOINT"),
        token=given.token or variable("TOKEN"),
        agent=given.agent or variable("AGENT") or given.host,
        approval_timeout=given.approval_timeout,
    )
