"""Trace and span ids.

OpenTelemetry draws them from the `random` module. An agent that seeds it would repeat its ids in
every process, and the collector would take its new calls for duplicates.
"""

import os
import random

_RANDOM = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_RANDOM.seed)


def new_trace_id() -> int:
    return _RANDOM.getrandbits(128) or 1


def new_span_id() -> int:
    return _RANDOM.getrandbits(64) or 1
