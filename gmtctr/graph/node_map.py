"""A few nodes, each with a positive number, in a hash table that the nearest cache can hold.

An array with a slot for every node would miss that cache at each look, in a large graph.
"""

import numpy as np

from gmtctr.compiled import accessor

_NODE, _NUMBER = range(2)


def node_map(most: int) -> np.ndarray:
    """A table for `most` nodes. It stays mostly empty, so that a look-up seldom probes twice."""
    return np.zeros((1 << (32 * most).bit_length(), 2), np.int32)


@accessor
def _slot(table: np.ndarray, node: int) -> int:
    last = np.uint64(len(table) - 1)
    at = np.uint64(node) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40) & last
    while table[at, _NUMBER] and table[at, _NODE] != node:
        at = at + np.uint64(1) & last
    return at  # type: ignore[return-value]


@accessor
def number_of(table: np.ndarray, node: int) -> int:
    """The number stored for `node`, or 0 if there is none."""
    return table[_slot(table, node), _NUMBER]


@accessor
def put(table: np.ndarray, node: int, number: int) -> None:
    at = _slot(table, node)
    table[at, _NODE], table[at, _NUMBER] = node, number


@accessor
def clear(table: np.ndarray) -> None:
    for at in range(np.uint64(len(table))):
        table[at, _NODE] = table[at, _NUMBER] = 0
