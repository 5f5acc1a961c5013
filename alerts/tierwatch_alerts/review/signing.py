"""Sign-off stores a review in the ledger. Later changes are recorded as amendments."""

import threading

from tierwatch.api.reviews import Amendment, Review, Signature, Signed
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.drift.novelty import reads_expired
from tierwatch_alerts.review.builder import ReviewBuilder
from tierwatch_alerts.review.statements import differences, statements
from tierwatch_collector.common.clock import now
from tierwatch_collector.common.errors import Conflict, Invalid
from tierwatch_collector.interface import Database, Entry, Ledger, PolicySource, horizon

SIGNED, AMENDED = "review.signed", "review.amended"


class Reviews:
    def __init__(
        self, builder: ReviewBuilder, database: Database, ledger: Ledger, policies: PolicySource
    ) -> None:
        self._database, self._ledger, self._policies = database, ledger, policies
        self._builder = builder
        self._lock = threading.Lock()

    def get(self, month: Month, *, live: bool = False) -> Review:
        """The signed review. If it is unsigned, or with `live`, one built from today's data."""
        current, entries = self._builder.build(month), self._entries(month)
        if live or not entries:
            return current
        review = Review.model_validate(entries[0].body["review"])
        review.sign_off = Signed.model_validate(entries[0].body["signed"])
        review.amendments = [Amendment.model_validate(each.body) for each in entries[1:]]
        if pending := self._pending(month, entries, current):
            review.amendments.append(pending)
        return review

    def sign(self, month: Month, signature: Signature, actor: str) -> Review:
        with self._lock:
            if entries := self._entries(month):
                raise Conflict(f"{entries[0].actor} has already signed {month}: amend it instead")
            review = self._as_seen(month, signature)
            if not review.complete:
                raise Conflict(f"{month} is not over yet")
            body = {
                "review": review.model_dump(mode="json"),
                "signed": self._signed(signature, actor).model_dump(mode="json"),
                "statements": statements(review),
            }
            self._ledger.append(Entry(SIGNED, str(month), actor, body))
        return self.get(month)

    def amend(self, month: Month, signature: Signature, actor: str) -> Review:
        """Records the pending amendment. If no figure has changed, it records only the note."""
        if not signature.note:
            raise Invalid("an amendment needs a note that says why")
        with self._lock:
            if not (entries := self._entries(month)):
                raise Conflict(f"{month} is not signed, so there is nothing to amend")
            review = self._as_seen(month, signature)
            pending = self._pending(month, entries, review)
            amendment = pending or Amendment(differences=[], digest=review.digest)
            amendment.signed = self._signed(signature, actor)
            said = statements(review) if pending else entries[-1].body["statements"]
            body = amendment.model_dump(mode="json") | {"statements": said}
            self._ledger.append(Entry(AMENDED, str(month), actor, body))
        return self.get(month)

    def _as_seen(self, month: Month, signature: Signature) -> Review:
        review = self._builder.build(month)
        if review.digest != signature.digest:
            raise Conflict("the figures have changed since you read them: read the review again")
        return review

    def _signed(self, signature: Signature, actor: str) -> Signed:
        position, head = self._ledger.head()
        compiled = self._policies.current
        return Signed(
            by=actor,
            at=now(),
            note=compiled.redaction.text(signature.note),
            digest=signature.digest,
            policy_version=compiled.version,
            ledger_position=position,
            ledger_hash=head,
        )

    def _entries(self, month: Month) -> list[Entry]:
        return [e for e in self._ledger.entries(SIGNED, AMENDED) if e.subject == str(month)]

    def _pending(self, month: Month, entries: list[Entry], current: Review) -> Amendment | None:
        """The changes since the last signature. Data that has expired is not a change."""
        if reads_expired(month, horizon(self._database)):
            return None
        found = differences(entries[-1].body["statements"], statements(current))
        return Amendment(differences=found, digest=current.digest) if found else None
