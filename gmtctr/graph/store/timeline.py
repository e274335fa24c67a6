"""The items that a new one may borrow, in the order in which they came to have a history.

An item enters at its first impression, or when it gets its text or vector if that is later. It
enters again with each version that changes those. So what a horizon shows of the timeline depends
on nothing that comes after it.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.data.dataset import EntitySet
from gmtctr.data.times import LATEST
from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.history import History
from gmtctr.io.chunks import Arrays

RADIUS = 127  # the length of a direction
_PIECE = 2**14  # rows


class Timeline(NamedTuple):
    """Its entries are in order of time, and then of their items' hashes."""

    time: np.ndarray
    item: np.ndarray  # numbers within the node type
    direction: np.ndarray  # (entries, width)
    size: np.ndarray  # one number: how many entries are in use


def directions(items: EntitySet, rows: np.ndarray) -> np.ndarray:
    """All the vectors of these rows as one, to which each adds equally; or zeros.

    They are int8, so that distances are exact, and ties fall alike on any machine.
    """

    def unit(vectors: np.ndarray) -> np.ndarray:
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def of(at: np.ndarray) -> np.ndarray:
        parts = [unit(vectors.take(at, axis=0)) for vectors in items.values.vectors]
        return np.rint(RADIUS * unit(np.hstack(parts))).astype(np.int8)

    return np.vstack([of(at) for at in np.split(rows, range(_PIECE, len(rows), _PIECE))])


def first_shown(nodes: Nodes, history: History, items: np.ndarray) -> np.ndarray:
    """The time of each item's first impression, or LATEST."""
    node, times = nodes.first[1] + items, np.full(len(items), LATEST)
    shown = history.start[node + history.to_end] > history.start[node]
    times[shown] = history.time[history.start[node[shown]]]
    return times


def entries_of(items: EntitySet, nodes: Nodes, history: History, chosen: np.ndarray) -> Arrays:
    """The entries of the `chosen` items, which are distinct and ascending."""
    item, valid, row = items.versions_of(chosen)
    time = np.maximum(valid, first_shown(nodes, history, item))
    # Of the versions that came before the first impression, only the last counts.
    kept = time < LATEST
    kept[:-1] &= (item[:-1] != item[1:]) | (time[:-1] != time[1:])
    item, time, direction = item[kept], time[kept], directions(items, row[kept])
    kept = direction.any(axis=1)
    kept[1:] &= (item[:-1] != item[1:]) | (direction[:-1] != direction[1:]).any(axis=1)
    return in_time_order(
        {"time": time[kept], "item": item[kept], "direction": direction[kept]}, nodes
    )


def in_time_order(entries: Arrays, nodes: Nodes) -> Arrays:
    order = np.lexsort((nodes.hash[nodes.first[1] + entries["item"]], entries["time"]))
    return {name: column[order] for name, column in entries.items()}


def build_timeline(items: EntitySet, nodes: Nodes, history: History) -> Timeline:
    entries = entries_of(items, nodes, history, np.arange(len(items)))
    return Timeline(**entries, size=np.array([len(entries["time"])]))
