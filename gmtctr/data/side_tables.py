"""Reads entity and relation tables, still in raw IDs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.columns import Column, guess_kind, is_in, read_column
from gmtctr.data.encoders import positions_in
from gmtctr.data.fields import Field
from gmtctr.data.layout import plain_name
from gmtctr.data.reader import Reader, find_files
from gmtctr.data.schema import DataSettings, EntityTable, RelationTable
from gmtctr.data.table import Table, holds
from gmtctr.data.times import LATEST, Clock, read_times
from gmtctr.errors import InputError


@dataclass(frozen=True)
class RawEntities:
    ids: pa.Array
    columns: dict[Field, Column]
    created: np.ndarray | None


@dataclass(frozen=True)
class RawRelation:
    name: str
    types: tuple[str, str]
    column: str | None
    ends: tuple[pa.Array, pa.Array]
    time: np.ndarray | None = None


def read_ids(table: Table, column: str, data: DataSettings) -> pa.Array:
    """IDs as text, empty for the anonymous."""
    ids = table.text(column)
    return pc.if_else(is_in(ids, data.anonymous), "", ids)


def _keys(data: DataSettings) -> dict[str, str]:
    """Node types by the plain name of a column that holds their IDs."""
    keys = [*((name, t.key) for name, t in data.tables.items()), *data.roots.items()]
    return {plain_name(key): name for name, key in keys if key}


def _type_of(column: str, data: DataSettings) -> str:
    """The node type whose key is named like `column`; or else a type of the column's own."""
    keys, name = _keys(data), plain_name(column)
    return keys.get(name) or (f"{name}_value" if name in keys.values() else name)


def read_entities(
    reader: Reader, data: DataSettings, name: str, settings: EntityTable, clock: Clock | None
) -> tuple[RawEntities, list[str]]:
    """One node type's table, and notes on it."""
    assert settings.key
    special = [column for column in (settings.key, settings.created) if column]
    files = find_files(settings.path, data.root)
    table = reader.read(files, settings, [*special, *(settings.features or ())])
    features = settings.features
    if features is None:
        derived = [column for column in data.derive if column in table]
        skipped = {plain_name(column) for column in special}
        features = tuple(c for c in (*table.columns, *derived) if plain_name(c) not in skipped)

    named = holds(pc.not_equal(read_ids(table, settings.key, data), ""))
    notes = [] if named.all() else [f"{table.label}: {(~named).sum():,} rows have no ID; unused."]
    table = _one_row_each(table.take(named), settings.key, [*special, *features])
    columns = {}
    for column in dict.fromkeys(features):
        kind = guess_kind(table, column, data)
        if kind == "numeric" and plain_name(column) in _keys(data):
            kind = "categorical"
        columns[Field(column, kind, name)] = read_column(table, column, kind, data)
    created = None
    if settings.created and data.timed:
        created, _ = read_times(table, settings.created, data.time_format, clock, missing=LATEST)
    return RawEntities(table.text(settings.key), columns, created), notes


def _one_row_each(table: Table, key: str, columns: list[str]) -> Table:
    ids = table.text(key)
    first = positions_in(ids, ids)
    for column in columns if len(pc.unique(ids)) < len(ids) else ():
        text = table.text(column)
        if len(differs := np.flatnonzero(holds(pc.not_equal(text, text.take(first))))):
            row = int(differs[0])
            raise InputError(
                f"{table.where(row)}: {key} '{ids[row]}' has another '{column}' than at "
                f"{table.where(int(first[row]))}. Keep one row for each ID."
            )
    return table.take(first == np.arange(len(ids)))


def attribute_relations(name: str, raw: RawEntities, data: DataSettings) -> list[RawRelation]:
    """Edges from each entity to the values of its categorical and list columns."""
    relations = []
    for field, values in raw.columns.items():
        if not isinstance(values, np.ndarray):
            owners = raw.ids
            if field.kind == "list":
                owners, values = owners.take(pc.list_parent_indices(values)), values.flatten()
            types = (name, _type_of(field.name, data))
            relations.append(
                RawRelation(f"{name}.{field.name}", types, field.name, (owners, values))
            )
    return relations


def read_relation(
    reader: Reader, data: DataSettings, name: str, settings: RelationTable, clock: Clock | None
) -> RawRelation:
    source, target = settings.between
    wanted = [source, target, *([settings.time] if settings.time else [])]
    table = reader.read(find_files(settings.path, data.root), settings, wanted)
    time = None
    if settings.time:
        if not data.timed:
            raise InputError(
                f"data.relations.{name} has times, but the log is untimed, so no row can be told "
                f"which edges came before it. Give data.time, or drop data.relations.{name}.time."
            )
        time, _ = read_times(table, settings.time, data.time_format, clock)
    types = settings.types or (_type_of(source, data), _type_of(target, data))
    ends = (read_ids(table, source, data), read_ids(table, target, data))
    return RawRelation(name, types, None, ends, time)
