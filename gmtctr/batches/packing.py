"""Lays the nodes of a batch's neighbourhoods end to end, and sorts them by type."""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.graph.sampling.neighbourhood import Subgraphs


class Packed(NamedTuple):
    offsets: np.ndarray  # (rows + 1,)
    row: np.ndarray  # per node, in the order of the rows, as are the next two
    side: np.ndarray
    place: np.ndarray  # in the order by type
    source: np.ndarray  # per node, in the order by type: its flat index into `Subgraphs.node`
    entry: np.ndarray  # likewise: its index into its type's part of `distinct`
    distinct: np.ndarray  # the rows of each type's entities that are needed, in ascending order
    root_entry: np.ndarray  # (2, rows): the `entry` of each row's user and item
    bounds: np.ndarray  # (types + 1,): where each type starts in the order by type
    distinct_bounds: np.ndarray  # and in `distinct`


class Packer:
    """Not for several threads at once: it keeps working memory."""

    def __init__(self, types: np.ndarray, first_states: np.ndarray) -> None:
        self._types, self._first_states = types, first_states
        self._number = np.zeros(first_states[-1], np.int32)  # per state; it is left zero

    def __call__(self, found: Subgraphs, states: np.ndarray) -> Packed:
        """`states`, (rows, n), are the versions of the nodes that their rows may read."""
        rows, first = len(found.size), self._first_states
        row, side, place, source, entry, distinct = np.empty((6, found.size.sum()), np.int64)
        offsets, root_entry = np.zeros(rows + 1, np.int64), np.empty((2, rows), np.int64)
        bounds = np.zeros((2, len(first)), np.int64)
        out = Packed(offsets, row, side, place, source, entry, distinct, root_entry, *bounds)
        count = _count(self._types, found, states, self._number, out)
        out = out._replace(distinct=out.distinct[:count])
        out.distinct.sort()
        out.distinct_bounds[:] = out.distinct.searchsorted(first)
        _place(self._types, first, found, states, self._number, out.bounds.copy(), out)
        return out


@kernel
def _count(
    types: np.ndarray, found: Subgraphs, states: np.ndarray, number: np.ndarray, out: Packed
) -> int:
    """Fill the offsets and the bounds, and list the distinct states. Returns their number."""
    count = 0
    for row, size in enumerate(found.size):
        out.offsets[row + 1] = out.offsets[row] + size
        for slot in range(size):
            out.bounds[types[found.node[row, slot]] + 1] += 1
            out.distinct[count] = states[row, slot]
            count += number[states[row, slot]] == 0
            number[states[row, slot]] = 1
    for kind in range(1, len(out.bounds)):
        out.bounds[kind] += out.bounds[kind - 1]
    return count


@kernel
def _place(
    types: np.ndarray, first: np.ndarray, found: Subgraphs, states: np.ndarray,
    number: np.ndarray, free: np.ndarray, out: Packed,
) -> None:  # fmt: skip
    """Fill the rest, once `distinct` is sorted. `free` holds the next place of each type."""
    starts = out.distinct_bounds
    for kind in range(len(first) - 1):
        for k, state in enumerate(out.distinct[starts[kind] : starts[kind + 1]]):
            number[state] = k
    for row, size in enumerate(found.size):
        for slot in range(size):
            at, kind = out.offsets[row] + slot, types[found.node[row, slot]]
            place, free[kind] = free[kind], free[kind] + 1
            out.row[at], out.side[at], out.place[at] = row, found.side[row, slot], place
            out.source[place] = row * states.shape[1] + slot
            out.entry[place] = number[states[row, slot]]
        for side in range(2):
            out.root_entry[side, row] = number[states[row, side]]
    for kind in range(len(first) - 1):
        for k in range(starts[kind], starts[kind + 1]):
            number[out.distinct[k]] = 0
            out.distinct[k] -= first[kind]
