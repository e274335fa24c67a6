"""Reduces vectors, or the TF-IDF weights of n-grams, to their principal components.

Each row is reduced by itself, in float64, so its float32 result does not depend on its batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy  # which imports `sparse` on its first use

from gmtctr.data.content.columns import Content, Texts, Vectors
from gmtctr.data.content.ngrams import BUCKETS, count_ngrams
from gmtctr.data.lookup import compacted
from gmtctr.io.cells import is_empty
from gmtctr.io.chunks import joined, taken, where_true
from gmtctr.quota import one_blas_thread

# Fitting reads at most this many rows, and no more numbers or characters than the next two.
_ROWS, _NUMBERS, _CHARACTERS = 20_000, 2**24, 2**22
_NGRAMS = 2**15  # the most frequent are kept
_PIECE = 2**19  # characters that are counted at a time
_LONGEST = 4.0  # a reduced vector is shortened to this length; the mean square of them all is 1
_OUTLIER = 10  # times the median distance from the median vector
_ROUNDS, _SPARE = 5, 16  # of subspace iteration, and the further axes that it carries


@dataclass(frozen=True)
class Reduction:
    """A vector `x` becomes `(x - centre) @ axes`. Each array has a line for each input."""

    input: np.ndarray  # a place in the vector, or the bucket of an n-gram; ascending
    idf: np.ndarray  # 1 for a vector
    centre: np.ndarray
    axes: np.ndarray

    @property
    def width(self) -> int:
        return self.axes.shape[1]

    @classmethod
    def fit(cls, column: Content, seen: np.ndarray, width: int) -> Self:
        """Reads an evenly spread sample of the rows that training has `seen`, and no others."""
        if not len(rows := where_true(seen & column.present)):
            return cls(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros((0, 1)))
        sample = column.take(_spread(rows, _ROWS))
        if isinstance(sample, Vectors):
            matrix = sample.take(_spread(np.arange(len(sample.source)), _NUMBERS // sample.length))
            return cls._of_vectors(matrix.matrix(), width)
        texts = pc.unique(sample.text).to_pylist()
        if sample.embed:
            return cls._of_vectors(np.vstack([*sample.embed(texts)]), width)
        texts = texts[:: -(-sum(map(len, texts)) // _CHARACTERS)]
        counts = scipy.sparse.vstack([*map(count_ngrams, _pieces(texts))], format="csr")
        frequency = np.bincount(counts.indices, minlength=BUCKETS)
        used = np.flatnonzero(frequency)
        kept = np.sort(used[np.argsort(-frequency[used], kind="stable")[:_NGRAMS]])
        idf = (1 + np.log((1 + len(texts)) / (1 + frequency[kept]))).astype(np.float32)
        blank = cls(kept, idf, np.zeros(0), np.zeros(0))
        centre, axes = _principal_axes(blank._weights(counts), width)
        return replace(blank, centre=centre, axes=axes)

    @classmethod
    def _of_vectors(cls, matrix: np.ndarray, width: int) -> Self:
        length = matrix.shape[1]
        centre, axes = _principal_axes(_without_outliers(matrix), width)
        return cls(np.arange(length), np.ones(length), centre, axes)

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        axes = table["axes"].combine_chunks()
        matrix = axes.flatten().to_numpy().reshape(-1, axes.type.list_size).astype(np.float64)
        inputs, idf, centre = (table[name].to_numpy() for name in ("input", "idf", "centre"))
        return cls(inputs, idf, centre, matrix)

    def to_table(self) -> pa.Table:
        axes = pa.FixedSizeListArray.from_arrays(self.axes.astype(np.float32).ravel(), self.width)
        return pa.table({**vars(self), "axes": axes})

    def __call__(self, column: Content) -> np.ndarray:
        """(rows, width) float32, with zeros for a row that has no content."""
        if not len(self.input) or not column.present.any():
            return np.zeros((len(column.present), self.width), np.float32)
        offset = self.centre @ self.axes

        def reduced(matrix: Any) -> np.ndarray:
            vectors = matrix @ self.axes - offset
            if scipy.sparse.issparse(matrix):  # a text with no known n-gram is as good as none
                vectors[np.diff(matrix.indptr) == 0] = 0
            length = np.linalg.norm(vectors, axis=1, keepdims=True)
            return (vectors / np.maximum(length / _LONGEST, 1)).astype(np.float32)

        if not isinstance(column, Texts):
            return column.mapped(reduced, self.width)
        distinct = compacted(column.text)
        filled = ~is_empty(distinct.dictionary)
        texts = distinct.dictionary.filter(filled).to_pylist()
        counted = (self._weights(count_ngrams(piece)) for piece in _pieces(texts))
        pieces = map(reduced, column.embed(texts) if column.embed else counted)
        found = joined(chain([np.zeros((1, self.width), np.float32)], pieces))
        return taken(found, taken(np.cumsum(filled) * filled, distinct.indices.to_numpy()))

    def _weights(self, counts: "scipy.sparse.csr_array") -> "scipy.sparse.csr_array":
        """The TF-IDF weights of the known n-grams. Each text's have length 1."""
        row = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        at = np.searchsorted(self.input, counts.indices)
        known = np.append(self.input, -1)[at] == counts.indices
        row, at = row[known], at[known]
        weight = (1 + np.log(counts.data[known], dtype=np.float64)) * self.idf[at]
        weight /= np.sqrt(np.bincount(row, weight**2))[row]
        return scipy.sparse.csr_array((weight, (row, at)), shape=(counts.shape[0], len(self.input)))

    def change_to(self, earlier: Self) -> np.ndarray:
        """(width, earlier.width): the map that comes nearest to giving the earlier components."""
        _, ours, theirs = np.intersect1d(self.input, earlier.input, return_indices=True)
        return np.linalg.pinv(self.axes)[:, ours] @ earlier.axes[theirs]


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]


def _pieces(texts: list[str]) -> Iterator[list[str]]:
    piece = np.cumsum(list(map(len, texts))) // _PIECE
    for start, end in pairwise([0, *(np.flatnonzero(np.diff(piece)) + 1), len(texts)]):
        yield texts[start:end]


def _without_outliers(matrix: np.ndarray) -> np.ndarray:
    """Draws far vectors in, since one filled with -9999 would shrink all the others to nothing."""
    middle = np.median(matrix, axis=0).astype(np.float64)
    offsets = matrix - middle
    distance = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    if distance.any():
        offsets /= np.maximum(distance / (_OUTLIER * np.median(distance[distance > 0])), 1)[:, None]
    return np.add(offsets, middle, out=offsets)


def _principal_axes(matrix: Any, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The centre, and at most `width` axes, scaled so that the rows' mean squared length is 1.

    This is subspace iteration (Halko et al., 2011), which never centres a sparse matrix. Unlike
    ARPACK, it takes any shape or rank and always gives the same axes.
    """
    rows, inputs = matrix.shape
    centre = np.asarray(matrix.mean(axis=0))
    basis = np.random.default_rng(0).normal(size=(inputs, min(width + _SPARE, inputs, rows)))
    with one_blas_thread():
        for _ in range(_ROUNDS):
            basis = np.linalg.qr(matrix.T @ (matrix @ basis - centre @ basis))[0]
        _, spread, turn = np.linalg.svd(matrix @ basis - centre @ basis, full_matrices=False)
    noise = 1e-6 * max(spread.max(initial=0), np.linalg.norm(centre) * rows**0.5)
    if not (kept := min(width, int((spread > noise).sum()))):
        return centre, np.zeros((inputs, 1))
    axes = basis @ turn[:kept].T
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(kept)])
    return centre, axes * rows**0.5 / np.linalg.norm(spread[:kept])
