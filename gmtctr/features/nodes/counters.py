"""A node's number of visible edges that are not from the log, and its own tally."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.features.block import NODE_BLOCKS, Block, Drawn, Source, Subjects, ahead, declare
from gmtctr.features.rows.tally import tally
from gmtctr.graph.store.edges import (
    Edges,
    Nodes,
    channels_of,
    prefetch_edges,
    prefetch_node,
    visible_edges,
)
from gmtctr.graph.store.history import scaled_count


@declare(NODE_BLOCKS)
def counters(source: Source) -> Block:
    of_node = tally(source)

    def fill(subjects: Subjects, _: Drawn, out: np.ndarray, degree: int, **starts: int) -> None:
        _count_edges(source.graph.nodes, source.graph.edges, subjects, out, degree)
        of_node.fill(subjects, out, **starts)

    return Block(fill, degree=["other_edges"], **of_node.groups)


@kernel
def _count_edges(nodes: Nodes, edges: Edges, subjects: Subjects, out: np.ndarray, at: int) -> None:
    for k, node in enumerate(subjects.node):
        prefetch_node(nodes, edges, subjects.node[ahead(k, len(out), 8)])
        coming = subjects.node[ahead(k, len(out), 4)]
        for channel in channels_of(nodes, edges, coming):
            if edges.relation[channel]:
                prefetch_edges(edges, coming, channel, False)
        if subjects.twin[k] >= 0:
            out[k, at] = out[subjects.twin[k], at]
            continue
        count, horizon, is_root = 0, subjects.roots.horizon[subjects.row[k]], subjects.slot[k] < 2
        for channel in channels_of(nodes, edges, node):
            if edges.relation[channel]:
                start, end = visible_edges(nodes, edges, node, channel, horizon, is_root)
                count += end - start
        out[k, at] = scaled_count(count)
