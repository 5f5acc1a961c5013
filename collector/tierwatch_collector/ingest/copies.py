"""Leaves out the copies of the library's spans, when an application exports them here too.

The original comes through the library's spool. A copy has passed a sampler, span limits and the
application's own code, so it may differ from the original, and would then count as a second call.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tierwatch.conventions.sources import MIRROR_SCOPE
from tierwatch_collector.common.columns import among, to_text
from tierwatch_collector.receivers.consumer import Sender
from tierwatch_collector.receivers.otlp.decode import Decoded


def without_copies(decoded: Decoded, senders: Sequence[Sender]) -> Decoded:
    """An imported copy stays, since it may be the only record that is left of its call."""
    is_mirror = among(to_text(decoded.scopes.field("name")), [MIRROR_SCOPE])
    if not is_mirror.any():
        return decoded
    imported = np.array([sender.imported for sender in senders])
    kept = ~is_mirror[decoded.scope] | imported[decoded.request]
    return replace(
        decoded,
        spans=decoded.spans.filter(kept),
        scope=decoded.scope[kept],
        resource=decoded.resource[kept],
        request=decoded.request[kept],
    )
