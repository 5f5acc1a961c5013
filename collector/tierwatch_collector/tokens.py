"""Named tokens. Only their hashes are kept, in a private file in the data folder."""

import hashlib
import json
import os
import secrets
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from tierwatch_collector.clock import now

TOKENS_FILE = "tokens.jsonl"


class Role(StrEnum):
    AGENT = "agent"
    VIEWER = "viewer"
    APPROVER = "approver"
    ADMIN = "admin"


@dataclass(frozen=True)
class Holder:
    name: str
    role: Role
    created_at: str


class Tokens:
    """The file only grows, a line for each event, so that no two writers can lose each other's."""

    def __init__(self, data: Path) -> None:
        self._path = data / TOKENS_FILE
        self._read: tuple[object, dict[str, Holder]] = None, {}

    def create(self, name: str, role: Role) -> str:
        if not (name == name.strip() and name.isprintable() and 0 < len(name) <= 200):
            raise ValueError("a token's name needs 1 to 200 printable characters")
        token = new_token()
        self._append({"name": name, "role": role, "sha256": _hash(token)})
        return token

    def revoke(self, name: str) -> None:
        """Revokes every token of that name."""
        if name not in (holder.name for holder in self.holders()):
            raise ValueError(f"there is no token named {name!r}")
        self._append({"name": name, "revoked": True})

    def holders(self) -> list[Holder]:
        return list(self._by_hash().values())

    def holder_of(self, token: str) -> Holder | None:
        return self._by_hash().get(_hash(token))

    def _append(self, event: dict[str, object]) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self._path, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(json.dumps(event | {"time": now().isoformat(timespec="seconds")}) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def _by_hash(self) -> dict[str, Holder]:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return {}
        if (stamp := (status.st_mtime_ns, status.st_size)) != self._read[0]:
            holders: dict[str, Holder] = {}
            # The last piece is empty, or a line that is still being written.
            for event in map(
                json.loads, filter(str.strip, self._path.read_text().split("\n")[:-1])
            ):
                if event.get("revoked"):
                    holders = {key: h for key, h in holders.items() if h.name != event["name"]}
                else:
                    holders[event["sha256"]] = Holder(
                        event["name"], Role(event["role"]), event["time"]
                    )
            self._read = stamp, holders
        return self._read[1]


def new_token() -> str:
    return f"tw_{secrets.token_urlsafe(32)}"


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
