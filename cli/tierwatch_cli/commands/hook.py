"""`tierwatch hook install` and `remove`. The hook itself starts from `__main__`, without Typer."""

import shlex
import shutil
import sysconfig
from pathlib import Path
from typing import Annotated

import typer

from tierwatch.api.logins import saved_login
from tierwatch.hooks import installing
from tierwatch.hooks.hosts import CODEX, HOSTS, Host
from tierwatch.hooks.options import MAX_APPROVAL_TIMEOUT
from tierwatch.hooks.project import find_root
from tierwatch.policy.loader import load_policy
from tierwatch.vocabulary import Mode
from tierwatch_cli.errors import BadInput, Failed
from tierwatch_cli.options import DEFAULT_URL, ModeOption, PolicyFile, Url, connect
from tierwatch_cli.output import print_line

app = typer.Typer(
    help="Check and record the tool calls of Claude Code or Codex.\n\n"
    "Once it is installed, the host runs `tierwatch hook claude-code` or `tierwatch hook codex` "
    "around each call. Add --help to either for its options.",
    no_args_is_help=True,
)

HostName = Annotated[str, typer.Argument(metavar="HOST", help=" or ".join(HOSTS))]
ForUser = Annotated[bool, typer.Option("--user", help="For all your projects, not only this one.")]
File = Annotated[
    Path | None, typer.Option("--file", help="The host's JSON file, if not the usual.")
]


@app.command()
def install(
    host_name: HostName,
    mode: ModeOption = Mode.OBSERVE,
    policy: PolicyFile = None,
    url: Url = DEFAULT_URL,
    agent: Annotated[str, typer.Option(help="By default, the host's name.")] = "",
    approval_timeout: Annotated[
        int, typer.Option(min=0, max=MAX_APPROVAL_TIMEOUT, help="Seconds to wait for a person.")
    ] = 0,
    for_user: ForUser = False,
    file: File = None,
) -> None:
    """Add the hook to the host's settings, or update it. All else in them stays."""
    host, file = _host_and_file(host_name, for_user, file)
    if policy is not None:
        load_policy(policy)
    options = {
        "--mode": mode,
        "--url": connect(url, None).url,
        "--policy": policy and policy.absolute(),
        "--agent": agent,
        "--approval-timeout": approval_timeout,
    }
    words = [str(word) for option in options.items() if option[1] for word in option]
    command = shlex.join([_program(), "hook", host.name, *words])
    enforcing = mode is Mode.ENFORCE
    changed = installing.install(host, file, command, enforcing=enforcing, wait=approval_timeout)
    print_line(f"{'Installed' if changed else 'Already installed'} in {file}, to {mode}.")
    if host is CODEX:
        print_line("Codex skips a new or changed hook until you trust it in /hooks.")
    print_line("Next: run `tierwatch doctor`.")


@app.command()
def remove(host_name: HostName, for_user: ForUser = False, file: File = None) -> None:
    """Take the hook out of the host's settings. All else in them stays."""
    host, file = _host_and_file(host_name, for_user, file)
    changed = installing.remove(host, file)
    print_line(f"Removed from {file}." if changed else f"It was not installed in {file}.")


@app.command()
def token(host_name: HostName, url: Url = DEFAULT_URL) -> None:
    """Print the token that `tierwatch login --hooks` gave this hook, for the host's own log."""
    if not (saved := saved_login(url).hook_tokens.get(host_name)):
        raise Failed(f"{host_name} has no token for {url}: run `tierwatch login --hooks`")
    print_line(saved)


def _host_and_file(name: str, for_user: bool, file: Path | None) -> tuple[Host, Path]:
    if (host := HOSTS.get(name)) is None:
        raise BadInput(f"the host must be {' or '.join(HOSTS)}, not {name!r}")
    if file is not None and (for_user or file.suffix != ".json"):
        raise BadInput("--file takes a .json file, and does not go with --user")
    folder = host.settings_folder(None if for_user else find_root(Path.cwd()))
    return host, file or folder / host.hooks_file


def _program() -> str:
    """The full path of the `tierwatch` program, since the host may have another PATH."""
    found = shutil.which("tierwatch", path=sysconfig.get_path("scripts"))
    if (found := found or shutil.which("tierwatch")) is None:
        raise Failed("the `tierwatch` program is not on PATH: install the package first")
    return str(Path(found).absolute())
