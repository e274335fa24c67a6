"""A stable sort of more rows than fit in memory, in time that grows as their number does."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from gmtctr.data import chunks
from gmtctr.data.chunks import Rows, Spool, Spools


def in_order(pieces: Iterable[Rows], *keys: str) -> Iterator[Rows]:
    """The rows of one or more pieces, sorted by these columns, in pieces of a chunk or two.

    Each chunk is sorted by the first key and written out. Each range of that key is then gathered
    from all of them, and sorted in memory. No file is read or written at random.
    """
    pieces = _regrouped(pieces)
    if not keys:
        yield from pieces
        return
    first, second = next(pieces), next(pieces, None)
    if second is None:
        yield _sorted(first, keys)
        return
    spools, ends = Spools(), [0]
    for piece in chain([first, second], pieces):
        spools.append(_sorted(piece, keys[:1]))
        ends.append(ends[-1] + _length(piece))
    del first, second
    runs = spools.finish()
    for number, (starts, stops) in enumerate(pairwise(_cuts(runs[keys[0]], ends))):
        if not (filled := starts < stops).any():
            continue
        slices = list(map(slice, starts[filled].tolist(), stops[filled].tolist()))
        parts = ({name: column[at] for name, column in runs.items()} for at in slices)
        if number % 2:  # one value, which may have any number of rows
            yield from in_order(parts, *keys[1:])
        else:
            yield _sorted(_concatenated(list(parts)), keys)


def distinct_in_order(pieces: Iterable[Rows], *keys: str, alike: Sequence[str] = ()) -> Rows:
    """Sorted rows, less each that equals the one before it in `alike`, or else in the keys."""
    alike, spools, last = alike or keys, Spools(), None
    for piece in in_order(pieces, *keys):
        new = np.ones(_length(piece), bool)
        if len(new):
            new[1:] = np.any([piece[key][1:] != piece[key][:-1] for key in alike], axis=0)
            new[0] = [piece[key][0] for key in alike] != last
            last = [piece[key][-1] for key in alike]
        spools.append({name: column[new] for name, column in piece.items()})
    return spools.finish()


def recurring(pieces: Iterable[Rows]) -> np.ndarray:
    """Each `value` that has come before, in order of size."""
    spool, values = Spool(), None
    for piece in in_order(pieces, "value"):
        values = piece["value"] if values is None else np.r_[values[-1:], piece["value"]]
        spool.append(values[1:][values[1:] == values[:-1]])
    return spool.finish()


def _cuts(key: np.ndarray, ends: list[int]) -> np.ndarray:
    """(cuts, runs): where each run starts, reaches each of some bounds, passes it, and ends."""
    step = max(chunks.CHUNK // len(ends), 1)  # so that the sample is out by a chunk at most
    bounds = np.unique(np.sort(key[::step])[:: chunks.CHUNK // step])
    cuts = np.empty((2 * len(bounds) + 2, len(ends) - 1), np.int64)
    cuts[0], cuts[-1] = ends[:-1], ends[1:]
    for run, (start, end) in enumerate(pairwise(ends)):
        cuts[1:-1:2, run] = start + np.searchsorted(key[start:end], bounds, "left")
        cuts[2:-1:2, run] = start + np.searchsorted(key[start:end], bounds, "right")
    return cuts


def _length(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def _concatenated(pieces: list[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _regrouped(pieces: Iterable[Rows]) -> Iterator[Rows]:
    """Small pieces, joined as far as a chunk holds them."""
    held: list[Rows] = []
    size = 0
    for piece in pieces:
        if size and size + _length(piece) > chunks.CHUNK:
            yield _concatenated(held)
            held, size = [], 0
        held.append(piece)
        size += _length(piece)
    yield _concatenated(held)


def _sorted(rows: Rows, keys: Sequence[str]) -> Rows:
    if len(rows) == 1:
        return {keys[0]: np.sort(rows[keys[0]])}
    order = _stable_order(rows[keys[0]])
    if len(keys) > 1:
        first = rows[keys[0]][order]
        same = np.r_[False, first[1:] == first[:-1], False]
        tied = np.flatnonzero((same[1:] | same[:-1])[: len(order)])
        among = order[tied]
        for key in reversed(keys):
            among = among[_stable_order(rows[key][among])]
        order[tied] = among
    return {name: column.take(order, axis=0) for name, column in rows.items()}


def _stable_order(key: np.ndarray) -> np.ndarray:
    # NumPy's plain sort is ten times as quick as its stable one, so each key takes its place along.
    bits = len(key).bit_length()
    if key.dtype.kind != "i" or not len(key) or int(key.max()) - int(key.min()) >> 63 - bits:
        return np.argsort(key, kind="stable")
    packed = key.astype(np.int64)
    packed -= key.min()
    packed <<= bits
    packed |= np.arange(len(key))
    packed.sort()
    packed &= 2**bits - 1
    return packed
