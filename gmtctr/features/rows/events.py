"""How many events of each kind, such as carts or purchases, there have been, and how recently."""

from functools import partial

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.features.block import ROW_BLOCKS, Block, Source, Subjects, declare
from gmtctr.graph.store.edges import Edges, Nodes, count_edges_to, latest_edge, visible_edges
from gmtctr.graph.store.history import History, scaled_age, scaled_count


@declare(ROW_BLOCKS)
def events(source: Source) -> Block:
    """The columns of the pair are among the user's."""
    graph, kinds = source.graph, [relation.name for relation in source.dataset.event_relations]
    if not kinds:
        return Block(lambda subjects, out: None)
    of_side = graph.edges.forward == (source.side == 0)
    numbers = (1 + graph.relations.index(kind) for kind in kinds)
    channels = np.array([np.argmax(of_side & (graph.edges.relation == n)) for n in numbers])
    own = [f"{kind}.{part}" for kind in kinds for part in ("count", "recency")]
    pair = [f"pair.{name}" for name in own if source.side == 0]
    return Block(partial(_fill, graph.nodes, graph.edges, channels), own=own, pair=pair)


@accessor
def _describe(history: History, count: int, age: int, out: np.ndarray) -> None:
    out[0], out[1] = scaled_count(count), 2.5 - 2 * scaled_age(history, age)  # above 0, for none


@kernel
def _fill(
    nodes: Nodes, edges: Edges, channels: np.ndarray, subjects: Subjects, out: np.ndarray,
    own: int, pair: int,
) -> None:  # fmt: skip
    history, roots = subjects.history, subjects.roots
    for k, row in enumerate(subjects.row):
        node, item = subjects.node[k], roots.node[row, 1]
        now, horizon = roots.time[row], roots.horizon[row]
        for kind, channel in enumerate(channels):
            start, end = visible_edges(nodes, edges, node, channel, horizon, True)
            if end == start:
                continue
            _describe(history, end - start, now - edges.time[end - 1], out[k, own + 2 * kind :])
            at = latest_edge(edges, node, channel, item, horizon) if subjects.slot[k] == 0 else -1
            if at >= 0:
                count = count_edges_to(edges, node, channel, item, horizon)
                _describe(history, count, now - edges.time[at], out[k, pair + 2 * kind :])
