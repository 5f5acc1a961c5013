"""How `tierwatch rebuild` has a running server do the work. It asks as `tierwatch backup` does."""

import json
import logging
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from tierwatch_collector.recovery.rebuilder import Rebuilder, Rebuilt

log = logging.getLogger(__name__)

FOLDER_PREFIX = "rebuild-"
# A file with this name beside the request stands for the option.
ACCEPT_LOSS = "accept-loss"


def answer_rebuild_requests(rebuilder: Rebuilder, data: Path) -> None:
    for wanted in data.glob(f"{FOLDER_PREFIX}*/wanted"):
        accept_loss = wanted.with_name(ACCEPT_LOSS).exists()
        draft = wanted.rename(wanted.with_name("draft"))
        try:
            rebuilder.detach_corrupt_parts(accept_loss=accept_loss)
            rebuilt = rebuilder.rebuild(accept_loss=accept_loss)
        except Exception as error:
            # Whatever the cause, the command is waiting for an answer.
            log.exception("A rebuild failed")
            rebuilt = Rebuilt(problems=[f"The rebuild failed: {error}"])
        # The folder is gone if the command was interrupted.
        with suppress(FileNotFoundError):
            draft.write_text(json.dumps(asdict(rebuilt)))
            draft.rename(wanted.with_name("outcome"))
