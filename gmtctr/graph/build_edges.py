"""Files the edges of each relation under the nodes that they leave."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmtctr.graph.edges import Edges, Nodes


@dataclass(frozen=True)
class EdgeList:
    """One relation, in graph-wide node numbers, before it is indexed."""

    name: str
    types: tuple[int, int]
    source: np.ndarray
    target: np.ndarray
    time: np.ndarray | None
    link: np.ndarray
    row: np.ndarray
    content: np.ndarray  # a hash, which orders edges that share both ends and a time
    since: np.ndarray | None = None  # from a versioned column, when each edge became known

    @property
    def timed(self) -> bool:
        return self.time is not None or self.since is not None


def index_edges(nodes: Nodes, relations: Sequence[EdgeList]) -> Edges:
    channels = sorted(
        (relation.types[end], number, end)
        for number, relation in enumerate(relations)
        for end in ((0,) if relation.types[0] == relation.types[1] else (0, 1))
    )
    columns: list[tuple[np.ndarray, ...]] = []
    base, lists, filed = [], 0, 0
    for kind, number, end in channels:
        relation = relations[number]
        near, far = (relation.source, relation.target)[:: 1 - 2 * end]
        picked = np.arange(len(near))
        if relation.types[0] == relation.types[1]:
            near, far, picked = np.r_[near, far], np.r_[far, near], np.r_[picked, picked]
        time = nodes.birth[far] if relation.time is None else relation.time[picked]
        if relation.since is not None:
            time = np.maximum(time, relation.since[picked])
        order = np.lexsort((relation.content[picked], nodes.hash[far], time, near))
        near, far, picked = near[order], far[order], picked[order]
        first, size = nodes.first[kind], nodes.first[kind + 1] - nodes.first[kind]
        degree = np.bincount(near - first, minlength=size)
        by_neighbour = filed + np.lexsort((far, near))
        columns.append(
            (degree, far, time[order], relation.link[picked], relation.row[picked], by_neighbour)
        )
        base.append(lists - first)
        lists, filed = lists + size, filed + len(near)
    degree, far, time, link, row, by_neighbour = map(np.concatenate, zip(*columns, strict=True))
    return Edges(
        first_channel=np.searchsorted([c[0] for c in channels], np.arange(len(nodes.first))),
        target=np.array([relations[number].types[1 - end] for _, number, end in channels]),
        relation=np.array([number for _, number, _ in channels]),
        timed=np.array([relations[number].timed for _, number, _ in channels]),
        forward=np.array([end == 0 for _, _, end in channels]),
        base=np.array(base),
        start=np.r_[0, np.cumsum(degree)],
        neighbour=far.astype(np.int32),
        time=time,
        link=link.astype(np.uint8),
        row=row,
        by_neighbour=by_neighbour,
    )
