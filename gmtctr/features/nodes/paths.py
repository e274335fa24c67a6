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
    seen_of,
)
from gmtctr.graph.node_map import clear, node_map, number_of, put
from gmtctr.graph.store.history import (
    PRIOR,
    Seen,
    count_of,
    is_named,
    mean_of,
    scaled_count,
    seen_at,
    signals_at,
    surprise_of,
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
    indexed, root = -1, Seen(0, 0, 0, 0, 0)  # the root whose entries are in `entry`
    for k, row in enumerate(subjects.row):
        side = types[subjects.node[k]]
        if side >= 2 or subjects.slot[k] < 2:
            continue
        coming = ahead(k, len(out), 2)
        stop = subjects.end[coming]
        prefetch_span(history.other, max(subjects.start[coming], stop - WINDOW), stop)
        if indexed != 2 * row + side:
            indexed = 2 * row + side
            root = seen_at(history, roots.node[row, side], roots.horizon[row])
            clear(entry)
            for at in range(max(root.start, root.end - WINDOW), root.end):
                put(entry, history.other[at], root.end - at)  # counted back from the latest

        line, seen, shared = out[k], seen_of(subjects, k), 0
        for at in range(max(seen.start, seen.end - WINDOW), seen.end):
            back = number_of(entry, history.other[at])
            if back and is_named(history, history.other[at]):
                shared += 1
                own = signals_at(history, at, seen.horizon)
                theirs = signals_at(history, root.end - back, seen.horizon)
                for s in range(signals):
                    a = own[s] - mean_of(history, seen, s)
                    b = theirs[s] - mean_of(history, root, s)
                    line[agreement + s] += a * b
                    line[gap + s] += theirs[s] - own[s]
        if shared:
            possible = min(count_of(seen), WINDOW) * min(count_of(root), WINDOW)
            line[count], line[overlap] = scaled_count(shared), 3 * shared / np.sqrt(possible + 9.0)
            for s in range(signals):
                line[agreement + s] *= 3 / (shared + 4 * PRIOR)
                line[gap + s] /= shared + PRIOR
                if drawn.logged[k] >= 0:
                    surprise = surprise_of(history, seen, drawn.logged[k], s)
                    line[vote + s] = line[agreement + s] * surprise
