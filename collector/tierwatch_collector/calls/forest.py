"""Walks over many trees at once. Nodes are row numbers, and -1 is no node."""

import numpy as np
from numpy.typing import NDArray

from tierwatch_collector.common.columns import Mask, Rows


def follow(pointers: Rows, rows: Rows) -> Rows:
    """`pointers[rows]`, where no node leads to no node."""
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


def first_in_group(group: Rows, wanted: Mask) -> Rows:
    """For each node, the first wanted node of its group."""
    size = len(group)
    first = np.full(size, size)
    np.minimum.at(first, group[wanted], np.flatnonzero(wanted))
    return np.where(first < size, first, -1)[group]


def best_in_group(group: Rows, merit: NDArray[np.integer] | Mask) -> Rows:
    """For each node, the node of its group with the most merit. Of equals, the last."""
    size = len(group)
    best = np.zeros(size, np.int64)
    np.maximum.at(best, group, merit.astype(np.int64) * size + np.arange(size))
    return best[group] % size
