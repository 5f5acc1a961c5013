"""`tokens.jsonl` in the data folder, where `tierwatch token` works with the server up or down.

The file has a line for each token and each revocation, and holds hashes in place of secrets:

    {"name": "kim", "role": "approver", "sha256": "9f86d081884c7d65...", "time": "2027-01-04..."}
    {"name": "kim", "revoked": true, "time": "2027-02-01T09:00:00+00:00"}

Revoking also overwrites the hash with dashes, apart from the id at its start. So the file says
twice that a token is revoked, and no single damage brings the token back.
"""

import fcntl
import hashlib
import json
import os
import re
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from tierwatch.api.tokens import CreatedToken, NewToken, Token
from tierwatch.pseudonyms import same_person
from tierwatch_collector.common.clock import now

TOKENS_FILE = "tokens.jsonl"
# The file does not say who wrote a line of the first release, or who revoked a token.
SHELL = "the server's shell"
_ID_LENGTH = 16
_ERASED = "-" * (64 - _ID_LENGTH)
_HASH = re.compile(rf"[0-9a-f]{{64}}|[0-9a-f]{{{_ID_LENGTH}}}{_ERASED}")
# Two events share a line where a newline was lost.
_EVENT_START = re.compile(r'(?=\{"name")')


class StoredToken(Token):
    sha256: str

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= now()


@dataclass
class TokenSet:
    """What one source knows. A token that any source has revoked stays revoked."""

    # Every token by its id, including the revoked ones.
    created: dict[str, StoredToken] = field(default_factory=dict)
    revoked: set[str] = field(default_factory=set)

    def __or__(self, other: "TokenSet") -> "TokenSet":
        return TokenSet(other.created | self.created, self.revoked | other.revoked)

    def unrevoked(self) -> list[StoredToken]:
        return [token for token in self.created.values() if token.id not in self.revoked]


@dataclass
class _Contents(TokenSet):
    damage: list[str] = field(default_factory=list)

    def revoke(self, names: Collection[str]) -> None:
        self.revoked |= {token.id for token in self.created.values() if token.name in names}


def new_secret() -> str:
    return f"tw_{secrets.token_urlsafe(32)}"


def hash_and_id(secret: str) -> tuple[str, str]:
    sha256 = hashlib.sha256(secret.encode(errors="replace")).hexdigest()
    return sha256, sha256[:_ID_LENGTH]


def mint(request: NewToken, actor: str) -> tuple[StoredToken, CreatedToken]:
    """A new token, as it is stored and as it is shown once to its holder."""
    secret = new_secret()
    sha256, token_id = hash_and_id(secret)
    made = {"id": token_id, "created_at": now().replace(microsecond=0), "created_by": actor}
    fields: dict[str, Any] = dict(request) | made
    return StoredToken(**fields, sha256=sha256), CreatedToken(**fields, token=secret)


class TokenFile:
    """The file is changed in place and never replaced, so links to it keep working."""

    def __init__(self, data: Path) -> None:
        self._path = data / TOKENS_FILE
        self._read: tuple[object, _Contents] = None, _Contents()

    def create(self, request: NewToken, actor: str = SHELL) -> str:
        stored, created = mint(request, actor)
        self.add([stored])
        return created.token

    def revoke(self, name: str) -> None:
        """Revokes every token of that name."""
        if name not in (token.name for token in self.read().unrevoked()):
            raise ValueError(f"there is no token named {name!r}")
        self._write([{"name": name, "revoked": True, "time": now().isoformat(timespec="seconds")}])

    def revoke_bound_to(self, user: str) -> None:
        """Revokes every token of that person. Other people's may have the same names."""
        bound = [t.id for t in self.read().unrevoked() if t.user and same_person(t.user, user)]
        if not bound:
            raise ValueError(f"no token is bound to the user {user!r}")
        self._write([], bound)

    def add(self, tokens: Iterable[StoredToken], revoked: Collection[str] = ()) -> None:
        """Adds tokens, and erases the hashes of those whose ids are in `revoked`."""
        lines = [token.model_dump(mode="json", exclude_defaults=True) for token in tokens]
        for line in lines:
            line["time"] = line.pop("created_at")
            del line["id"]
        self._write(lines, revoked)

    def read(self) -> _Contents:
        """Returns the same object for as long as the file is unchanged."""
        try:
            status = self._path.stat()
            if (stamp := (status.st_ino, status.st_ctime_ns, status.st_size)) != self._read[0]:
                self._read = stamp, _parse(self._path.read_bytes())
        except FileNotFoundError:
            if self._read[0]:
                self._read = None, _Contents()
        return self._read[1]

    def damage(self) -> list[str]:
        """A sentence for each part of the file that cannot be read."""
        try:
            return self.read().damage
        except OSError as error:
            return [f"{TOKENS_FILE} cannot be read: {error.strerror}"]

    def _write(self, events: list[dict[str, object]], revoked: Collection[str] = ()) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locked() as file:
            if file.read()[-1:] not in (b"", b"\n"):
                file.write(b"\n")
            file.write("".join(f"{json.dumps(event)}\n" for event in events).encode())
            file.seek(0)
            content = file.read()
            erase = {*revoked, *_parse(content).revoked}
            for found in re.finditer(rb"[0-9a-f]{64}", content):
                if found[0][:_ID_LENGTH].decode() in erase:
                    file.seek(found.start() + _ID_LENGTH)
                    file.write(_ERASED.encode())

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        with os.fdopen(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            os.fsync(file.fileno())


def is_erased(token: StoredToken) -> bool:
    return token.sha256.endswith(_ERASED)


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
        case {"sha256": str(sha256), "time": time, **fields} if _HASH.fullmatch(sha256):
            known = {"id": sha256[:_ID_LENGTH], "sha256": sha256, "created_at": time}
            # A damaged field name is an error, or the token would lose its expiry or its user.
            token = StoredToken.model_validate(
                {"created_by": SHELL} | fields | known, extra="forbid"
            )
            contents.created[token.id] = token
            if is_erased(token):
                contents.revoked.add(token.id)
        case _:
            raise ValueError("this is neither a new token nor a revocation")


def _apply_damaged(text: str, contents: _Contents) -> str:
    """Treats a damaged line as a revocation if it may be one, and says what effect it had."""
    if "revoked" not in text and ('"role' in text or '"sha256' in text):
        return "the token that it held works only if the store has it"
    if names := {each.name for each in contents.unrevoked() if json.dumps(each.name) in text}:
        contents.revoke(names)
        return "it counts as revoking the tokens of the name in it"
    return "it is ignored"
