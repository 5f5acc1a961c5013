"""Questions about many groups of rows at once. `group` holds the group number of each row."""

from functools import reduce

import numpy as np
import pyarrow as pa

from tierwatch_collector.common.columns import Mask, Rows

NEVER = np.iinfo(np.int64).max


def group_numbers(*columns: pa.Array, within: Rows | None = None) -> Rows:
    """Rows with equal values get the same number, which is less than the count of rows."""

    def numbered(column: pa.Array) -> Rows:
        return np.asarray(column.dictionary_encode("encode").indices, np.int64)

    numbers = [*([] if within is None else [within]), *map(numbered, columns)]
    return reduce(lambda one, other: numbered(pa.array(one * len(one) + other)), numbers)


def any_in_group(group: Rows, chosen: Mask) -> Mask:
    """For each row, whether its group has a chosen row."""
    return np.asarray(np.bincount(group[chosen], minlength=len(group))[group] > 0)


def least_in_group(group: Rows, values: Rows, chosen: Mask) -> Rows:
    """For each row, the least value among the chosen rows of its group, or else `NEVER`."""
    least = np.full(len(group), NEVER)
    np.minimum.at(least, group[chosen], values[chosen])
    return least[group]


def first_in_group(group: Rows, chosen: Mask) -> Rows:
    """For each row, the first chosen row of its group, or else -1."""
    first = least_in_group(group, np.arange(len(group)), chosen)
    return np.where(first < NEVER, first, -1)


def latest_in_group(group: Rows, values: Rows, chosen: Mask) -> Mask:
    """Marks the chosen rows that have the greatest value in their group."""
    return np.asarray(chosen & (-values == least_in_group(group, -values, chosen)))


def best_in_group(group: Rows, *criteria: Rows | Mask) -> Rows:
    """For each row, the best row of its group. Later criteria break ties, then the last wins."""
    best = np.ones(len(group), bool)
    for criterion in criteria:
        if (criterion != criterion[:1]).any():
            best = latest_in_group(group, criterion.astype(np.int64), best)
    return -least_in_group(group, -np.arange(len(group)), best)
