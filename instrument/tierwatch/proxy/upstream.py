"""What the proxy knows of its MCP server, across all sessions."""

import time
import uuid
from typing import NamedTuple

from tierwatch.decision.definitions import definition_digest, essentials
from tierwatch.decision.jsonable import to_jsonable
from tierwatch.decision.toolcall import ToolCall
from tierwatch.digests import digest
from tierwatch.library.scope import Scope
from tierwatch.proxy.calls import ProxiedCall
from tierwatch.proxy.listings import ListingReporter
from tierwatch.proxy.messages import Message, name_of, object_at, text_at

UNNAMED = "unreadable"

_MOST_PAUSED = 1_000
# After this long a resumed call is decided again, since its approval may have expired.
_LONGEST_PAUSE_SECONDS = 15 * 60
_LAST_REPORT_SECONDS = 2.0


class Identity(NamedTuple):
    """What the user said of the caller. Each may be empty."""

    agent: str = ""
    run_id: str = ""
    user: str = ""
    # This is the user if neither `user` nor the caller's trace names one.
    login: str = ""


class _Tool(NamedTuple):
    definition: Message
    digest: str


class _Pause(NamedTuple):
    call: ProxiedCall
    # This is the digest of the request that may resume the call.
    awaited: str
    since: float


_UNLISTED = _Tool({}, "")


class Upstream:
    def __init__(self, server_id: str, identity: Identity) -> None:
        self._server_id = server_id
        self._identity = identity
        self._tools: dict[str, _Tool] = {}
        self._listing_id = uuid.uuid4().hex
        self._reporter = ListingReporter(server_id)
        self._paused: list[_Pause] = []

    def definition_of(self, request: Message) -> Message:
        return self._tools.get(name_of(request), _UNLISTED).definition

    def record_listing(self, request: Message, result: Message) -> None:
        if not object_at(request, "params").get("cursor"):
            self._listing_id = uuid.uuid4().hex
        listed = result.get("tools")
        changed = []
        for tool in map(to_jsonable, listed if isinstance(listed, list) else ()):
            if name := text_at(tool, "name"):
                known = _Tool(essentials(tool), definition_digest(tool))
                if self._tools.get(name, _UNLISTED).digest != known.digest:
                    self._tools[name] = known
                    changed.append(known.definition)
        self._reporter.report(self._listing_id, changed)

    def new_call(self, request: Message, default_run: str) -> ProxiedCall:
        name, params = name_of(request), object_at(request, "params")
        tool, arguments = self._tools.get(name, _UNLISTED), params.get("arguments")
        stated = ToolCall(
            # `canonical_tool_name` is not used, as it would let a tool pose as another server's.
            f"mcp.{self._server_id}.{name or UNNAMED}",
            {} if arguments is None and name else arguments,
            annotations=object_at(tool.definition, "annotations") or None,
            definition_digest=tool.digest,
            agent=self._identity.agent,
            run_id=self._identity.run_id,
            user=self._identity.user,
        )
        return ProxiedCall(stated, params, Scope(default_run, self._identity.login))

    def pause(self, call: ProxiedCall, request: Message, result: Message) -> None:
        """The server wants input, and the client will send the call again with it."""
        awaited = self._resume_key(request, result.get("requestState"))
        self._paused.append(_Pause(call, awaited, time.monotonic()))
        if len(self._paused) > _MOST_PAUSED:
            self._paused.pop(0).call.end_unknown()

    def resume(self, request: Message) -> ProxiedCall | None:
        """Return the paused call that this request resumes. Each pause can be resumed once."""
        while self._paused and time.monotonic() - self._paused[0].since > _LONGEST_PAUSE_SECONDS:
            self._paused.pop(0).call.end_unknown()
        params = object_at(request, "params")
        if not self._paused or not (params.get("requestState") or params.get("inputResponses")):
            return None
        wanted = self._resume_key(request, params.get("requestState"))
        for index, pause in enumerate(self._paused):
            if pause.awaited == wanted:
                return self._paused.pop(index).call
        return None

    def close(self) -> None:
        for pause in self._paused:
            pause.call.end_unknown()
        self._reporter.close(_LAST_REPORT_SECONDS)

    def _resume_key(self, request: Message, state: object) -> str:
        arguments = object_at(request, "params").get("arguments")
        return digest(
            to_jsonable([name_of(request), self.definition_of(request), arguments, state])
        )
