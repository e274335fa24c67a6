"""Rows that have been decoded, whether they came from a file, a DataFrame, a request or a store.

The names of their columns are ours, and the same for every log:

- events: "user", "item", "time", "event" (the kind of line, or empty for an impression), "request"
  if events name theirs, the context under FIELD, and the feedback of `decode_feedback`;
- entities: "key", "id", the features under FIELD, and "valid_from" or "created";
- relations: "key", "source", "target" and perhaps "time".
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.codecs.fields import Column, FieldCodec
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.codecs.spellings import find_twins
from gmtctr.data.content.columns import Texts, Vectors
from gmtctr.data.dataset import Dataset
from gmtctr.data.encoders import Encoders, blank_column
from gmtctr.data.labels.arrivals import Labels, without_outcomes
from gmtctr.data.labels.columns import LabelColumns
from gmtctr.data.labels.events import read_kinds, read_requests
from gmtctr.data.pages import read_weights
from gmtctr.data.row_columns import checked_kind, id_columns, is_relation, number_columns
from gmtctr.data.schema import ITEM, RELATION, USER, DataSettings
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.io.cells import LIST_MARK, TEXT, blank_text, is_empty
from gmtctr.io.table import Table

# These start the names of columns. A text or a vector is reduced under FIELD, and CONTENT has the
# text itself, or the vector's hash.
FIELD, CONTENT, OUTCOME = "field.", "content.", "outcome."


@dataclass(frozen=True)
class Rows:
    """Decoded rows by column: Arrow arrays of text or of lists, or else NumPy arrays."""

    kind: str | None  # None for events; or else a node type, or RELATION and a name
    columns: dict[str, Any]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One or more of the same kind, end to end."""

        def whole(name: str) -> Any:
            pieces = [part[name] for part in parts]
            is_numpy = isinstance(pieces[0], np.ndarray)
            return np.concatenate(pieces) if is_numpy else pa.concat_arrays(pieces)

        first = parts[0]
        return cls(first.kind, {n: whole(n) for n in first.columns}) if parts[1:] else first

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __or__(self, columns: dict[str, Any]) -> Self:
        return replace(self, columns=self.columns | columns)

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these indices, or where this mask is true."""
        if rows.dtype == bool:
            return self if rows.all() else self.take(np.flatnonzero(rows))
        if len(rows) == len(self) and (rows == np.arange(len(rows))).all():
            return self
        columns = {
            name: column[rows] if isinstance(column, np.ndarray) else column.take(rows)
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns)

    def values(self, names: Sequence[str]) -> list[tuple[Any, ...]]:
        """Each row's cells in these columns, as plain values that are equal where the cells are."""
        columns = []
        for name in names:
            if not isinstance(column := self[name], np.ndarray):
                columns.append(column.to_pylist())
            elif column.ndim == 1:  # CONTENT stands for a reduced vector
                columns.append(np.nan_to_num(column, nan=np.inf).tolist())
        return list(zip(*columns, strict=True)) or [()] * len(self)

    def under(self, prefix: str) -> dict[str, Any]:
        """The columns whose names start with `prefix`, by the rest of their names."""
        return {n.removeprefix(prefix): c for n, c in self.columns.items() if n.startswith(prefix)}


def decode_rows(table: Table, dataset: Dataset, kind: str | None = None) -> Rows:
    """The table as events, or as rows of the table of this `kind`. Bad rows are refused."""
    if (kind := checked_kind(dataset.settings, kind)) is None:
        return Rows(None, _events(table, dataset))
    return Rows(kind, (_edges if is_relation(kind) else _entities)(table, dataset, kind))


def read_ids(table: Table, dataset: Dataset, role: str) -> pa.Array:
    """The ID of each row's user or item. It is empty in a log that has no such column."""
    if role not in (roots := dataset.settings.roots):
        return blank_text(len(table))
    return dataset.codecs.ids[role].decode(table, roots[role])


def read_fields(
    table: Table, encoders: Encoders, codecs: Mapping[str, FieldCodec]
) -> dict[str, Column]:
    """A field whose column is absent is empty. The caller has checked for those that matter."""
    columns = {
        f.name: codecs[f.name].decode(table, f.name)
        if f.name in table and not f.is_id
        else blank_column(f, len(table))
        for f in encoders.fields
    }
    for field, fitted in zip(encoders.fields, encoders.fitted, strict=True):
        if field.kind == "vector":
            continue
        for note in find_twins(field, columns[field.name], fitted["value"].combine_chunks()):
            logging.getLogger(__name__).warning(note)
    return columns


def decode_feedback(
    table: Table,
    data: DataSettings,
    labels: Labels | None,
    outcomes: Mapping[str, Column],
    numbers: Mapping[str, NumberCodec],
) -> dict[str, Any]:
    """All in which the versions of an impression may differ.

    That is "label.K" and "label_time.K" for each target K, with the label as 0; "overdue.K" if it
    can be late; "rating.K" if it has a threshold; the outcomes under OUTCOME; and "page" and
    "weight". `labels` is None if other lines give them. `numbers` has the codecs of the ratings and
    the weight, by column.
    """
    found: dict[str, Any] = {"label.0": np.zeros(len(table), np.int8)}
    parsed = {"weight": data.weight}
    if labels:
        arrays, outcomes = labels.arrays, without_outcomes(outcomes, labels.withheld, data)
        for number, target in enumerate(data.all_targets):
            found[f"label.{number}"] = labels.targets[number].value
            if (overdue := labels.targets[number].overdue) is not None:
                found[f"overdue.{number}"] = overdue
            if number and "target_time" in arrays:
                found[f"label_time.{number}"] = labels.targets[number].arrives
            parsed[f"rating.{number}"] = None if target.threshold is None else target.label
        if "label_time" in arrays:
            found["label_time.0"] = arrays["label_time"]
    for name, column in parsed.items():
        if column:
            blank = np.full(len(table), np.nan)
            found[name] = numbers[column].parse(table, column) if column in table else blank
    if data.page:
        blank = blank_text(len(table))
        found["page"] = table.text(data.page) if data.page in table else blank
    return found | {OUTCOME + name: column for name, column in outcomes.items()}


def encode_feedback(rows: Rows, dataset: Dataset) -> dict[str, Any]:
    """The labels and the outcomes of impressions, as the arguments of `Log`."""
    labels, times = rows.under("label."), rows.under("label_time.")
    arrays = {"label": labels.pop("0"), "label_time": times.pop("0", None)}
    for name, further in (("targets", labels), ("target_time", times)):
        arrays[name] = np.column_stack(list(further.values())) if further else None
    return arrays | {"outcomes": dataset.outcomes.encode(rows.under(OUTCOME), len(rows))}


def encode_fields(rows: Rows, encoders: Encoders) -> FieldArrays:
    return encoders.encode(rows.under(FIELD), len(rows))


def impression_feedback(table: Table, dataset: Dataset, time: np.ndarray) -> dict[str, Any]:
    """`decode_feedback`, with the codecs of a data set."""
    data = dataset.settings
    labels = None if data.event else LabelColumns.of(dataset).read(table, time)
    outcomes = read_fields(table, dataset.outcomes, dataset.codecs.outcomes)
    return decode_feedback(table, data, labels, outcomes, number_columns(dataset, None))


def _events(table: Table, dataset: Dataset) -> dict[str, Any]:
    data, codecs = dataset.settings, dataset.codecs
    assert data.time
    assert dataset.clock
    time = dataset.clock.decode(table, data.time)
    kind = read_kinds(table, data, codecs.events) if data.event else np.full(len(table), -1)
    columns = {role: read_ids(table, dataset, role) for role in (USER, ITEM)}
    columns |= {"time": time, "event": pa.array(["", *codecs.events], TEXT).take(kind + 1)}
    if codecs.of_requests:
        columns["request"] = read_requests(table, data.page)
    impressions = table.take(shown := kind < 0)
    for column in (column for column in data.context if column not in table and shown.any()):
        raise InputError(
            f"{impressions.where(0)}: an impression needs its context column '{column}'."
        )
    rest = _fields(impressions, dataset.context, codecs.context)
    rest |= impression_feedback(impressions, dataset, time[shown])
    return columns | {name: _spread(column, shown) for name, column in rest.items()}


def _spread(column: Any, shown: np.ndarray) -> Any:
    """A column of the impressions as one of all the lines, with zeros or nulls in the others."""
    if shown.all():
        return column
    if not isinstance(column, np.ndarray):
        return column.take(pa.array(np.cumsum(shown) - 1, mask=~shown))
    spread = np.zeros((len(shown), *column.shape[1:]), column.dtype)
    spread[shown] = column
    return spread


def _fields(table: Table, encoders: Encoders, codecs: Mapping[str, FieldCodec]) -> dict[str, Any]:
    """Text and vectors are reduced at once, since a text model must not run while scores wait."""
    found = {}
    for name, column in read_fields(table, encoders, codecs).items():
        if isinstance(column, Texts | Vectors):
            is_text = isinstance(column, Texts)
            found[CONTENT + name] = column.text if is_text else column.hashes[column.source]  # type: ignore[union-attr]
            column = encoders.reduced(name, column)
        found[FIELD + name] = column
    return found


def _entities(table: Table, dataset: Dataset, kind: str) -> dict[str, Any]:
    settings, codecs = dataset.settings.tables[kind], dataset.codecs
    (ids,) = _ids(table, dataset, kind, "but an entity needs an ID.")
    columns = _fields(table, dataset.entities[kind].encoders, codecs.features[kind])
    columns |= {"key": ids, "id": ids}
    if settings.valid_from:
        times = columns["valid_from"] = codecs.entity_times[kind].decode(table, settings.valid_from)
        columns["key"] = _joined_text([pa.array(times), ids], " ")
    elif settings.created and settings.created in table:
        columns["created"] = codecs.entity_times[kind].decode(table, settings.created, LATEST)
    else:
        columns["created"] = np.full(len(table), LATEST)
    return columns


def _edges(table: Table, dataset: Dataset, kind: str) -> dict[str, Any]:
    """An edge is its own key, so one that is sent again counts once."""
    source, target = _ids(table, dataset, kind, "but an edge needs two IDs.")
    columns = {"source": source, "target": target}
    if (time := dataset.settings.relations[kind.removeprefix(RELATION)].time) and dataset.clock:
        columns["time"] = dataset.clock.decode(table, time)
    for column, codec in number_columns(dataset, kind).items():
        columns["weight"] = read_weights(table, column, codec, of_edges=True)
    return columns | {"key": _joined_text([*map(pa.array, columns.values())], LIST_MARK)}


def _ids(table: Table, dataset: Dataset, kind: str, problem: str) -> list[pa.Array]:
    found = []
    for column, node_type in id_columns(dataset, kind).items():
        found.append(dataset.codecs.ids[node_type].decode(table, column))
        if (empty := is_empty(found[-1])).any():
            table.refuse(empty, column, problem)
    return found


def _joined_text(parts: Sequence[pa.Array], mark: str) -> pa.Array:
    return pc.binary_join_element_wise(*(p.cast(TEXT) for p in parts), pa.scalar(mark, TEXT))
