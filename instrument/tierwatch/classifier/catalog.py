"""Finds an MCP tool in a policy's catalog, however its host spells it.

Hosts put `_` in place of characters that a model's API refuses. For the tool `drop.table` of the
server `my-db`, Claude Code says `my-db` and `drop_table`, and Codex says `my_db` and `drop_table`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tierwatch.classifier.regex import lazy_regex

if TYPE_CHECKING:
    from tierwatch.policy.model import CatalogEntry, CatalogTool, Policy

_REPLACED = lazy_regex(r"[^A-Za-z0-9_-]")


def catalog_entries(policy: Policy, server: str) -> list[CatalogEntry]:
    """The entries that this name of a server may stand for."""
    server = server.lower()
    return [entry for entry in policy.catalog if _may_be(server, entry.server_id.lower())]


def catalog_tool(policy: Policy, server: str, tool: str) -> CatalogTool | None:
    """If the name may stand for several listed tools, the one with the highest tier is taken."""
    listed = (
        each
        for entry in catalog_entries(policy, server)
        for name, each in entry.tools.items()
        if _may_be(tool, name)
    )
    return max(listed, key=lambda each: each.tier, default=None)


def _may_be(spelled: str, name: str) -> bool:
    if len(spelled) != len(name) or "_" not in spelled:
        return spelled == name
    replaced = _REPLACED.sub("_", name)
    return spelled in (name, replaced, replaced.replace("-", "_"))
