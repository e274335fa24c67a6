"""Builds each node's lists of outgoing edges, one list for each relation and direction."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gmtctr.graph.store.edges import Edges, Nodes
from gmtctr.io.chunks import Arrays, Spools
from gmtctr.io.sorting import in_order

_CARRIED = ("link", "row", "weight")


@dataclass(frozen=True)
class EdgeList:
    """One relation, in graph-wide node numbers, before it is indexed.

    Its chunks have `source`, `target`, `link` and `row`. Those of a timed one also have `time`, or,
    from a versioned column, `since`: when each edge became known. All relations or none have
    a `weight`.
    """

    types: tuple[int, int]
    chunks: Callable[[], Iterator[Arrays]]
    timed: bool
    ordered: bool = False  # whether they are already sorted by time, then by either end's hash
    symmetric: bool = False  # whether both directions share one channel


def index_edges(nodes: Nodes, relations: Sequence[EdgeList], folder: Path | None = None) -> Edges:
    """Indexes the relations by node. Long arrays are written in `folder`, if it is given."""
    channels = sorted(
        (relation.types[end], number, end)
        for number, relation in enumerate(relations)
        for end in ((0,) if relation.symmetric else (0, 1))
    )
    spools = Spools(folder)
    spools.append({"start": np.zeros(1, np.int64)})
    base, lists, stored = [], 0, 0
    for kind, number, end in channels:
        first, size = nodes.first[kind], nodes.first[kind + 1] - nodes.first[kind]
        degree = np.zeros(size, np.int64)
        offsets = _store(_directed(nodes, relations[number], end), spools, first, degree)
        for piece in in_order(offsets, "near", "far"):
            spools.append({"by_neighbour": piece["offset"]})
        spools.append({"start": stored + np.cumsum(degree)})
        base.append(lists - first)
        lists, stored = lists + size, stored + degree.sum()
    return Edges(
        first_channel=np.searchsorted([c[0] for c in channels], np.arange(len(nodes.first))),
        target=np.array([relations[number].types[1 - end] for _, number, end in channels]),
        relation=np.array([number for _, number, _ in channels]),
        timed=np.array([relations[number].timed for _, number, _ in channels]),
        forward=np.array([end == 0 for _, _, end in channels]),
        base=np.array(base),
        to_end=1,
        **spools.finish(),
    )


def _directed(nodes: Nodes, relation: EdgeList, end: int) -> Iterator[Arrays]:
    """The edges that leave one end of a relation, by node and then in order of time."""

    def pieces() -> Iterator[Arrays]:
        for side in (0, 1) if relation.symmetric else (end,):
            for edges in relation.chunks():
                near, far = (edges["source"], edges["target"])[:: 1 - 2 * side]
                time = edges["time"] if "time" in edges else nodes.birth[far]
                if "since" in edges:
                    time = np.maximum(time, edges["since"])
                piece = {"near": near, "neighbour": far, "time": time}
                piece |= {name: edges[name] for name in _CARRIED if name in edges}
                yield piece if relation.ordered else piece | {"hash": nodes.hash[far]}

    return in_order(pieces(), "near", *(() if relation.ordered else ("time", "hash")))


def _store(
    pieces: Iterator[Arrays], spools: Spools, first: int, degree: np.ndarray
) -> Iterator[Arrays]:
    """Appends the edges to `spools`, and yields each one's two ends and its offset in its list.

    `degree` counts the edges of each node, from the node `first` on.
    """
    for piece in pieces:
        spools.append({n: piece[n] for n in ("neighbour", "time", *_CARRIED) if n in piece})
        node = piece["near"] - first
        offset = degree[node] + np.arange(len(node)) - np.searchsorted(node, node)
        np.add.at(degree, node, 1)
        yield {"near": piece["near"], "far": piece["neighbour"], "offset": offset.astype(np.int32)}
