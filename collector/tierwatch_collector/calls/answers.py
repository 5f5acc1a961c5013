"""Finds the calls that another span of their trace shows as approved at the framework's prompt.

That other span is no call. It is `attested`, and its `tool_call_id` lists the calls' fingerprints.
"""

import numpy as np

from tierwatch_collector.calls.groups import any_in_group
from tierwatch_collector.common.columns import Columns, Mask, Rows, among, mask
from tierwatch_collector.ingest.answers import call_fingerprint

_FINGERPRINTED = ("tool_call_id", "tool_name", "arguments_digest")


def answered_yes(spans: Columns, trace: Rows, present: Mask) -> Mask:
    """A yes covers one call: the first with its id, tool and arguments."""
    is_tool, found = among(spans["kind"], ["tool"]), np.zeros_like(present)
    holders = mask(spans["attested"]) & ~is_tool & present
    if not holders.any():
        return found
    listed = zip(trace[holders], spans["tool_call_id"].filter(holders).to_pylist(), strict=True)
    unused = {(group, each) for group, text in listed for each in text.split()}
    rows = np.flatnonzero(is_tool & present & any_in_group(trace, holders))
    columns = (spans[name].take(rows).to_pylist() for name in _FINGERPRINTED)
    for row, fingerprint in zip(rows, map(call_fingerprint, *columns), strict=True):
        if (trace[row], fingerprint) in unused:
            unused.remove((trace[row], fingerprint))
            found[row] = True
    return found
