"""Vocabularies and scales, fitted on training rows, that turn columns into model input."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.data.arrays import FieldArrays, Ragged
from gmtctr.data.columns import Column
from gmtctr.data.fields import KINDS, NUMERIC_BOUND, UNKNOWN, Field
from gmtctr.data.table import holds
from gmtctr.storage import read_json, write_json

_KNOTS = 256


def positions_in(values: pa.Array, known: pa.Array) -> np.ndarray:
    """Each value's place in `known`, or -1."""
    return pc.index_in(values, value_set=known).fill_null(-1).to_numpy().astype(np.int32)


def _fit_vocabulary(text: pa.Array, weights: np.ndarray, min_count: int) -> pa.Table:
    """The frequent values, most frequent first."""
    counts = pa.table({"value": text, "n": weights}).group_by("value").aggregate([("n", "sum")])
    frequent = counts.filter(pc.greater_equal(counts["n_sum"], min_count))
    return frequent.sort_by([("n_sum", "descending"), ("value", "ascending")]).select(["value"])


def _fit_scale(numbers: np.ndarray, weights: np.ndarray) -> pa.Table:
    """Knots of the map from a number to its rank, which no outlier or unit can distort."""
    seen = np.isfinite(numbers) & (weights > 0)
    values, which = np.unique(numbers[seen], return_inverse=True)
    if not len(values):
        return pa.table({"value": [0.0], "scaled": [0.0]})
    share = np.bincount(which, weights[seen]) / weights[seen].sum()
    rank = np.cumsum(share) - share / 2
    knots = np.unique(np.searchsorted(rank, np.linspace(0, 1, _KNOTS)).clip(max=len(values) - 1))
    return pa.table({"value": values[knots], "scaled": (2 * rank[knots] - 1) * NUMERIC_BOUND})


@dataclass(frozen=True)
class Encoders:
    """The encoders of one owner's fields."""

    fields: tuple[Field, ...]
    fitted: tuple[pa.Table, ...]  # per field, its vocabulary or its scale

    @classmethod
    def fit(cls, columns: Mapping[Field, Column], weights: np.ndarray, min_count: int) -> Self:
        """`weights` are the number of training rows behind each row of `columns`."""
        fields, fitted = [], []
        for field in sorted(columns, key=lambda field: KINDS.index(field.kind)):
            values, counts = columns[field], weights.astype(np.int64)
            if isinstance(values, np.ndarray):
                fitted.append(_fit_scale(values, counts))
                fields.append(field)
                continue
            if field.kind == "list":
                values, counts = values.flatten(), counts[pc.list_parent_indices(values).to_numpy()]
            if field.is_id:  # the anonymous are as unknown as any newcomer
                counts = counts * holds(pc.not_equal(values, ""))
            fitted.append(_fit_vocabulary(values, counts, min_count))
            fields.append(replace(field, size=len(fitted[-1]) + 1))
        return cls(tuple(fields), tuple(fitted))

    def encode(self, columns: Mapping[str, Column], rows: int) -> FieldArrays:
        categories, lists, numbers = [], [], []
        for field, fitted in zip(self.fields, self.fitted, strict=True):
            values, known = columns[field.name], fitted["value"].combine_chunks()
            if isinstance(values, np.ndarray):
                scaled = np.interp(values, known.to_numpy(), fitted["scaled"].to_numpy())
                numbers.append(np.where(np.isnan(values), 0, scaled))
            elif field.kind == "list":
                offsets = values.offsets.to_numpy()
                codes = positions_in(values.flatten(), known) + (UNKNOWN + 1)
                lists.append(Ragged(offsets - offsets[0], codes))
            else:
                categories.append(positions_in(values, known) + (UNKNOWN + 1))
        return FieldArrays(
            np.array(categories, np.int32).reshape(len(categories), rows).T.copy(),
            tuple(lists),
            np.array(numbers, np.float32).reshape(len(numbers), rows).T.copy(),
        )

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
        return np.full(rows, np.nan)
    if field.kind == "list":
        return pa.array([[]] * rows, pa.large_list(pa.large_string()))
    return pa.array([""] * rows, pa.large_string())
