"""A stable sort of more rows than fit in memory, in time that grows as their number does."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from gmtctr.io import chunks
from gmtctr.io.chunks import Arrays, Spool, Spools


def in_order(pieces: Iterable[Arrays], *keys: str) -> Iterator[Arrays]:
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


def distinct_in_order(pieces: Iterable[Arrays], *keys: str, alike: Sequence[str] = ()) -> Arrays:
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


def recurring(pieces: Iterable[Arrays]) -> np.ndarray:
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


def _length(rows: Arrays) -> int:
    return len(next(iter(rows.values())))


def _concatenated(pieces: list[Arrays]) -> Arrays:
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def _regrouped(pieces: Iterable[Arrays]) -> Iterator[Arrays]:
    """Small pieces, joined as far as a chunk holds them."""
    held: list[Arrays] = []
    size = 0
    for piece in pieces:
        if size and size + _length(piece) > chunks.CHUNK:
            yield _concatenated(held)
            held, size = [], 0
        held.append(piece)
        size += _length(piece)
    yield _concatenated(held)


def _sorted(rows: Arrays, keys: Sequence[str]) -> Arrays:
    if len(rows) == 1:
        return {keys[0]: np.sort(rows[keys[0]])}
    order = _order([rows[key] for key in keys])
    return {name: column.take(order, axis=0) for name, column in rows.items()}


def _order(keys: Sequence[np.ndarray]) -> np.ndarray:
    """What `np.lexsort` gives for the keys in reverse, several times as fast.

    NumPy is quick only at a plain sort of words. So each pass packs into a word a row's group of
    equals so far, the next bits of its keys, and its place. Only rows that still tie go on.
    """
    order = np.arange(len(keys[0]))
    tied: np.ndarray | slice = slice(None)
    group = np.zeros(len(order), np.uint64)
    for number, key in enumerate(keys, start=1):
        values = _unsigned(key if number == 1 else key[order[tied]])
        left = int(values.max(initial=0)).bit_length()
        while left and len(values):
            low = len(values).bit_length()
            room = 64 - low - int(group[-1]).bit_length()
            left = max(left - room, 0)
            words = group << room
            words |= (values >> left) & (2**room - 1)
            words <<= low
            words |= np.arange(len(words), dtype=np.uint64)
            words.sort()
            moved = (words & (2**low - 1)).view(np.int64)
            order[tied] = order[tied][moved]
            if not left and number == len(keys):
                break
            words >>= low
            starts = np.r_[True, words[1:] != words[:-1], True]
            still = np.flatnonzero(~(starts[1:] & starts[:-1]))
            tied = still if isinstance(tied, slice) else tied[still]
            group, values = np.cumsum(starts[still], dtype=np.uint64), values[moved[still]]
    return order


def _unsigned(key: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 up, in the same order."""
    if key.dtype.kind != "i" or not len(key):
        return np.unique(key, return_inverse=True)[1].astype(np.uint64)
    return np.subtract(key, key.min(), dtype=np.int64).view(np.uint64)
