"""Sends what a pool's workers left in the spool, for a parent that made no call of its own.

Leaving `with multiprocessing.Pool()` kills the workers, so they cannot send their last spans.
"""

import multiprocessing.util
import os

from tierwatch.api.transport import Transport
from tierwatch.export.delivery import collector_url
from tierwatch.export.exporter import Exporter, after_workers_end, is_exporting
from tierwatch.export.folders import has_files_of_process_group, spool_root


def send_at_exit() -> None:
    if multiprocessing.util.is_exiting():
        _send()
    else:
        after_workers_end(_send)


def _send() -> None:
    token = os.environ.get("TIERWATCH_TOKEN")
    try:
        endpoint = os.environ.get("TIERWATCH_ENDPOINT", "").strip()
        transport = Transport(collector_url(endpoint), token)
    except ValueError:
        return  # With these settings, no worker can have spooled anything.
    root = spool_root(transport.url, token)
    if not is_exporting(root) and has_files_of_process_group(root):
        Exporter(transport, root).finish()
