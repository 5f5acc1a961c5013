"""What the classifier says about one call."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from tierwatch.vocabulary import ApprovalMode, Basis, Operation, Tier

# Listed among the hosts when a part of the call is unknown, and so may do anything, anywhere.
ANY_HOST = "*"


class Axes(NamedTuple):
    """The five questions that explain a tier. Each lists its safest answer first."""

    target: Literal["workspace", "host", "shared", "production"] = "workspace"
    direction: Literal["read", "write"] = "read"
    reversibility: Literal["reversible", "irreversible"] = "reversible"
    externality: Literal["internal", "external"] = "internal"
    confidentiality: Literal["ordinary", "personal", "secret"] = "ordinary"


# A frozen dataclass is slow to build. Results are shared, so never assign to a field.
@dataclass(slots=True, unsafe_hash=True)
class Classification:
    risk_tier: Tier
    target: str
    basis: Basis
    reason: str
    axes: Axes = Axes()  # noqa: RUF009 - immutable

    # What every part of the call does, not only the riskiest. All are sorted.
    operations: tuple[Operation, ...] = ()
    hosts: tuple[str, ...] = ()
    # Normalised, and relative when inside the workspace. Deleting a path is a write.
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()

    # Set when a rule or a catalog entry overrides the approval that the tier would need.
    approval: ApprovalMode | None = None
    # False when nothing is known about the tool itself, so that a declared tier may stand.
    known_tool: bool = True
    # What an approval of the call covers: sorted pairs of words that fit after "a call that", and
    # a target. They describe every part at T3 or above, or else the parts at the call's tier.
    effects: tuple[tuple[str, str], ...] = ()
    # Identifies the text of each script that those parts come from. An approval is bound to it.
    script_versions: tuple[str, ...] = ()
    # Whether the text of any script was read for the call.
    read_scripts: bool = False
