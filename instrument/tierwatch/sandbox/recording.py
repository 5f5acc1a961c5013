"""A confined command as a run with one call, recorded from outside."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from tierwatch.children import environment_without
from tierwatch.conventions.sources import Source
from tierwatch.decision.toolcall import ToolCall
from tierwatch.library.calls import Call
from tierwatch.library.runs import run
from tierwatch.library.runtime import current_runtime
from tierwatch.log import logger
from tierwatch.plain_text import printable
from tierwatch.sandbox.credentials import without_secrets
from tierwatch.sandbox.planning import Confinement, plan
from tierwatch.sandbox.running import find_bubblewrap, run_confined


class _SandboxedCall(Call):
    source = Source.SANDBOX


class CommandFailed(Exception):
    """Ends the call and its run as errors."""


def run_recorded(command: Sequence[str], confinement: Confinement, run_id: str, user: str) -> int:
    """The command's exit status. Raises SandboxError if it could not be confined."""
    find_bubblewrap()
    runtime = current_runtime()
    environment = without_secrets(
        environment_without(runtime.settings.token),
        runtime.policy_watch.current.ours.redactor,
        confinement.kept_variables,
    )
    with ExitStack() as cleanup:
        layout = plan(confinement, cleanup)
        for notice in layout.notices:
            logger().warning("%s", printable(notice))
        oracles, status = confinement.oracles(), 0
        stated = ToolCall("shell", {"command": shlex.join(command)})
        with suppress(CommandFailed), run(run_id, user=user), _SandboxedCall(stated):
            status = run_confined(command, confinement, layout, environment)
            if created := sorted(map(str, confinement.oracles() - oracles)):
                logger().error(problem := f"the command created oracle paths: {created!r}")
                raise CommandFailed(problem)
            if status:
                raise CommandFailed(f"exit status {status}")
    return status
