"""The definitions of MCP tools, kept in memory and restored from the ledger at a start."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from tierwatch.api.approvals import Approval
from tierwatch.api.definitions import Definition, DefinitionChange, Listing
from tierwatch.decision.definitions import redacted_definition
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy
from tierwatch_collector.store.database import Database

# DEFINED records a new or changed definition. SEEN records that another agent saw the latest one.
DEFINED, SEEN = KINDS = "tool.defined", "tool.seen"
RULE_ID = "tool_changed"


def notice_key(server_id: str, listing_id: str, change: str) -> str:
    """The key of a definition's alert. Changes of one kind in one listing share an alert."""
    return f"{server_id} {listing_id} {change}"


class DefinitionStore:
    """Remembers what each agent was shown, since two may run different releases of one server."""

    def __init__(self, ledger: Ledger, approvals: ApprovalStore) -> None:
        self._ledger = ledger
        self._approvals = approvals
        self._lock = threading.Lock()
        self._latest: dict[str, Definition] = {}
        self._shown: dict[tuple[str, str], str] = {}
        self._first_listings: dict[str, str] = {}
        # Each listener is called after the ledger has recorded a new definition.
        self.listeners: list[Callable[[], None]] = []
        for entry in ledger.entries(*KINDS):
            self._apply(entry)

    def latest(self) -> list[Definition]:
        """The latest definition of each tool, the newest first."""
        return sorted(self._latest.values(), key=lambda each: each.seen_at, reverse=True)

    def unreviewed(self, database: Database) -> list[Definition]:
        """The definitions whose alert nobody has resolved."""
        rows = database.rows(
            """
            SELECT key FROM alerts
            WHERE rule = {rule:String} AND state NOT IN ('resolved', 'withdrawn')
            """,
            rule=RULE_ID,
        )
        keys = {row["key"] for row in rows}
        return [d for d in self.latest() if notice_key(d.server_id, d.listing_id, d.change) in keys]

    def digest_for(self, agent: str, tool_name: str) -> str:
        latest = self._latest.get(tool_name)
        return self._shown.get((agent, tool_name), latest.digest if latest else "")

    def record(
        self, listing: Listing, compiled: CompiledPolicy, *, authenticated: bool = False
    ) -> None:
        """Records what changed in a listing. An agent's token voids only that agent's approvals."""
        agent = compiled.redaction.label(listing.agent)
        with self._lock:
            entries = list(self._entries(listing, agent, compiled))
            if not entries:
                return
            # Void first, so that a crash here leaves no valid approval for an old definition.
            outdated = self._outdated(
                agent, {each.subject: each.body["digest"] for each in entries}, authenticated
            )
            self._approvals.void(outdated, "the tool's definition changed")
            self._ledger.append(*entries)
            for entry in entries:
                self._apply(entry)
        if any(entry.kind == DEFINED for entry in entries):
            for listener in self.listeners:
                listener()

    def _entries(self, listing: Listing, agent: str, compiled: CompiledPolicy) -> Iterable[Entry]:
        server, redaction = listing.server_id, compiled.redaction
        is_first = self._first_listings.get(server, listing.listing_id) == listing.listing_id
        tools = {
            redaction.built_in.name(f"mcp.{server}.{tool.name}"): tool for tool in listing.tools
        }
        for name, tool in tools.items():
            if self._shown.get((agent, name)) == tool.digest:
                continue
            latest = self._latest.get(name)
            body: dict[str, Any] = {"digest": tool.digest}
            if latest and latest.digest == tool.digest:
                yield Entry(SEEN, name, agent, body)
                continue
            new = DefinitionChange.FIRST_LISTING if is_first else DefinitionChange.ADDED
            body |= {
                "server_id": server,
                "listing_id": listing.listing_id,
                "change": DefinitionChange.CHANGED if latest else new,
                "previous_digest": latest.digest if latest else "",
                "definition": redacted_definition(tool.definition, redaction.redactor.text),
            }
            yield Entry(DEFINED, name, agent, body)

    def _outdated(self, agent: str, digests: dict[str, str], only_own: bool) -> list[str]:
        def is_outdated(approval: Approval) -> bool:
            tool = approval.requested_tool
            if tool not in digests or (
                approval.agent != agent and (only_own or (approval.agent, tool) in self._shown)
            ):
                return False
            # An approval requested before any listing is for the first definition that was seen.
            approved = approval.definition_digest or self.digest_for(approval.agent, tool)
            return approved not in ("", digests[tool])

        return [each.approval_id for each in self._approvals.newest_first() if is_outdated(each)]

    def _apply(self, entry: Entry) -> None:
        self._shown[entry.actor, entry.subject] = entry.body["digest"]
        if entry.kind == DEFINED:
            earlier = self._latest.get(entry.subject)
            self._latest[entry.subject] = latest = Definition(
                **entry.body,
                tool_name=entry.subject,
                previous_definition=earlier.definition if earlier else None,
                agent=entry.actor,
                seen_at=entry.time,
            )
            self._first_listings.setdefault(latest.server_id, latest.listing_id)
