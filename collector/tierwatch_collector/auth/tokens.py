"""The named tokens that a server accepts. They live in the ledger, which every process reads.

An admin's change goes straight into the ledger. `tierwatch token` writes to the data folder's file
instead, because the server may be down. The `control` process copies each of the two into the
other. So the command sees every token, and all processes hear of a revocation within seconds.
"""

import logging
import secrets
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress

from tierwatch.api.tokens import CreatedToken, NewToken
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.auth.token_file import (
    SHELL,
    StoredToken,
    TokenFile,
    TokenSet,
    hash_and_id,
    is_erased,
    mint,
)
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Invalid, NotFound, Unauthenticated, Unavailable

log = logging.getLogger(__name__)

CREATED, REVOKED = "token.created", "token.revoked"


class Tokens:
    def __init__(self, file: TokenFile, ledger: Ledger) -> None:
        self.file = file
        self._ledger = ledger
        self._lock = threading.Lock()
        self._stored, self._entries = TokenSet(), 0
        self._logged: list[str] = []
        self.reload()

    def authenticate(self, secret: str) -> StoredToken:
        sha256, token_id = hash_and_id(secret)
        stored, local = self._stored, self._read_file()
        token = stored.created.get(token_id) or local.created.get(token_id)
        is_revoked = token_id in stored.revoked or token_id in local.revoked
        if token is None or is_revoked or not secrets.compare_digest(token.sha256, sha256):
            raise Unauthenticated("the token is not known here, or was revoked")
        if token.has_expired:
            is_from_login = token.role == "agent" and token.created_by == token.user
            remedy = (
                "run `tierwatch login --hooks`" if is_from_login else "ask an admin for another"
            )
            raise Unauthenticated(f"the token expired on {token.expires_at:%Y-%m-%d}: {remedy}")
        return token

    def unrevoked(self) -> list[StoredToken]:
        """This includes the tokens that have expired."""
        return (self._stored | self._read_file()).unrevoked()

    def agents(self) -> set[str]:
        """Every agent that has had a token. Revoking one must not open its name to anyone."""
        tokens = (self._stored | self._read_file()).created.values()
        return {token.agent or token.name for token in tokens if token.role == "agent"}

    def create(self, request: NewToken, actor: str) -> CreatedToken:
        if request.expires_at and request.expires_at <= now():
            raise Invalid("expires_at is in the past")
        stored, created = mint(request, actor)
        with self._lock:
            self._record([_creation(stored)])
        self.synchronise()
        return created

    def revoke(self, token_ids: Collection[str], actor: str) -> None:
        """Revoking a token for the second time changes nothing."""
        self.synchronise()
        with self._lock:
            if not self._stored.created.keys() >= set(token_ids):
                raise NotFound("there is no token with that id")
            wanted = set(token_ids) - self._stored.revoked
            self._record(_revocation(self._stored.created[each], actor) for each in wanted)
        self.synchronise()

    def reload(self) -> None:
        """Reads the ledger again if it has more entries about tokens than before."""
        if (entries := self._ledger.count(CREATED, REVOKED)) > self._entries:
            found = TokenSet()
            for entry in self._ledger.entries(CREATED, REVOKED):
                if entry.kind == CREATED:
                    found.created[entry.subject] = StoredToken.model_validate(entry.body)
                else:
                    found.revoked.add(entry.subject)
            # A replica that is behind may lack entries, and must not undo a revocation.
            self._stored, self._entries = self._stored | found, entries

    def synchronise(self) -> None:
        """Copies the file's changes into the ledger, and the ledger's into the file.

        Only the `control` process may call this, since only it writes the ledger.
        """
        self._log_new_damage()
        # The ledger is enough for a server, so a file that cannot be written is no failure.
        with self._lock, suppress(OSError):
            local, stored = self.file.read(), self._stored
            self._record(
                [_creation(t) for t in local.created.values() if t.id not in stored.created]
                + [_revocation(local.created[i], SHELL) for i in local.revoked - stored.revoked]
            )
            revoked = self._stored.revoked
            missing = [t for t in self._stored.unrevoked() if t.id not in local.created]
            if missing or any(t.id in revoked and not is_erased(t) for t in local.created.values()):
                self.file.add(missing, revoked)

    def _record(self, entries: Iterable[Entry]) -> None:
        if entries := list(entries):
            self._ledger.append(*entries)
            self.reload()

    def _read_file(self) -> TokenSet:
        try:
            return self.file.read()
        except OSError as error:
            # The file may hold a revocation. Senders retry a 503, but drop their spans on a 401.
            raise Unavailable(f"the server cannot read its tokens: {error.strerror}") from error

    def _log_new_damage(self) -> None:
        damage = self.file.damage()
        for sentence in damage:
            if sentence not in self._logged:
                log.warning("%s", sentence)
        self._logged = damage


def _creation(token: StoredToken) -> Entry:
    return Entry(CREATED, token.id, token.created_by, token.model_dump(mode="json"))


def _revocation(token: StoredToken, actor: str) -> Entry:
    return Entry(REVOKED, token.id, actor, {"name": token.name})
