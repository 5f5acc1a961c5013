"""Counts the tokens of a model call once, although several spans may state them."""

from collections import Counter

import numpy as np

from tierwatch.conventions.sources import TRANSCRIPT_SCOPE
from tierwatch.hooks.hosts import HOSTS
from tierwatch_collector.calls.forest import follow, nearest
from tierwatch_collector.common.columns import Columns, Mask, Rows, among


def counted_usage(spans: Columns, trace: Rows, parent: Rows, has_usage: Mask) -> Mask:
    # An agent's span often states the sum of the spans inside it, so only the innermost count.
    enclosing = follow(nearest(parent, has_usage), parent)[has_usage]
    counted = has_usage.copy()
    counted[enclosing[enclosing >= 0]] = False

    # A span from a tierwatch adapter, or from a coding agent's log, replaces one other span of its
    # trace with the same tokens.
    is_ours = counted & among(spans["scope"], ["tierwatch", *HOSTS])
    others = counted & ~is_ours & ~among(spans["scope"], [TRANSCRIPT_SCOPE])
    if is_ours.any() and others.any():
        keys = np.column_stack([trace, spans["input_tokens"], spans["output_tokens"]])
        unpaired = Counter(map(tuple, keys[is_ours].tolist()))
        for row in np.flatnonzero(others & np.isin(trace, trace[is_ours])):
            unpaired[key := tuple(keys[row].tolist())] -= 1
            counted[row] = unpaired[key] < 0
    return counted & ~_repeated_by_transcripts(spans, trace, counted)


def _repeated_by_transcripts(spans: Columns, trace: Rows, counted: Mask) -> Mask:
    """Responses in a transcript that the host's log, or a later import, reports too.

    A transcript may have only a part of a response's output, so the input is what is compared.
    """
    repeated = np.zeros_like(counted)
    is_transcript = counted & among(spans["scope"], [TRANSCRIPT_SCOPE])
    if not is_transcript.any():
        return repeated
    keys = np.column_stack([trace, spans["input_tokens"]])
    logged = Counter(map(tuple, keys[counted & ~is_transcript].tolist()))
    rows = np.flatnonzero(is_transcript)
    rows = rows[np.argsort(-np.asarray(spans["output_tokens"], np.int64)[rows], kind="stable")]
    seen = set()
    for row, span_id in zip(rows, spans["span_id"].take(rows).to_pylist(), strict=True):
        if (trace[row], span_id) in seen:
            repeated[row] = True
        else:
            seen.add((trace[row], span_id))
            logged[key := tuple(keys[row].tolist())] -= 1
            repeated[row] = logged[key] >= 0
    return repeated
