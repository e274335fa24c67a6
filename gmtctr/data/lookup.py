"""Finds values among known ones."""

from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.io.cells import TEXT
from gmtctr.io.chunks import Spool, each_chunk, in_chunks, spans, taken

LOOKUPS = 8  # for each known value, behind each hash table that is built of them


def positions_in(values: pa.Array, known: pa.Array) -> np.ndarray:
    """Each value's first place in `known`, or -1."""
    if isinstance(values, pa.DictionaryArray):
        return taken(positions_in(values.dictionary, known), values.indices.to_numpy())

    def find(part: pa.Array) -> np.ndarray:
        return pc.index_in(part, value_set=known).fill_null(-1).to_numpy().astype(np.int32)

    return in_chunks(find, values, at_least=LOOKUPS * len(known))


def compacted(text: pa.Array) -> pa.DictionaryArray:
    """A column as its distinct values, which alone are held in memory, and a code for each row."""
    known, numbers, start = text[:0], Spool(), 0
    while True:
        part = text[start:][spans(len(text) - start, LOOKUPS * len(known))[0]]
        encoded = pa.chunked_array([known, part]).dictionary_encode().combine_chunks()
        numbers.append(encoded.indices.to_numpy()[len(known) :])
        known, start = encoded.dictionary, start + len(part)
        if start == len(text):
            return pa.DictionaryArray.from_arrays(numbers.finish(), known, safe=False)


class Lookup:
    """`positions_in`, for a few values among many, again and again, as in serving.

    Arrow hashes all the known values each time. From the second call on, their hashes are kept in
    order and searched instead.
    """

    def __init__(self, known: pa.Array) -> None:
        self._known, self._asked = known, False

    def __call__(self, values: pa.Array | list[str]) -> np.ndarray:
        again, self._asked, is_list = self._asked, True, isinstance(values, list)
        if again and len(self._known) > (0 if is_list else 8 * len(values) + 256):
            asked = values if isinstance(values, list) else values.to_pylist()
            if (places := self._search(asked)) is not None:
                return places
        return positions_in(pa.array(values, TEXT) if is_list else values, self._known)

    def _search(self, asked: list[str]) -> np.ndarray | None:
        """None if two values share a hash."""
        (hashes, order), wanted = self._index, _hashes(asked)
        at = hashes.searchsorted(wanted)
        found, places = hashes.take(at, mode="clip") == wanted, order.take(at, mode="clip")
        offsets, text = self._buffers
        for place, value in compress(zip(places.tolist(), asked, strict=True), found.tolist()):
            if text[offsets[place] : offsets[place + 1]] != value.encode():
                return None
        return np.where(found, places, -1)

    @cached_property
    def _buffers(self) -> tuple[memoryview, memoryview]:
        """The known values' offsets and bytes, which are quicker to read without Arrow."""
        _, offsets, text = (known := self._known.cast(TEXT)).buffers()
        return memoryview(offsets).cast("q")[known.offset :], memoryview(text).cast("B")

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        hashes = np.concatenate([*each_chunk(lambda part: _hashes(part.to_pylist()), self._known)])
        order = np.argsort(hashes, kind="stable").astype(np.int32)
        return hashes[order], order


def _hashes(values: list[str]) -> np.ndarray:
    return np.fromiter(map(hash, values), np.int64, len(values))


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One number for each pair, which sorts as the pairs do."""
    return first.astype(np.int64) << 32 | second


def ranges(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of all these ranges: which range each is in, and the number."""
    sizes = end - start
    which = np.repeat(np.arange(len(sizes)), sizes)
    return which, np.arange(len(which)) + (end - np.cumsum(sizes))[which]
