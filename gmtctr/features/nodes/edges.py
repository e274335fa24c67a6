"""The age and the signals of a node's latest log edge to a root, and how unusual they are."""

from functools import partial

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.features.block import (
    NODE_BLOCKS,
    Block,
    Drawn,
    Source,
    Subjects,
    ahead,
    declare,
    seen_of,
)
from gmtctr.graph.store.history import prefetch_row, scaled_age, signals_of_row, surprise_of


@declare(NODE_BLOCKS)
def edges(source: Source) -> Block:
    fill = partial(_fill, source.graph.edges.time)
    signal, surprise = source.per_signal("signal"), source.per_signal("surprise")
    return Block(fill, exists=["logged"], recency=["recency"], signal=signal, surprise=surprise)


@kernel
def _fill(
    times: np.ndarray, subjects: Subjects, drawn: Drawn, out: np.ndarray,
    exists: int, recency: int, signal: int, surprise: int,
) -> None:  # fmt: skip
    history = subjects.history
    for k, logged in enumerate(drawn.logged):
        prefetch_row(history, drawn.logged[ahead(k, len(out), 8)])
        if logged >= 0:
            row, seen = subjects.row[k], seen_of(subjects, k)
            age = subjects.roots.time[row] - times[drawn.found.root_edge[row, subjects.slot[k]]]
            out[k, exists], out[k, recency] = 1, 2 - 2 * scaled_age(history, age)
            for s in range(history.signal.shape[1]):
                out[k, signal + s] = signals_of_row(history, logged, seen.horizon)[s]
                out[k, surprise + s] = surprise_of(history, seen, logged, s)
