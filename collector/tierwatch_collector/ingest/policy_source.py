"""Which policy is in force, as its file changes."""

import logging
from collections.abc import Iterable
from pathlib import Path

from tierwatch.policy.loader import PolicyError, load_policy, policy_files
from tierwatch.policy.model import Policy
from tierwatch.trail.format import POLICY_CHANGED
from tierwatch_collector.audit.ledger import Entry, Ledger
from tierwatch_collector.auth.scope import Scope
from tierwatch_collector.common.clock import monotonic
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy
from tierwatch_collector.store.database import Database

log = logging.getLogger(__name__)

# How long a file that may be half written must stay unchanged before it is adopted.
UNFINISHED_WAIT_SECONDS = 5.0
# What 0.1.0 entered in the ledger when it had no policy file. The defaults have changed since.
_FIRST_DEFAULTS_VERSION = "d2e1e37edabe"
_NO_FILE = (
    "the server was started without --policy, but had a policy before. "
    "Give --policy that file again, or a file that holds {} to use the defaults"
)
_SEE_ADMIN = "an admin or an auditor can see the cause"

# None stands for a file that cannot be read.
_Contents = dict[Path, bytes | None]


class PolicySource:
    """Follows the policy file. A broken, empty or missing one leaves the last good one in force."""

    def __init__(self, path: Path | None, database: Database | None = None) -> None:
        """The ledger in `database` has the policy that was in force before this start."""
        self.path = path
        self.error = ""
        # The contents of the files when they were last adopted, last parsed and last read.
        self._adopted = self._tried = self._latest = _contents(policy_files(path) if path else [])
        self._changed_at = monotonic()
        last = Ledger(database).latest(POLICY_CHANGED) if database else None
        try:
            self.current = CompiledPolicy(load_policy(path) if path else Policy())
        except PolicyError as error:
            if last is None:
                raise
            self._resume(last, str(error))
        if path is None and last and not _is_default(last):
            self._resume(last, _NO_FILE)

    def error_for(self, scope: Scope) -> str:
        """The error may quote any line of the file, and so name another team's agents or people."""
        return _SEE_ADMIN if self.error and not scope.sees_all else self.error

    def refresh(self) -> None:
        # Return early if nothing changed, because listing the included files parses the policy.
        if self.path is None or _contents(self._tried) == self._tried == self._latest:
            return
        contents = _contents(policy_files(self.path))
        if contents != self._latest:
            self._latest, self._changed_at = contents, monotonic()
            return
        edits = [(file, self._adopted.get(file), new) for file, new in contents.items()]
        if cut := [file for file, old, new in edits if _is_cut_mid_line(old, new)]:
            self._keep_current(
                f"{cut[0]}: the file was cut off in the middle of a line. "
                "If it is meant to end there, end it with a line break"
            )
        elif monotonic() - self._changed_at < UNFINISHED_WAIT_SECONDS and any(
            _may_be_unfinished(old, new) for _, old, new in edits
        ):
            return
        else:
            loaded = _policy_or_problem(self.path)
            # An editor may have begun to write while the policy was being loaded.
            if _contents(contents) != contents:
                return
            if isinstance(loaded, str):
                self._keep_current(loaded)
            else:
                self.current, self.error, self._adopted = CompiledPolicy(loaded), "", contents
                log.info("Loaded policy %s from %s", self.current.version, self.path)
        self._tried = contents

    def _resume(self, last: Entry, problem: str) -> None:
        self.current = CompiledPolicy(Policy.model_validate(last.body))
        self._keep_current(problem)

    def _keep_current(self, problem: str) -> None:
        self.error = self.current.redaction.text(problem)
        log.error("Keeping policy %s:\n%s", self.current.version, self.error)


def _policy_or_problem(path: Path) -> Policy | str:
    try:
        return load_policy(path)
    except PolicyError as error:
        return str(error)


def _is_default(entry: Entry) -> bool:
    return entry.subject == _FIRST_DEFAULTS_VERSION or Policy.model_validate(entry.body) == Policy()


def _is_cut_mid_line(old: bytes | None, new: bytes | None) -> bool:
    """Example: `limit: 1000` and a line break became `limit: 10`, with nothing after it."""
    if not old or not new or not old.endswith(b"\n") or not old.startswith(new):
        return False
    return not new.endswith(b"\n") and bool(old[len(new) :].partition(b"\n")[0].strip())


def _may_be_unfinished(old: bytes | None, new: bytes | None) -> bool:
    """YAML has no closing mark, so the first half of a file is often a valid, looser policy."""
    if not old or not new or old == new or new.startswith(b"{"):
        return False
    return old.startswith(new) or (old.endswith(b"\n") and not new.endswith(b"\n"))


def _contents(files: Iterable[Path]) -> _Contents:
    return {file: _read(file) for file in files}


def _read(file: Path) -> bytes | None:
    try:
        return file.read_bytes() if file.is_file() else None
    except OSError:
        return None


class PolicyRecord:
    """Enters each policy that comes into force in the ledger."""

    def __init__(self, source: PolicySource, ledger: Ledger) -> None:
        self._source = source
        self._ledger = ledger
        latest = ledger.latest(POLICY_CHANGED)
        self._recorded = latest.subject if latest else ""

    def update(self) -> None:
        compiled = self._source.current
        if compiled.version != self._recorded:
            body = compiled.policy.model_dump(mode="json")
            self._ledger.append(Entry(POLICY_CHANGED, compiled.version, "server", body))
            self._recorded = compiled.version
