"""How a user agrees with the row's user on the items that both saw; likewise for an item."""

from functools import partial

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.features.block import (
    NODE_BLOCKS,
    WINDOW,
    Block,
    Drawn,
    Source,
    Subjects,
    ahead,
    declare,
)
from gmtctr.graph.node_map import clear, node_map, number_of, put
from gmtctr.graph.store.history import (
    PRIOR,
    is_named,
    mean_of,
    scaled_count,
    signal_at,
    surprise_of,
    visible_history,
)
from gmtctr.prefetch import prefetch_span


@declare(NODE_BLOCKS)
def paths(source: Source) -> Block:
    return Block(
        partial(_fill, source.graph.nodes.type, node_map(WINDOW)),
        count=["shared"],
        overlap=["overlap"],
        agreement=source.per_signal("agreement"),
        gap=source.per_signal("gap"),
        vote=source.per_signal("vote"),  # the agreement, times how the node found the other root
    )


@kernel
def _fill(
    types: np.ndarray, entry: np.ndarray, subjects: Subjects, drawn: Drawn, out: np.ndarray,
    count: int, overlap: int, agreement: int, gap: int, vote: int,
) -> None:  # fmt: skip
    history, roots, signals = subjects.history, subjects.roots, subjects.history.signal.shape[1]
    indexed, first, last = -1, 0, 0  # the root whose entries `first:last` are in `entry`
    for k, row in enumerate(subjects.row):
        side = types[subjects.node[k]]
        if side >= 2 or subjects.slot[k] < 2:
            continue
        coming = ahead(k, len(out), 2)
        stop = subjects.end[coming]
        prefetch_span(history.other, max(subjects.start[coming], stop - WINDOW), stop)
        if indexed != 2 * row + side:
            indexed = 2 * row + side
            first, last = visible_history(history, roots.node[row, side], roots.horizon[row])
            clear(entry)
            for at in range(max(first, last - WINDOW), last):
                put(entry, history.other[at], last - at)  # counted back from the latest

        line, start, end, shared = out[k], subjects.start[k], subjects.end[k], 0
        for at in range(max(start, end - WINDOW), end):
            back = number_of(entry, history.other[at])
            if back and is_named(history, history.other[at]):
                shared += 1
                for s in range(signals):
                    own, theirs = signal_at(history, at, s), signal_at(history, last - back, s)
                    a = own - mean_of(history, start, end, s)
                    b = theirs - mean_of(history, first, last, s)
                    line[agreement + s] += a * b
                    line[gap + s] += theirs - own
        if shared:
            possible = min(end - start, WINDOW) * min(last - first, WINDOW)
            line[count], line[overlap] = scaled_count(shared), 3 * shared / np.sqrt(possible + 9.0)
            for s in range(signals):
                line[agreement + s] *= 3 / (shared + 4 * PRIOR)
                line[gap + s] /= shared + PRIOR
                if drawn.logged[k] >= 0:
                    surprise = surprise_of(history, start, end, drawn.logged[k], s)
                    line[vote + s] = line[agreement + s] * surprise
