"""Walks over many trees at once. A node is a row number, and -1 means no node."""

import numpy as np

from tierwatch_collector.common.columns import Mask, Rows


def follow(pointers: Rows, rows: Rows) -> Rows:
    """`pointers[rows]`, except that -1 stays -1."""
    return np.where(rows >= 0, pointers[rows], -1)


def nearest(parent: Rows, wanted: Mask) -> Rows:
    """For each node, itself if it is wanted, or else its closest ancestor that is."""
    reached = np.where(wanted, np.arange(len(parent)), parent)
    # Each round doubles the distance covered. The bound is for parent links that form a loop.
    for _ in range(len(parent).bit_length()):
        further = follow(reached, reached)
        if np.array_equal(further, reached):
            break
        reached = further
    return np.where(wanted[reached], reached, -1)
