"""Finds the latest visible clicks of each user in the log and in data.history."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.data.lookup import ranges
from gmtctr.graph.store.edges import Edges, Nodes, visible_edges
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import (
    History,
    is_click,
    is_named,
    non_clicks_before,
    visible_history,
)


@kernel
def latest_clicks(history: History, user: np.ndarray, horizon: np.ndarray, out: np.ndarray) -> None:
    """Fill each row of `out`, from its end, with the entries of a user's clicks on named items."""
    for row in range(len(out)):
        (start, at), left = visible_history(history, user[row], horizon[row]), out.shape[1]
        while at > start and left:
            if not is_click(history, at - 1, horizon[row]):
                at -= non_clicks_before(history, start, at)
                continue
            at -= 1
            if is_named(history, history.other[at]):
                left -= 1
                out[row, left] = at


def with_history(
    graph: Graph, user: np.ndarray, horizon: np.ndarray, size: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fills lists that hold `size` of `length` entries with the latest clicks of data.history.

    Returns the list, the place in it and the edge of each click that fits, the latest first.
    """
    start, end = np.zeros((2, len(user)), np.int64)
    if (channel := graph.history_channel) is not None:
        _visible_spans(graph.nodes, graph.edges, channel, user, horizon, start, end)
    row, back = ranges(np.zeros_like(end), np.minimum(end - start, length - size))
    return row, size[row] + back, end[row] - 1 - back


@kernel
def _visible_spans(
    nodes: Nodes, edges: Edges, channel: int, user: np.ndarray, horizon: np.ndarray,
    start: np.ndarray, end: np.ndarray,
) -> None:  # fmt: skip
    for k, node in enumerate(user):
        start[k], end[k] = visible_edges(nodes, edges, node, channel, horizon[k], True)
