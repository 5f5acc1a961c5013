"""The whole arguments of a waiting call, for its approver to read. The ledger never has them."""

import json
import os
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

from tierwatch.api.approvals import Approval, ApprovalRequest
from tierwatch.classifier import canonical_tool_name
from tierwatch.digests import canonical_json
from tierwatch.redaction.markers import was_altered
from tierwatch_collector.common.errors import TooLarge
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy

MAX_BYTES = 2**20
# The redactor shortens whatever is nested deeper than this.
MAX_DEPTH = 32


def whole_arguments(request: ApprovalRequest, compiled: CompiledPolicy) -> bytes:
    """The request's arguments as JSON, with secrets masked and nothing else taken out."""
    if (size := len(_encoded(request.arguments))) > MAX_BYTES:
        raise TooLarge(
            f"the arguments take {size:,} bytes, and an approver can be shown at most "
            f"{MAX_BYTES:,}: split the call into smaller ones"
        )
    if _depth(request.arguments) > MAX_DEPTH:
        raise TooLarge(
            f"the arguments are nested more than {MAX_DEPTH} deep, "
            "which is more than an approver can be shown"
        )
    redactor = compiled.redaction.redactor.secrets_only
    return _encoded(redactor.masked(request.arguments, canonical_tool_name(request.requested_tool)))


def is_abridged(approval: Approval) -> bool:
    """Whether redaction took anything out of the arguments that the ledger holds."""
    return was_altered(canonical_json(approval.arguments))


class PrivateFiles(MutableMapping[str, bytes]):
    """A file for each request, which only the server's user can read. Backups leave them out."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = folder

    def __getitem__(self, name: str) -> bytes:
        try:
            return (self._folder / name).read_bytes()
        except FileNotFoundError:
            raise KeyError(name) from None

    def __setitem__(self, name: str, content: bytes) -> None:
        (path := self._folder / name).touch(mode=0o600)
        with path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def __delitem__(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def __iter__(self) -> Iterator[str]:
        return (path.name for path in self._folder.iterdir())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _encoded(value: Any) -> bytes:
    # JSON can spell half of a surrogate pair, which UTF-8 cannot.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
