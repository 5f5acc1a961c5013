"""The definitions of MCP tools, kept in memory and restored from the ledger at a start.

Each team has its own history of a tool. So each is alerted when a server that they share changes,
and no team's agent can change what another team takes a tool to be.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from tierwatch.api.approvals import Approval
from tierwatch.api.definitions import Definition, DefinitionChange, Listing
from tierwatch.decision.definitions import redacted_definition
from tierwatch.policy.model import Policy
from tierwatch.policy.teams import owners
from tierwatch_collector.approvals.store import ApprovalStore
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.auth.scope import Scope
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy
from tierwatch_collector.store.database import Database

# DEFINED records a new or changed definition. SEEN records that another agent saw the latest one.
DEFINED, SEEN = KINDS = "tool.defined", "tool.seen"
RULE_ID = "tool_changed"


def notice_key(server_id: str, listing_id: str, change: str) -> str:
    """The key of a definition's alert. Changes of one kind in one listing share an alert."""
    return f"{server_id} {listing_id} {change}"


def _teams_of(agent: str, policy: Policy) -> str:
    """The name of the history to which the agent's listings belong. It is empty with no team."""
    return " ".join(sorted(owners(policy.teams, agent)))


class DefinitionStore:
    """Remembers what each agent was shown, since two may run different releases of one server."""

    def __init__(self, ledger: Ledger, approvals: ApprovalStore) -> None:
        self._ledger = ledger
        self._approvals = approvals
        self._lock = threading.Lock()
        # The keys are the owning teams, and the tool or the server.
        self._latest: dict[tuple[str, str], Definition] = {}
        self._first_listings: dict[tuple[str, str], str] = {}
        # The keys are the agent and the tool.
        self._shown: dict[tuple[str, str], str] = {}
        # Each listener is called after the ledger has recorded a new definition.
        self.listeners: list[Callable[[], None]] = []
        for entry in ledger.entries(*KINDS):
            self._apply(entry)

    def latest(self, scope: Scope) -> list[Definition]:
        """The latest definition of each tool, the newest first."""
        return _newest_of_each(each for each in self._all() if scope.sees(each.agent))

    def unreviewed(self, database: Database, scope: Scope) -> list[Definition]:
        """The definitions whose alert nobody has resolved."""
        rows = database.rows(
            """
            SELECT key FROM alerts
            WHERE rule = {rule:String} AND state NOT IN ('resolved', 'withdrawn')
            """,
            rule=RULE_ID,
        )
        keys = {row["key"] for row in rows}
        return _newest_of_each(
            each
            for each in self._all()
            if scope.sees(each.agent)
            and notice_key(each.server_id, each.listing_id, each.change) in keys
        )

    def digest_for(self, agent: str, tool_name: str, policy: Policy) -> str:
        latest = self._latest.get((_teams_of(agent, policy), tool_name))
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
            digests = {each.subject: each.body["digest"] for each in entries}
            outdated = self._outdated(agent, digests, authenticated, compiled.policy)
            self._approvals.void(outdated, "the tool's definition changed")
            self._ledger.append(*entries)
            for entry in entries:
                self._apply(entry)
        if any(entry.kind == DEFINED for entry in entries):
            for listener in self.listeners:
                listener()

    def _all(self) -> list[Definition]:
        return list(self._latest.values())

    def _entries(self, listing: Listing, agent: str, compiled: CompiledPolicy) -> Iterable[Entry]:
        server, redaction = listing.server_id, compiled.redaction
        teams = _teams_of(agent, compiled.policy)
        first_listing = self._first_listings.get((teams, server), listing.listing_id)
        tools = {
            redaction.built_in.name(f"mcp.{server}.{tool.name}"): tool for tool in listing.tools
        }
        for name, tool in tools.items():
            shown = self._shown.get((agent, name), "")
            if shown == tool.digest:
                continue
            latest = self._latest.get((teams, name))
            body: dict[str, Any] = {"digest": tool.digest}
            if latest and latest.digest == tool.digest:
                yield Entry(SEEN, name, agent, body)
                continue
            # An agent that has just joined a team was shown the tool in another history.
            previous = latest.digest if latest else shown
            is_first = first_listing == listing.listing_id
            new = DefinitionChange.FIRST_LISTING if is_first else DefinitionChange.ADDED
            body |= {
                "server_id": server,
                "listing_id": listing.listing_id,
                "change": DefinitionChange.CHANGED if previous else new,
                "previous_digest": previous,
                "definition": redacted_definition(tool.definition, redaction.redactor.text),
            }
            yield Entry(DEFINED, name, agent, body | ({"teams": teams} if teams else {}))

    def _outdated(
        self, agent: str, digests: dict[str, str], only_own: bool, policy: Policy
    ) -> list[str]:
        def is_outdated(approval: Approval) -> bool:
            tool = approval.requested_tool
            if tool not in digests or (
                approval.agent != agent and (only_own or (approval.agent, tool) in self._shown)
            ):
                return False
            if _teams_of(approval.agent, policy) != _teams_of(agent, policy):
                return False
            # An approval requested before any listing is for the first definition that was seen.
            approved = approval.definition_digest or self.digest_for(approval.agent, tool, policy)
            return approved not in ("", digests[tool])

        return [each.approval_id for each in self._approvals.newest_first() if is_outdated(each)]

    def _apply(self, entry: Entry) -> None:
        self._shown[entry.actor, entry.subject] = entry.body["digest"]
        if entry.kind == DEFINED:
            teams = entry.body.get("teams", "")
            earlier = self._latest.get((teams, entry.subject)) or self._latest.get(
                ("", entry.subject)
            )
            if earlier and earlier.digest != entry.body["previous_digest"]:
                earlier = None
            self._latest[teams, entry.subject] = latest = Definition(
                **entry.body,
                tool_name=entry.subject,
                previous_definition=earlier.definition if earlier else None,
                agent=entry.actor,
                seen_at=entry.time,
            )
            self._first_listings.setdefault((teams, latest.server_id), latest.listing_id)


def _newest_of_each(definitions: Iterable[Definition]) -> list[Definition]:
    newest: dict[str, Definition] = {}
    for each in sorted(definitions, key=lambda each: each.seen_at, reverse=True):
        newest.setdefault(each.tool_name, each)
    return list(newest.values())
