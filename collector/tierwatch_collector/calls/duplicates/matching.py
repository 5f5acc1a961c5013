"""Comparisons between two reports that may describe one call."""

from tierwatch.vocabulary import Basis


def same_tool(one: str, other: str) -> bool:
    """Sources prefix a tool's name differently: `mcp.files.read`, `files_read`, `read`."""
    short, long = sorted((one.rpartition(".")[2], other.rpartition(".")[2]), key=len)
    return long == short or long.endswith((f"_{short}", f"-{short}"))


def conflict(one: str, other: str) -> bool:
    """A value that one report lacks is no evidence that the calls differ."""
    return bool(one and other and one != other)


def no_riskier(risk_tier: str, basis: str, than: str) -> bool:
    """A report may be hidden as a duplicate only if it does not prove a higher tier."""
    return risk_tier <= than or Basis(basis).unclassified
