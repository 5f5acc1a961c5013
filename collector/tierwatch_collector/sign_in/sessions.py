"""Who is signed in.

A session's holder sends its random token as a bearer token. Checking it takes only a look in
memory, so a slow provider delays no request. In the background, `recheck` asks the provider about
each person again. Example: Kim signs in at 9:00, and is taken out of her group at 9:02. The recheck
at 9:05 finds that no group gives her a role, and ends her session.
"""

import base64
import hashlib
import logging
import random
import secrets
import threading
from collections.abc import MutableMapping
from datetime import UTC, datetime, timedelta

from cryptography.fernet import Fernet, InvalidToken
from pydantic import BaseModel, ValidationError

from tierwatch.api.sign_in import SESSION_PREFIX, NewSession
from tierwatch.digests import text_digest
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.auth.caller import Caller, Role
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Forbidden, Unauthenticated, Unavailable
from tierwatch_collector.sign_in.provider import Identity, Provider
from tierwatch_collector.sign_in.settings import SignInSettings

log = logging.getLogger(__name__)

STARTED, CHANGED, ENDED = "session.started", "session.changed", "session.ended"
# While the provider is down, a session works for this long after its recheck was due.
_OUTAGE_GRACE = timedelta(hours=1)
# A session is remembered for this long after it expires, to tell its holder why it is refused.
_REMEMBERED = timedelta(days=1)
_READING_ROLES = {Role.ADMIN: Role.AUDITOR, Role.APPROVER: Role.VIEWER}


class Session(BaseModel):
    # The hash of the session's token. The token itself is kept nowhere on the server.
    key: str
    identity: Identity
    read_only: bool
    expires_at: datetime
    checked_at: datetime
    ended_because: str = ""

    @property
    def is_live(self) -> bool:
        return not self.ended_because and now() < self.expires_at


class Sessions:
    def __init__(
        self,
        settings: SignInSettings,
        provider: Provider,
        ledger: Ledger,
        files: MutableMapping[str, bytes],
    ) -> None:
        self._settings, self._provider, self._ledger = settings, provider, ledger
        self._files = files
        # The files hold refresh tokens. Their key comes from the client secret, which is not in
        # the data folder, so that a reader of that folder can neither use nor forge a session.
        material = f"sessions {settings.issuer} {settings.client_id} {provider.client_secret}"
        self._cipher = Fernet(base64.urlsafe_b64encode(hashlib.sha256(material.encode()).digest()))
        self._lock = threading.RLock()
        self._by_key: dict[str, Session] = {}
        for name in list(files):
            try:
                session = Session.model_validate_json(self._cipher.decrypt(files[name]))
                self._by_key[session.key] = session
            except (InvalidToken, ValidationError):
                del files[name]

    def open(self, identity: Identity, *, read_only: bool) -> NewSession:
        expires_at = now() + self._settings.session_lifetime
        if not identity.refresh_token:
            # Nothing can be rechecked, so the provider's word holds only as long as it said.
            log.warning("The identity provider gave no refresh token, so sessions end early")
            stated = datetime.fromtimestamp(identity.id_token_claims["exp"], UTC)
            expires_at = min(expires_at, stated)
        if (role := self._settings.role_for(identity.groups)) is None:
            raise Forbidden(self._no_role(identity))
        token = SESSION_PREFIX + secrets.token_urlsafe(32)
        session = Session(
            key=text_digest(token),
            identity=identity,
            read_only=read_only,
            expires_at=expires_at,
            checked_at=now(),
        )
        caller = self._caller(session, read_only=read_only)
        self._record(STARTED, session, role=role, read_only=read_only)
        self._save(session)
        return NewSession(
            token=token, name=caller.name, role=caller.role or "", expires_at=expires_at
        )

    def holder_of(self, token: str) -> Caller:
        session = self._session(token)
        return self._caller(session, read_only=session.read_only)

    def person(self, email: str) -> Caller:
        """A person who is signed in somewhere, for a decision that they make in a chat."""
        live = [s for s in self._all() if s.is_live and s.identity.email == email.lower()]
        if not live:
            raise Unauthenticated(
                f"{email} is not signed in: sign in at {self._settings.dashboard_url} first"
            )
        return self._caller(max(live, key=lambda each: each.checked_at), read_only=False)

    def sign_out(self, token: str) -> None:
        self._end(self._session(token).key, "you signed out")

    def recheck(self) -> None:
        """Call this often. It asks the provider only about the sessions that are due."""
        sessions = self._all()
        # In a fixed order, one session that always fails would keep the later ones unchecked.
        for session in random.sample(sessions, len(sessions)):
            is_due = now() >= session.checked_at + self._settings.recheck_every
            if now() > session.expires_at + _REMEMBERED:
                del self._files[session.key], self._by_key[session.key]
            elif session.is_live and is_due and session.identity.refresh_token:
                try:
                    self._update(session.key, self._provider.refresh(session.identity))
                except Forbidden as refusal:
                    self._end(session.key, f"it was checked again, and {refusal}")
                except Unavailable:
                    return

    def _all(self) -> list[Session]:
        return list(self._by_key.values())

    def _session(self, token: str) -> Session:
        if (session := self._by_key.get(text_digest(token))) is None:
            raise Unauthenticated("this session is not known here: sign in again")
        return session

    def _caller(self, session: Session, *, read_only: bool) -> Caller:
        identity = session.identity
        if session.ended_because:
            raise Unauthenticated(f"this session has ended, because {session.ended_because}")
        if now() >= session.expires_at:
            raise Unauthenticated("this session has expired: sign in again")
        overdue = now() - session.checked_at - self._settings.recheck_every
        if identity.refresh_token and overdue > _OUTAGE_GRACE:
            cause = self._provider.problem or "try again in a moment"
            raise Unavailable(f"your groups have not been checked for too long: {cause}")
        # The settings may have changed since the session began.
        if (role := self._settings.role_for(identity.groups)) is None:
            raise Unauthenticated(self._no_role(identity))
        role = _READING_ROLES.get(role, role) if read_only else role
        return Caller.for_person(identity.email, role, identity.login, identity.groups)

    def _update(self, key: str, identity: Identity) -> None:
        with self._lock:
            # The person may have signed out while the provider was asked.
            if not (session := self._by_key[key]).is_live:
                return
            if identity.email != session.identity.email:
                self._end(key, "the person's e-mail address changed")
            elif (role := self._settings.role_for(identity.groups)) is None:
                self._end(key, self._no_role(identity))
            else:
                self._save(session.model_copy(update={"identity": identity, "checked_at": now()}))
                if role != self._settings.role_for(session.identity.groups):
                    self._record(CHANGED, session, role=role)

    def _end(self, key: str, reason: str) -> None:
        with self._lock:
            if not (session := self._by_key[key]).is_live:
                return
            identity = session.identity.model_copy(update={"refresh_token": ""})
            # The session ends first, so that it ends even while the store is down.
            self._save(session.model_copy(update={"identity": identity, "ended_because": reason}))
        self._record(ENDED, session, reason=reason)

    def _no_role(self, identity: Identity) -> str:
        refusal = f"{identity.email} is in no group that has a role here"
        if identity.groups:
            return refusal
        return f"{refusal} (the claim {self._settings.groups_claim!r} names no group)"

    def _save(self, session: Session) -> None:
        self._by_key[session.key] = session
        self._files[session.key] = self._cipher.encrypt(session.model_dump_json().encode())

    def _record(self, kind: str, session: Session, **facts: object) -> None:
        identity = session.identity
        body = facts | {"subject_at_provider": identity.id_token_claims["sub"]}
        self._ledger.append(Entry(kind, f"ses_{session.key[:20]}", identity.email, body))
