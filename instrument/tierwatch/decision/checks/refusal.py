"""Why a call may not run."""

from enum import StrEnum
from typing import NamedTuple


class Code(StrEnum):
    """Kinds of refusal, in the order in which they are checked."""

    UNCLASSIFIED = "unclassified"  # input
    FORBIDDEN = "forbidden"  # target
    ZONE = "zone"
    NETWORK = "network"
    CALLER = "caller"
    ENVIRONMENT = "environment"
    CONSTRAINT = "constraint"
    REPEATED_REQUEST = "repeated_request"  # history
    SEQUENCE = "sequence"
    BUDGET = "budget"
    APPROVAL = "approval"
    GATE_UNREACHABLE = "gate_unreachable"


BOUNDARY_CODES = (Code.ZONE, Code.NETWORK, Code.CALLER, Code.ENVIRONMENT, Code.CONSTRAINT)
HISTORY_CODES = (Code.REPEATED_REQUEST, Code.SEQUENCE)


class Refusal(NamedTuple):
    code: Code
    # The reason is written for the model: it says what is wrong, and what to do instead.
    reason: str
    # Whether the very same call could be allowed later.
    retryable: bool = False
