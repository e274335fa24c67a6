"""A stable sort of more rows than fit in memory.

DuckDB's is no faster, and takes five to nine times the memory, while the reader holds its own.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.io import chunks
from gmtctr.io.chunks import Arrays, Spool, Spools


def in_order(pieces: Iterable[Arrays], *keys: str) -> Iterator[Arrays]:
    """The rows of one or more pieces, sorted by these columns, in pieces of a chunk or two.

    Each chunk is sorted by the first key and written to disk as a *run*. Each range of that key is
    then gathered from all the runs and sorted in memory, so files are only read in long stretches.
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
        if number % 2:  # This range is a single value, which may have more rows than a chunk.
            yield from in_order(parts, *keys[1:])
        else:
            yield _sorted(_concatenated(list(parts)), keys)


def distinct_in_order(pieces: Iterable[Arrays], *keys: str, alike: Sequence[str] = ()) -> Arrays:
    """Sorts the rows, and drops each that repeats the one before in `alike` or else the keys."""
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
    """The repeats in the column `value`, sorted. A value seen n times is given n - 1 times."""
    spool, values = Spool(), None
    for piece in in_order(pieces, "value"):
        values = piece["value"] if values is None else np.r_[values[-1:], piece["value"]]
        spool.append(values[1:][values[1:] == values[:-1]])
    return spool.finish()


def _cuts(key: np.ndarray, ends: list[int]) -> np.ndarray:
    """Positions, (cuts, runs), that divide every run into the same ranges of the key.

    The bounds are sampled a chunk apart. Each run is cut before and after the rows of each bound.
    """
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
    """The same rows, with small pieces joined into pieces of up to a chunk."""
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
    """Arrow's sort is stable, and with several keys it is much faster than `np.lexsort`."""
    if len(rows) == 1:
        return {keys[0]: np.sort(rows[keys[0]])}
    batch = pa.record_batch({key: rows[key] for key in keys})
    order = pc.sort_indices(batch, [(key, "ascending") for key in keys]).to_numpy().view(np.int64)
    return {name: column.take(order, axis=0) for name, column in rows.items()}
