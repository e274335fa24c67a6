"""Arrays longer than memory, which are made and read a chunk at a time.

What fits in one chunk stays in memory. Anything longer is written to a file and then mapped, so
a full disk raises an error from `write`. Writing to a mapped page would kill the process instead.
"""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa

from gmtctr.storage import naming_full_disk, scratch_root, write_all, write_header

CHUNK = 2**20  # rows

Arrays: TypeAlias = dict[str, np.ndarray]  # columns of one length


class Spool:
    """An array that grows at its end. A long one is kept at `path`, or in a file with no name."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._rows = path, 0
        self._held: list[np.ndarray] = []
        self._file: IO[bytes] | None = None

    def __len__(self) -> int:
        return self._rows

    def append(self, piece: np.ndarray) -> None:
        self._held.append(piece)
        self._rows, self._dtype, self._shape = self._rows + len(piece), piece.dtype, piece.shape[1:]
        if self._rows <= CHUNK:
            return
        folder = self._path.parent if self._path else scratch_root()
        with naming_full_disk(folder):
            if self._file is None:
                folder.mkdir(parents=True, exist_ok=True)
                self._file = self._open(folder)
                weakref.finalize(self, self._file.close)
                self._write_header(self._file)
            for held in self._held:
                write_all(self._file, held)
        self._held = []

    def finish(self) -> np.ndarray:
        if self._file is None:
            return np.concatenate(self._held)
        with self._file as file:
            file.seek(0)
            self._write_header(file)  # NumPy leaves room in a header for the length to grow
            shape = (self._rows, *self._shape)
            return np.asarray(np.memmap(file, self._dtype, "r+", file.tell(), shape))

    def _open(self, folder: Path) -> IO[bytes]:
        if self._path:
            return self._path.open("w+b", buffering=0)
        return tempfile.TemporaryFile(dir=folder, buffering=0)

    def _write_header(self, file: IO[bytes]) -> None:
        write_header(file, self._dtype, (self._rows, *self._shape))


class Spools:
    """A spool for each column of some rows. In a `folder`, each is named after its column."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._spools: dict[str, Spool] = {}

    def append(self, rows: Arrays) -> None:
        for name, piece in rows.items():
            if name not in self._spools:
                self._spools[name] = Spool(self._folder and self._folder / f"{name}.npy")
            self._spools[name].append(piece)

    def finish(self) -> Arrays:
        return {name: spool.finish() for name, spool in self._spools.items()}


class _TextSpool:
    """A spool for Arrow's large strings, or large lists of them. It does not keep nulls."""

    def __init__(self, kind: pa.DataType) -> None:
        self._is_list, self._size, self._offsets = pa.types.is_large_list(kind), 0, Spool()
        self._values: Any = _TextSpool(kind.value_type) if self._is_list else Spool()
        self._offsets.append(np.zeros(1, np.int64))

    def append(self, piece: pa.Array) -> None:
        if not len(piece) and len(self._offsets) > 1:
            return
        offsets = np.frombuffer(piece.buffers()[1], np.int64)[piece.offset :][: len(piece) + 1]
        values = piece.values if self._is_list else np.frombuffer(piece.buffers()[2], np.uint8)
        self._values.append(values[offsets[0] : offsets[-1]])
        self._offsets.append(offsets[1:] - offsets[0] + self._size)
        self._size += offsets[-1] - offsets[0]

    def finish(self) -> pa.Array:
        offsets, values = self._offsets.finish(), self._values.finish()
        if self._is_list:
            return pa.LargeListArray.from_arrays(offsets, values)
        buffers = pa.py_buffer(offsets), pa.py_buffer(values)
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)


def joined(pieces: Iterable[Any]) -> Any:
    """One or more NumPy arrays, `Arrays`, or Arrow arrays of text or lists, end to end."""
    pieces = iter(pieces)
    first, second = next(pieces), next(pieces, None)
    if second is None:
        return first
    spool: Any = Spools() if isinstance(first, dict) else Spool()
    if isinstance(first, pa.Array):
        spool = _TextSpool(first.type)
    for piece in chain([first, second], pieces):
        spool.append(piece)
    return spool.finish()


def spans(rows: int, at_least: int = 0) -> list[slice]:
    """Slices that cover `rows` rows, a chunk at a time. Zero rows give one empty slice."""
    size = max(CHUNK, at_least)
    return [slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size)]


def each_chunk(function: Callable[..., Any], *columns: Any, at_least: int = 0) -> Iterator[Any]:
    for span in spans(len(columns[0]), at_least):
        yield function(*(column[span] for column in columns))


def in_chunks(function: Callable[..., Any], *columns: Any, at_least: int = 0) -> Any:
    """`function(*columns)`, for a function that treats each row by itself."""
    if len(columns[0]) <= CHUNK:
        return function(*columns)
    return joined(each_chunk(function, *columns, at_least=at_least))


def chunks_of(rows: Arrays) -> Iterator[Arrays]:
    return each_chunk(lambda *columns: dict(zip(rows, columns, strict=True)), *rows.values())


def end_to_end(*arrays: np.ndarray) -> np.ndarray:
    if sum(map(len, arrays)) <= CHUNK:
        return np.concatenate(arrays)
    dtype = np.result_type(*arrays)
    return joined(a[span].astype(dtype, copy=False) for a in arrays for span in spans(len(a)))


def side_by_side(columns: Sequence[np.ndarray], rows: int, dtype: type) -> np.ndarray:
    """The columns as a matrix. It has `rows` rows even if there is no column."""

    def stack(*parts: np.ndarray) -> np.ndarray:
        return np.stack(parts, axis=1, dtype=dtype)

    return in_chunks(stack, *columns) if columns else np.zeros((rows, 0), dtype)


def taken(values: Any, rows: np.ndarray) -> Any:
    """A NumPy or an Arrow array at these indices, or where this mask is true."""
    if rows.dtype == bool and rows.all():
        return values
    if isinstance(values, np.ndarray):
        if rows.dtype == bool:
            return in_chunks(lambda part, kept: part[kept], values, rows)
        return in_chunks(lambda at: values.take(at, axis=0), rows)
    if rows.dtype == bool:
        return in_chunks(lambda part, kept: part.filter(kept), values, rows)
    return in_chunks(values.take, rows)


def numbered(rows: int) -> np.ndarray:
    return joined(np.arange(span.start, span.stop) for span in spans(rows))


def where_true(mask: np.ndarray) -> np.ndarray:
    return joined(np.flatnonzero(mask[span]) + span.start for span in spans(len(mask)))


def occurrences(numbers: np.ndarray, size: int, where: np.ndarray) -> np.ndarray:
    """How often each number below `size` occurs, in the rows for which `where` holds."""
    counts = np.zeros(size, np.int64)
    for span in spans(len(numbers)):
        np.add.at(counts, numbers[span][where[span]], 1)
    return counts


def running_sums(pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Cumulative sums across the pieces. Rounding does not depend on where the pieces end."""
    last = None
    for piece in pieces:
        sums = np.cumsum(piece if last is None else np.concatenate([last, piece]), axis=0)
        yield sums[len(sums) - len(piece) :]
        last = sums[-1:]
