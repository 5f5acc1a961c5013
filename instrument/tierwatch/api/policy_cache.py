"""The server's policy and the token's agent: fetched, kept on disk, and recalled in an outage.

The library, the proxy and the hook share one file. This module does not import pydantic.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tierwatch.api.transport import Transport, Unreachable
from tierwatch.digests import digest, text_digest
from tierwatch.log import logger
from tierwatch.private_files import make_private, write_atomically


class ServedPolicy(NamedTuple):
    # The policy as JSON. It is empty if the cache is damaged, and then parses as no policy.
    text: str
    # The agent that the token names, if any.
    agent: str = ""
    # The server's version of the policy. A policy that was recalled from disk has none.
    version: str = ""
    # The environment that the token fixes, if any.
    environment: str = ""


class PolicyCache:
    def __init__(self, transport: Transport, spool: Path) -> None:
        self._transport = transport
        self._file = spool / "policy.json"
        self._warned_of_disk = False

    def fetch(self, timeout: float) -> ServedPolicy:
        """Ask the server, and store its answer. Raises TransportError."""
        answer = self._transport.json("GET", "/api/v1/policy", timeout=timeout)
        try:
            policy, agent, version = answer["policy"], answer.get("agent", ""), answer["version"]
        except (KeyError, TypeError) as error:
            raise Unreachable(f"{self._transport.url} did not answer with a policy") from error
        served = ServedPolicy(json.dumps(policy), agent, version, answer.get("environment", ""))
        caller = {"agent": agent, "environment": served.environment}
        self._store(json.dumps({"policy": policy, **caller, "sum": _checksum(served)}))
        return served

    def recall(self) -> ServedPolicy | None:
        """Read the cached policy. Returns None only if none was ever stored."""
        try:
            make_private(self._file.parent)
            return self._parse(self._file.read_bytes())
        except (OSError, ValueError) as error:
            if not os.path.lexists(self._file):
                return None
            logger().warning(
                "tierwatch cannot read its copy of the server's policy, %s (%s). Until the server "
                "answers, enforcing refuses every call.",
                self._file,
                error,
            )
            return ServedPolicy("")

    def _parse(self, data: bytes) -> ServedPolicy:
        match kept := json.loads(data):
            case {"policy": policy, "agent": str(agent), **rest}:
                environment = str(rest.pop("environment", ""))
                served = ServedPolicy(json.dumps(policy), agent, environment=environment)
                # The library of release 0.1.0 stored no checksum.
                if rest == {"sum": _checksum(served)} or (policy and not rest):
                    return served
            case {"tool_policy": _}:
                # The hook of release 0.1.0 stored only the policy here, and the agent in its state.
                note = self._file.parent.with_suffix(".hook") / digest(["agent"])
                agent = json.loads(note.read_bytes()) if note.exists() else ""
                return ServedPolicy(json.dumps(kept), agent)
        raise ValueError("it is damaged")

    def _store(self, content: str) -> None:
        with suppress(OSError):
            if self._file.read_bytes() == content.encode():
                return
        try:
            make_private(self._file.parent)
            try:
                write_atomically(self._file, content, sync=True)
            except OSError:
                # The older policy may be looser. Empty its file, so that an outage cannot use it.
                with suppress(FileNotFoundError):
                    os.truncate(self._file, 0)
                raise
        except OSError as error:
            if not self._warned_of_disk:
                self._warned_of_disk = True
                logger().warning("tierwatch cannot keep the policy for an outage: %s", error)


def _checksum(served: ServedPolicy) -> str:
    return text_digest(served.text + served.agent + served.environment)
