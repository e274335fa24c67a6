"""How alike two users, or two items, of a neighbourhood are by their latest visible clicks."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.graph.sampling.neighbourhood import Subgraphs
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import (
    History,
    is_click,
    prefetch_signals,
    prefetch_start,
    prefetch_times,
    visible_history,
)
from gmtctr.prefetch import prefetch_span

DEPTH = 64  # the latest impressions that are read of each node
_MEMBER, _OTHER, _EARLIER = range(3)


class CoClicks:
    """Not for several threads at once: it keeps working memory."""

    def __init__(self, graph: Graph) -> None:
        self._history, self._first = graph.history, graph.nodes.first
        self._latest = np.zeros(self._first[2], np.int32)

    def __call__(self, found: Subgraphs, horizon: np.ndarray) -> np.ndarray:
        """(rows, n, n): the cosine between the sets that two nodes clicked, or were clicked by.

        It is 0 on the diagonal, and for any other pair than two users or two items.
        """
        rows, n = found.node.shape
        out, clicks = np.zeros((rows, n, n), np.float32), np.empty((n * DEPTH + 1, 3), np.int32)
        scale = np.empty(n, np.float32)
        _fill(self._history, self._first, found, horizon, self._latest, clicks, scale, out)
        return out


@kernel
def _fill(
    history: History, first: np.ndarray, found: Subgraphs, horizon: np.ndarray,
    latest: np.ndarray, clicks: np.ndarray, scale: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """The `clicks` with the same other end form a chain, which starts at `latest[other]`."""
    for row, cosine in enumerate(out):
        members, used = found.node[row, : found.size[row]], 0
        for node in members:
            prefetch_start(history, node)
        for node in members:
            if node < first[2]:
                prefetch_times(history, node)
        for i, node in enumerate(members):
            before = used
            if node < first[2]:
                start, end = visible_history(history, node, horizon[row])
                start = max(start, end - DEPTH)
                prefetch_span(history.other, start, end)
                prefetch_signals(history, start, end)
                for at in range(start, end):
                    other = history.other[at]
                    is_anonymous = other == first[0] or other == first[1]
                    if not is_click(history, at, horizon[row]) or is_anonymous:
                        continue
                    earlier = latest[other]
                    if earlier > before:  # this member has the same click twice
                        continue
                    used += 1
                    clicks[used, _MEMBER], clicks[used, _OTHER] = i, other
                    clicks[used, _EARLIER], latest[other] = earlier, used
                    while earlier:
                        cosine[i, clicks[earlier, _MEMBER]] += 1
                        earlier = clicks[earlier, _EARLIER]
            scale[i] = 1 / np.sqrt(max(used - before, 1))
            for j in range(i):
                cosine[i, j] = cosine[j, i] = cosine[i, j] * scale[i] * scale[j]
        for k in range(1, used + 1):
            latest[clicks[k, _OTHER]] = 0
