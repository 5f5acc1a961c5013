"""Named tokens. Only their hashes are kept, in a private file in the data folder."""

import fcntl
import hashlib
import json
import logging
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from tierwatch_collector.auth.caller import Role
from tierwatch_collector.common.clock import now

log = logging.getLogger(__name__)

TOKENS_FILE = "tokens.jsonl"
# This takes the place of a revoked token's hash.
_ERASED = "-" * 64
_HASH = re.compile(rf"[0-9a-f]{{64}}|{_ERASED}")
# Two events share a line where a newline was lost.
_EVENT_START = re.compile(r'(?=\{"name")')


@dataclass(frozen=True)
class Holder:
    name: str
    role: Role
    created_at: str


@dataclass
class _Contents:
    holders: dict[str, Holder] = field(default_factory=dict)
    revoked_hashes: set[str] = field(default_factory=set)
    damage: list[str] = field(default_factory=list)

    def revoke(self, names: set[str]) -> None:
        self.revoked_hashes |= {key for key, h in self.holders.items() if h.name in names}
        self.holders = {key: h for key, h in self.holders.items() if h.name not in names}


class Tokens:
    """The file has a line for each event. It is never replaced, so links to it keep working.

    Revoking also erases the token's hash, so that no later damage can bring the token back.
    """

    def __init__(self, data: Path) -> None:
        self._path = data / TOKENS_FILE
        self._read: tuple[object, _Contents] = None, _Contents()
        self._logged: list[str] = []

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
        return list(self._contents().holders.values())

    def holder_of(self, token: str) -> Holder | None:
        return self._contents().holders.get(_hash(token))

    def damage(self) -> list[str]:
        """A sentence for each part of the file that cannot be read."""
        try:
            return self._contents().damage
        except OSError as error:
            return [f"{TOKENS_FILE} cannot be read: {error.strerror}"]

    def check(self) -> None:
        """A server calls this often, to log new damage and erase any revoked hash that is left."""
        damage = self.damage()
        for sentence in damage:
            if sentence not in self._logged:
                log.warning("%s", sentence)
        self._logged = damage
        # A process may have a copy of the file that it is not allowed to write.
        with suppress(OSError):
            if self._contents().revoked_hashes:
                with self._locked() as file:
                    _erase_revoked(file)

    def _append(self, event: dict[str, object]) -> None:
        line = json.dumps(event | {"time": now().isoformat(timespec="seconds")}) + "\n"
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locked() as file:
            if file.read()[-1:] not in (b"", b"\n"):
                line = "\n" + line
            file.write(line.encode())
            _erase_revoked(file)

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        with os.fdopen(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            os.fsync(file.fileno())

    def _contents(self) -> _Contents:
        try:
            status = self._path.stat()
            if (stamp := (status.st_ino, status.st_ctime_ns, status.st_size)) != self._read[0]:
                self._read = stamp, _parse(self._path.read_bytes())
        except FileNotFoundError:
            return _Contents()
        return self._read[1]


def _parse(content: bytes) -> _Contents:
    contents = _Contents()
    for number, line in enumerate(content.splitlines(), 1):
        pieces = _EVENT_START.split(line.decode("utf-8-sig", errors="replace"))
        for text in filter(str.strip, pieces):
            try:
                _apply(json.loads(text), contents)
            except ValueError:
                effect = _apply_damaged(text, contents)
                contents.damage.append(f"line {number} of {TOKENS_FILE} is damaged: {effect}")
    return contents


def _apply(event: object, contents: _Contents) -> None:
    match event:
        case {"name": str(name), "revoked": True}:
            contents.revoke({name})
        case {"name": str(name), "role": str(role), "sha256": str(key), "time": str(time)} if (
            _HASH.fullmatch(key)
        ):
            if key != _ERASED and key not in contents.revoked_hashes:
                contents.holders[key] = Holder(name, Role(role), time)
        case _:
            raise ValueError("this is neither a new token nor a revocation")


def _apply_damaged(text: str, contents: _Contents) -> str:
    """Treats a damaged line as a revocation if it may be one, and says what effect it had."""
    if "revoked" not in text and ('"role' in text or '"sha256' in text):
        return "the token that it held does not work"
    if names := {h.name for h in contents.holders.values() if json.dumps(h.name) in text}:
        contents.revoke(names)
        return "it counts as revoking the tokens of the name in it"
    return "it is ignored"


def _erase_revoked(file: BinaryIO) -> None:
    file.seek(0)
    content = file.read()
    for key in _parse(content).revoked_hashes:
        for found in re.finditer(key.encode(), content):
            file.seek(found.start())
            file.write(_ERASED.encode())


def new_token() -> str:
    return f"tw_{secrets.token_urlsafe(32)}"


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
