"""Vocabularies, scales and reductions, fitted on training rows, that encode columns for models."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.data.arrays import FieldArrays, Ragged
from gmtctr.data.codecs.fields import Column
from gmtctr.data.content.columns import Content, Texts, Vectors
from gmtctr.data.content.reduction import Reduction
from gmtctr.data.fields import KINDS, NUMERIC_BOUND, UNKNOWN, Field
from gmtctr.data.lookup import Lookup
from gmtctr.data.schema import DataSettings
from gmtctr.io.cells import by_value, is_empty
from gmtctr.io.chunks import (
    Arrays,
    each_chunk,
    in_chunks,
    joined,
    running_sums,
    side_by_side,
    spans,
)
from gmtctr.io.sorting import in_order
from gmtctr.storage import read_json, write_json

_KNOTS = 256


def _hashed(text: pa.Array, buckets: int | None) -> pa.Array:
    """The name of each value's bucket. An empty value stays empty."""
    if buckets is None:
        return text

    def name(value: str) -> str:
        digest = hashlib.md5(value.encode(), usedforsecurity=False).digest()
        return value and f"#{int.from_bytes(digest[:8]) % buckets}"

    return by_value(lambda part: pa.array(map(name, part.to_pylist()), pa.large_string()), text)


def _fit_vocabulary(field: Field, values: pa.Array, weights: np.ndarray, least: int) -> pa.Table:
    """The frequent values, most frequent first."""

    def weighed(text: pa.Array, counts: np.ndarray) -> pa.Table:
        if field.kind == "list":
            text, counts = text.flatten(), counts[pc.list_parent_indices(text).to_numpy()]
        # The anonymous are as unknown as any newcomer.
        seen = (counts > 0) & ~(field.is_id & is_empty(text))
        text = _hashed(text.filter(seen), field.buckets)
        return pa.table({"value": text, "n": counts[seen].astype(np.int64)})

    def added(tables: list[pa.Table]) -> pa.Table:
        groups = pa.concat_tables(tables).group_by("value", use_threads=False)
        return groups.aggregate([("n", "sum")]).rename_columns({"n_sum": "n"})

    held: list[pa.Table] = []
    for table in each_chunk(weighed, values, weights):
        if held and sum(map(len, held)) > 2 * len(held[0]):
            held = [added(held)]
        held.append(table)
    counts = added(held)
    frequent = counts.filter(pc.greater_equal(counts["n"], least))
    return frequent.sort_by([("n", "descending"), ("value", "ascending")]).select(["value"])


def _fit_scale(numbers: np.ndarray, weights: np.ndarray) -> pa.Table:
    """Knots of the map from a number to its rank, which no outlier or unit can distort."""

    def tally(part: np.ndarray, counts: np.ndarray) -> Arrays:
        seen = np.isfinite(part) & (counts > 0)
        values, which = np.unique(part[seen], return_inverse=True)
        return {"value": values, "n": np.bincount(which, counts[seen]).astype(float)}

    found = joined(_added(in_order(each_chunk(tally, numbers, weights), "value")))
    values, total = found["value"], found["n"].sum()
    if not len(values):
        return pa.table({"value": [0.0], "scaled": [0.0]})
    share = in_chunks(lambda n: n / total, found["n"])
    reached = joined(running_sums(share[span] for span in spans(len(share))))
    rank = in_chunks(lambda up_to, part: up_to - part / 2, reached, share)
    knots = np.unique(np.searchsorted(rank, np.linspace(0, 1, _KNOTS)).clip(max=len(values) - 1))
    return pa.table({"value": values[knots], "scaled": (2 * rank[knots] - 1) * NUMERIC_BOUND})


def _added(pieces: Iterable[Arrays]) -> Iterator[Arrays]:
    """Sorted values once each, with the sums of their `n`."""
    values, counts = np.zeros(0), np.zeros(0)
    for piece in pieces:  # the last value of one may go on in the next
        values, which = np.unique(np.r_[values[-1:], piece["value"]], return_inverse=True)
        counts = np.bincount(which, np.r_[counts[-1:], piece["n"]]).astype(float)
        yield {"value": values[:-1], "n": counts[:-1]}
    yield {"value": values[-1:], "n": counts[-1:]}


def _scaled(numbers: np.ndarray, scale: pa.Table) -> np.ndarray:
    knots = scale["value"].to_numpy(), scale["scaled"].to_numpy()
    return in_chunks(lambda x: np.where(np.isnan(x), 0, np.interp(x, *knots)), numbers)


def _offsets(lists: pa.Array) -> np.ndarray:
    offsets = lists.offsets.to_numpy()
    return in_chunks(lambda part: part - offsets[0], offsets)


def _codes(text: pa.Array, field: Field, find: Lookup) -> np.ndarray:
    return in_chunks(lambda part: part + (UNKNOWN + 1), find(_hashed(text, field.buckets)))


@dataclass(frozen=True)
class Encoders:
    """The encoders of one owner's fields."""

    fields: tuple[Field, ...]
    fitted: tuple[pa.Table, ...]  # per field, its vocabulary, its scale or its `Reduction`

    @classmethod
    def fit(cls, columns: Mapping[Field, Column], weights: np.ndarray, data: DataSettings) -> Self:
        """`weights` are the number of training rows behind each row of `columns`."""
        fields, fitted = [], []
        for field in sorted(columns, key=lambda field: KINDS.index(field.kind)):
            if isinstance(values := columns[field], np.ndarray):
                fitted.append(_fit_scale(values, weights))
                fields.append(field)
                continue
            if isinstance(values, Content):
                reduction = Reduction.fit(values, weights > 0, data.vector_width)
                fitted.append(reduction.to_table())
                fields.append(replace(field, size=reduction.width))
                continue
            field = replace(field, buckets=data.buckets_of(field.name))
            fitted.append(_fit_vocabulary(field, values, weights, data.min_count))
            fields.append(replace(field, size=len(fitted[-1]) + 1))
        return cls(tuple(fields), tuple(fitted))

    @cached_property
    def _lookups(self) -> list[Any]:
        """Per field, a `Reduction` if it is a vector, or else a `Lookup`."""
        return [
            Reduction.from_table(fitted)
            if field.kind == "vector"
            else Lookup(fitted["value"].combine_chunks())
            for field, fitted in zip(self.fields, self.fitted, strict=True)
        ]

    @property
    def vector_fields(self) -> list[Field]:
        """The fields whose values are in `FieldArrays.vectors`."""
        return [field for field in self.fields if field.kind == "vector"]

    def encode(self, columns: Mapping[str, Column], rows: int) -> FieldArrays:
        categories, lists, numbers, vectors = [], [], [], []
        for field, fitted, find in zip(self.fields, self.fitted, self._lookups, strict=True):
            values: Any = columns[field.name]
            if field.kind == "vector":
                vectors.append(self.reduced(field.name, values))
            elif isinstance(values, np.ndarray):
                numbers.append(_scaled(values, fitted))
            elif field.kind == "list":
                lists.append(Ragged(_offsets(values), _codes(values.flatten(), field, find)))
            else:
                categories.append(_codes(values, field, find))
        return FieldArrays(
            side_by_side(categories, rows, np.int32),
            tuple(lists),
            side_by_side(numbers, rows, np.float32),
            tuple(vectors),
        )

    def reduced(self, name: str, content: Column) -> np.ndarray:
        """The components of a column of text or vectors, unless it holds those already."""
        reduce = self._lookups[[field.name for field in self.fields].index(name)]
        return content if isinstance(content, np.ndarray) else reduce(content)

    def decode(self, encoded: FieldArrays) -> dict[str, Any]:
        """The numbers and categories that encode to these. What is unknown comes back empty."""
        found, codes, numbers = {}, iter(encoded.categories.T), iter(encoded.numbers.T)
        for field, fitted in zip(self.fields, self.fitted, strict=True):
            if field.kind == "numeric":
                scaled, knots = next(numbers), (fitted[n].to_numpy() for n in ("scaled", "value"))
                found[field.name] = np.where(scaled == 0, np.nan, np.interp(scaled, *knots))
            elif field.kind == "categorical":
                places = next(codes) - (UNKNOWN + 1)
                values = fitted["value"].combine_chunks().take(pa.array(places, mask=places < 0))
                found[field.name] = values.fill_null("")
        return found

    def id_codes(self, ids: pa.Array) -> np.ndarray:
        """The codes of a node type's IDs, which are its first field."""
        return _codes(ids, self.fields[0], self._lookups[0])

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        write_json(folder / "fields.json", [asdict(field) for field in self.fields])
        for number, fitted in enumerate(self.fitted):
            pq.write_table(fitted, folder / f"{number}.parquet")

    @classmethod
    def load(cls, folder: Path) -> Self:
        fields = tuple(Field(**field) for field in read_json(folder / "fields.json"))
        files = (pq.ParquetFile(folder / f"{number}.parquet") for number in range(len(fields)))
        return cls(fields, tuple(file.read() for file in files))


def blank_column(field: Field, rows: int) -> Column:
    if field.kind == "numeric":
        return np.broadcast_to(np.nan, rows)
    if field.kind == "vector" and not field.is_text:
        return Vectors(0, lambda _: iter(()), np.full(rows, -1), np.zeros(1, np.uint64))
    blank = pa.scalar("", pa.large_string())
    if field.kind == "list":
        blank = pa.scalar([], pa.large_list(pa.large_string()))
    column = joined(pa.repeat(blank, span.stop - span.start) for span in spans(rows))
    return Texts(column) if field.is_text else column
