"""Counts the tokens of a model call once, although several spans may state them."""

from collections import Counter

import numpy as np

from tierwatch_collector.calls.forest import follow, nearest
from tierwatch_collector.common.columns import Columns, Mask, Rows, among


def counted_usage(spans: Columns, trace: Rows, parent: Rows, has_usage: Mask) -> Mask:
    # An agent's span often states the sum of the spans inside it, so only the innermost count.
    enclosing = follow(nearest(parent, has_usage), parent)[has_usage]
    counted = has_usage.copy()
    counted[enclosing[enclosing >= 0]] = False

    # A span from a tierwatch adapter replaces one other span of its trace with the same tokens.
    is_ours = counted & among(spans["scope"], ["tierwatch"])
    if is_ours.any():
        keys = np.column_stack([trace, spans["input_tokens"], spans["output_tokens"]])
        unpaired = Counter(map(tuple, keys[is_ours].tolist()))
        for row in np.flatnonzero(counted & ~is_ours & np.isin(trace, trace[is_ours])):
            unpaired[key := tuple(keys[row].tolist())] -= 1
            counted[row] = unpaired[key] < 0
    return counted
