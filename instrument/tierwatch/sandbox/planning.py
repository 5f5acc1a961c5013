"""Puts zones and credentials together into one layout."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tierwatch.policy.model import Zones
from tierwatch.sandbox import credentials
from tierwatch.sandbox.layout import Layout, PathAccess, SandboxError, real
from tierwatch.sandbox.zones import matches, open_zones, protect


@dataclass(frozen=True, kw_only=True)
class Confinement:
    zones: Zones
    # This path has no symbolic links in it.
    workspace: Path
    # The files that the zones came from, which the command must not rewrite for its next run.
    policy_files: Sequence[Path] = ()
    # Our own folders, and whatever else the user asked to have hidden.
    hidden: Sequence[Path] = ()
    kept_variables: Sequence[str] = ()
    share_network: bool = False

    def oracles(self) -> set[Path]:
        return matches(self.zones.oracle_paths, self.workspace)


def plan(confinement: Confinement, cleanup: ExitStack) -> Layout:
    """`cleanup` removes what had to be created for the mounts."""
    layout, workspace, homes = Layout(cleanup), confinement.workspace, credentials.home_folders()
    open_zones(layout, confinement.zones, workspace, homes)
    for folder in credentials.RUNTIME_FOLDERS:
        layout[real(folder)] = PathAccess.HIDDEN
    if confinement.share_network:
        layout[real("/etc/resolv.conf")] = PathAccess.READ  # Often a link into /run.
    policy_files = [file.absolute() for file in confinement.policy_files]
    protect(layout, [*sorted(confinement.oracles()), *policy_files])

    hidden = set(map(real, confinement.hidden))
    for path in hidden:
        layout.reserve(path)
    writable = layout.paths_with(PathAccess.WRITE)
    elsewhere = [path for path in writable if not path.is_relative_to(workspace)]
    hidden |= set(map(real, credentials.secret_paths([workspace, *elsewhere], homes)))
    for path in sorted(hidden):
        if workspace.is_relative_to(path):
            raise SandboxError(f"the working folder cannot be in {path}, which must be hidden")
        layout.restrict(path, PathAccess.HIDDEN)
    return layout
