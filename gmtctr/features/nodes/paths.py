"""How a user agrees with the row's user on the items that both saw; likewise for an item."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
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
from gmtctr.graph.store.history import (
    PRIOR,
    History,
    Seen,
    count_of,
    is_named,
    mean_of,
    prefetch_signals,
    scaled_count,
    seen_at,
    signals_at,
    surprise_of,
)
from gmtctr.prefetch import prefetch_span

_BUCKETS = 2**14  # so many more than the window has entries that most are empty


class _Index(NamedTuple):
    """A root's latest impressions by their other end, each as its number counted from the latest.

    Those of one bucket form a chain, the latest first, which ends with 0.
    """

    first: np.ndarray  # per bucket; the kernel leaves it zero
    following: np.ndarray  # per number
    own: np.ndarray  # the entries of a node that it shares with the root
    theirs: np.ndarray  # and the root's matching entries


@declare(NODE_BLOCKS)
def paths(source: Source) -> Block:
    first, following = (np.zeros(n, np.min_scalar_type(WINDOW)) for n in (_BUCKETS, WINDOW + 1))
    index = _Index(first, following, *np.zeros((2, WINDOW), np.uint64))
    return Block(
        partial(_fill, source.graph.nodes.type, index),
        count=["shared"],
        overlap=["overlap"],
        agreement=source.per_signal("agreement"),
        gap=source.per_signal("gap"),
        vote=source.per_signal("vote"),  # the agreement, times how the node found the other root
    )


@accessor
def _window(seen: Seen) -> range:
    """Unsigned, which spares numba's check for negative indices."""
    return range(np.uint64(max(seen.start, seen.end - WINDOW)), np.uint64(seen.end))


@accessor
def _bucket(history: History, at: int) -> int:
    return np.uint64(history.other[at] & (_BUCKETS - 1))  # type: ignore[return-value]


@accessor
def _enter(history: History, root: Seen, index: _Index) -> None:
    for at in _window(root):
        bucket, back = _bucket(history, at), np.uint64(root.end) - at
        index.following[back], index.first[bucket] = index.first[bucket], back


@accessor
def _forget(history: History, root: Seen, index: _Index) -> None:
    for at in _window(root):
        index.first[_bucket(history, at)] = 0


@accessor
def _match(history: History, seen: Seen, root: Seen, index: _Index) -> int:
    """Fill `index.own` and `index.theirs`, and return the number of matches."""
    likely = shared = 0
    for at in _window(seen):  # with no branch on a match, which the CPU could not foresee
        index.own[np.uint64(likely)] = at
        likely += index.first[_bucket(history, at)] != 0
    for at in index.own[:likely]:
        other, back = history.other[at], index.first[_bucket(history, at)]
        while back and history.other[root.end - back] != other:
            back = index.following[back]
        if back and is_named(history, other):
            index.own[shared], index.theirs[shared] = at, root.end - back
            shared += 1
    return shared


@kernel
def _fill(
    types: np.ndarray, index: _Index, subjects: Subjects, drawn: Drawn, out: np.ndarray,
    count: int, overlap: int, agreement: int, gap: int, vote: int,
) -> None:  # fmt: skip
    history, roots, signals = subjects.history, subjects.roots, subjects.history.signal.shape[1]
    indexed, root = -1, Seen(0, 0, 0, 0, 0)  # the root whose entries are in `index`
    since = 0  # the first subject that was compared with it
    for k, row in enumerate(subjects.row):
        side = types[subjects.node[k]]
        if side >= 2 or subjects.slot[k] < 2:
            continue
        coming = ahead(k, len(out), 2)
        stop = subjects.end[coming]
        prefetch_span(history.other, max(subjects.start[coming], stop - WINDOW), stop)
        if roots.node[row, side] != indexed or roots.horizon[row] != root.horizon:
            _forget(history, root, index)
            indexed, since = roots.node[row, side], k
            root = seen_at(history, indexed, roots.horizon[row])
            prefetch_signals(history, max(root.start, root.end - WINDOW), root.end)
            _enter(history, root, index)

        line, seen, twin = out[k], seen_of(subjects, k), subjects.twin[k]
        is_known = twin >= since  # its twin was compared with the same root
        shared = 0 if is_known else _match(history, seen, root, index)
        if is_known:
            line[count], line[overlap] = out[twin, count], out[twin, overlap]
            for s in range(signals):
                line[agreement + s], line[gap + s] = out[twin, agreement + s], out[twin, gap + s]
        elif shared:
            possible = min(count_of(seen), WINDOW) * min(count_of(root), WINDOW)
            line[count], line[overlap] = scaled_count(shared), 3 * shared / np.sqrt(possible + 9.0)
            for s in range(signals):
                own_mean, their_mean = mean_of(history, seen, s), mean_of(history, root, s)
                products = gaps = 0.0
                for m in range(shared):
                    signal = signals_at(history, index.own[m], seen.horizon)[s]
                    theirs = signals_at(history, index.theirs[m], seen.horizon)[s]
                    products += (signal - own_mean) * (theirs - their_mean)
                    gaps += theirs - signal
                line[agreement + s] = 3 * products / (shared + 4 * PRIOR)
                line[gap + s] = gaps / (shared + PRIOR)
        if line[count] and drawn.logged[k] >= 0:
            for s in range(signals):
                line[vote + s] = line[agreement + s] * surprise_of(
                    history, seen, drawn.logged[k], s
                )
    _forget(history, root, index)
