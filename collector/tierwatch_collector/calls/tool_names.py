"""Telling when two layers name one tool."""


def same_tool(one: str, other: str) -> bool:
    """Layers prefix a tool's name differently: `mcp.files.read`, `files_read`, `read`."""
    short, long = sorted((one.rpartition(".")[2], other.rpartition(".")[2]), key=len)
    return long == short or long.endswith((f"_{short}", f"-{short}"))
