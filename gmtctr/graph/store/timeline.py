"""The items that a new one may borrow, in the order in which they came to have a history.

An item enters at its first impression, or when it gets its text or vector if that is later. It
enters again with each version that changes those. So what a horizon shows of the timeline depends
on nothing that comes after it.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.data.dataset import EntitySet
from gmtctr.data.times import LATEST
from gmtctr.graph.recipe import NearestSettings
from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.history import History
from gmtctr.graph.visibility import visible_end
from gmtctr.io.chunks import Arrays

_RADIUS = 127  # the length of a direction
_UNLIKE = 2 * _RADIUS**2  # the squared distance of two directions at a right angle
_QUERIES = 1024  # in one search, which holds the distance of each to every entry
_PIECE = 2**14  # rows


class Timeline(NamedTuple):
    """The items in order of their first impressions, and then of their hashes."""

    time: np.ndarray
    item: np.ndarray  # numbers within the node type
    direction: np.ndarray  # (entries, width)
    size: np.ndarray  # one number: how many entries are in use
    # Per item: what `nearest` gave at its first impression, and for which row of `values` and which
    # end. They only spare training most of its searches. A live graph keeps none.
    found: np.ndarray = np.zeros((0, 0), np.int32)
    found_for: np.ndarray = np.zeros((0, 2), np.int64)


def directions(items: EntitySet, rows: np.ndarray) -> np.ndarray:
    """All the vectors of these rows as one, to which each adds equally; or zeros.

    They are int8, so that a distance is exact, whichever others are computed with it.
    """

    def unit(vectors: np.ndarray) -> np.ndarray:
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def of(at: np.ndarray) -> np.ndarray:
        parts = [unit(vectors.take(at, axis=0)) for vectors in items.values.vectors]
        return np.rint(_RADIUS * unit(np.hstack(parts))).astype(np.int8)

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
    kept = np.count_nonzero(direction, axis=1) > 0
    kept[1:] &= (item[:-1] != item[1:]) | (direction[:-1] != direction[1:]).any(axis=1)
    return in_time_order(
        {"time": time[kept], "item": item[kept], "direction": direction[kept]}, nodes
    )


def in_time_order(entries: Arrays, nodes: Nodes) -> Arrays:
    order = np.lexsort((nodes.hash[nodes.first[1] + entries["item"]], entries["time"]))
    return {name: column[order] for name, column in entries.items()}


def search_ends(timeline: Timeline, horizons: np.ndarray) -> np.ndarray:
    """Where the entries end that are searched from these horizons.

    Up to a sixteenth of the visible ones, and fewer than 64, are left out at the end. So items that
    appear at about the same time search the same entries, which is ten times faster.
    """
    ends = np.zeros(len(horizons), np.int64)
    _visible_ends(timeline.time, timeline.size[0], horizons, ends)
    step = 1 << (np.frexp(ends)[1] - 5).clip(0, 6)
    return ends - ends % step


def nearest(
    timeline: Timeline, own: np.ndarray, ends: np.ndarray, settings: NearestSettings
) -> np.ndarray:
    """For each direction, the items of the nearest entries before its end, or -1.

    There is one more than the settings ask for, since an item may find itself. The search is exact:
    an approximate index would depend on the order in which items reached it, so a live graph would
    differ from a rebuilt one. USearch brings no OpenMP, as Faiss does, which on macOS crashes
    beside PyTorch's.
    """
    from usearch.index import MetricKind, search

    found = np.full((len(own), settings.items + 1), -1, np.int32)
    asked = np.flatnonzero((ends > 0) & own.any(axis=1))
    asked = asked[np.argsort(ends[asked], kind="stable")]
    bounds = [*np.flatnonzero(np.diff(ends[asked], prepend=0)), len(asked)]
    for low, high in pairwise(bounds):
        end = ends[asked[low]]
        among = slice(max(end - settings.among, 0), end)
        count = min(found.shape[1], among.stop - among.start)
        for start in range(low, high, _QUERIES):
            rows = asked[start : min(start + _QUERIES, high)]
            matches = search(
                timeline.direction[among], own[rows], count, MetricKind.L2sq, exact=True, threads=1
            )
            items = timeline.item[among][matches.keys]
            found[rows, :count] = np.where(matches.distances < _UNLIKE, items, -1)
    return found


def build_timeline(
    items: EntitySet, nodes: Nodes, history: History, settings: NearestSettings
) -> Timeline:
    every = np.arange(len(items))
    entries = entries_of(items, nodes, history, every)
    timeline = Timeline(**entries, size=np.array([len(entries["time"])]))
    first = first_shown(nodes, history, every)
    rows, ends = items.rows_at(every, first), search_ends(timeline, first) * (first < LATEST)
    found = nearest(timeline, directions(items, rows), ends, settings)
    return timeline._replace(found=found, found_for=np.column_stack([rows, ends]))


@kernel
def _visible_ends(times: np.ndarray, size: int, horizons: np.ndarray, ends: np.ndarray) -> None:
    for k, horizon in enumerate(horizons):
        ends[k] = visible_end(times, 0, size, horizon)
