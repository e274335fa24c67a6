"""Reads entity and relation tables, still in raw IDs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.columns import Column, guess_kind, is_in, read_column
from gmtctr.data.codecs.times import Clock, read_times
from gmtctr.data.encoders import compacted
from gmtctr.data.fields import Field
from gmtctr.data.lookup import positions_in
from gmtctr.data.schema import DataSettings, EntityTable, RelationTable
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.io.chunks import each_chunk, in_chunks
from gmtctr.io.names import plain_name, tells_expiry
from gmtctr.io.reader import Reader, find_files
from gmtctr.io.table import LIST_MARK, Table, holds, is_empty


@dataclass(frozen=True)
class RawEntities:
    ids: pa.Array
    columns: dict[Field, Column]
    created: np.ndarray | None
    valid_from: np.ndarray | None  # with this, a row is a version, in order of ID and then time


@dataclass(frozen=True)
class RawRelation:
    name: str
    types: tuple[str, str]
    column: str | None
    ends: tuple[pa.DictionaryArray, pa.DictionaryArray]
    time: np.ndarray | None = None
    version: np.ndarray | None = None  # the row of a versioned table that states each edge


@dataclass(frozen=True)
class Sides:
    tables: dict[str, RawEntities]  # by node type
    relations: list[RawRelation]
    notes: list[str]


def read_sides(reader: Reader, data: DataSettings, clock: Clock | None) -> Sides:
    tables, relations, notes = {}, [], []
    for name, table in data.tables.items():
        tables[name], remarks = _read_entities(reader, data, name, table, clock)
        relations += _attribute_relations(name, tables[name], data)
        notes += remarks
    for name, settings in data.relations.items():
        relation, remarks = _read_relation(reader, data, name, settings, clock)
        relations.append(relation)
        notes += remarks
    return Sides(tables, relations, notes)


def read_ids(table: Table, column: str, data: DataSettings) -> pa.Array:
    """IDs as text, empty for the anonymous."""
    ids = table.text(column)
    if (rounded := holds(pc.match_substring_regex(ids, r"^\d(\.\d+)?[eE]\+\d+$"))).any():
        remedy = "Export the column as text or integers."
        table.refuse(rounded, column, f"an ID that has lost digits as a float. {remedy}")
    if (several := holds(pc.match_substring(ids, LIST_MARK))).any():
        table.refuse(several, column, "a list where one ID is needed.")
    # pandas writes every integer as 7.0 once a column has an empty value.
    others = ~holds(pc.match_substring_regex(ids, r"^(-?\d+\.0)?$"))
    if others.all() and not data.anonymous:
        return ids
    positions, throughout = table.positions, np.ones(len(table.origins), bool)
    for files in each_chunk(lambda at, other: table.origin_of(at[other]), positions, others):
        throughout[files] = False

    def tidy(given: pa.Array, at: np.ndarray) -> pa.Array:
        floats = throughout[table.origin_of(at)]
        whole = pc.if_else(floats, pc.replace_substring(given, ".0", ""), given)
        return pc.if_else(is_in(given, data.anonymous) | is_in(whole, data.anonymous), "", whole)

    return in_chunks(tidy, ids, positions)


def _keys(data: DataSettings) -> dict[str, str]:
    """Node types by the plain name of a column that holds their IDs."""
    keys = [*((name, t.key) for name, t in data.tables.items()), *data.roots.items()]
    return {plain_name(key): name for name, key in keys if key}


def _type_of(column: str, data: DataSettings) -> str:
    """The node type whose key is named like `column`; or else a type of the column's own."""
    keys, name = _keys(data), plain_name(column)
    return keys.get(name) or (f"{name}_value" if name in keys.values() else name)


def _read_entities(
    reader: Reader, data: DataSettings, name: str, settings: EntityTable, clock: Clock | None
) -> tuple[RawEntities, list[str]]:
    """One node type's table, and notes on it."""
    assert settings.key
    special = [column for column in (settings.key, settings.created, settings.valid_from) if column]
    files = find_files(settings.path, data.root)
    table = reader.read(files, settings, [*special, *(settings.features or ())])
    features, notes = settings.features, table.notes
    if features is None:
        derived = [column for column in data.derive if column in table]
        skipped = {plain_name(column) for column in special}
        features = tuple(c for c in (*table.columns, *derived) if plain_name(c) not in skipped)
        if settings.valid_from and (later := [c for c in features if tells_expiry(c)]):
            features = tuple(column for column in features if column not in later)
            notes.append(
                f"{table.label}: left out {', '.join(later)}, as written by later versions."
            )
    for column in features:
        if secret := data.secret_in(column):
            key = data.key_of(name)
            raise InputError(
                f"{table.label}: column '{column}' may give away {secret}. List the other "
                f"columns in {key}.features, or rename it if it is known before the click."
            )

    named = holds(pc.not_equal(read_ids(table, settings.key, data), ""))
    if not named.any():
        raise InputError(f"{table.label} has no rows with an ID in '{settings.key}'.")
    notes += _left_out(table, (~named).sum(), "have no ID")
    table, valid_from = table.take(named), None
    if settings.valid_from:
        times, _ = read_times(table, settings.valid_from, data.time_format, clock)
        table, valid_from = _changes(table, read_ids(table, settings.key, data), times, features)
    else:
        remedy = f"Keep one row for each ID, or add {data.key_of(name)}.valid_from=COLUMN."
        ids = read_ids(table, settings.key, data)
        first = positions_in(ids, ids)
        _refuse_conflicts(table, ids, first, [*special[1:], *features], remedy)
        table = table.take(first == np.arange(len(ids)))
    notes += _left_out(table, named.sum() - len(table), "repeat an earlier row")
    columns = {}
    for column in dict.fromkeys(features):
        kind = guess_kind(table, column, data)
        if kind == "numeric" and plain_name(column) in _keys(data):
            kind = "categorical"
        columns[Field(column, kind, name)] = read_column(table, column, kind, data)
    created = None
    if settings.created and data.timed:
        created, _ = read_times(table, settings.created, data.time_format, clock, missing=LATEST)
    return RawEntities(read_ids(table, settings.key, data), columns, created, valid_from), notes


def _left_out(table: Table, count: int, reason: str) -> list[str]:
    return [f"{table.label}: left out {count:,} rows that {reason}."] if count else []


def _refuse_conflicts(
    table: Table, ids: pa.Array, first: np.ndarray, columns: Sequence[str], remedy: str
) -> None:
    """Each row must agree with the row that `first` gives for it."""
    for column in columns if (first != np.arange(len(first))).any() else ():
        text = table.text(column)
        if len(differs := np.flatnonzero(holds(pc.not_equal(text, text.take(first))))):
            row = int(differs[0])
            raise InputError(
                f"{table.where(row)}: ID '{ids[row]}' has another '{column}' than at "
                f"{table.where(int(first[row]))}. {remedy}"
            )


def _changes(
    table: Table, ids: pa.Array, times: np.ndarray, features: Sequence[str]
) -> tuple[Table, np.ndarray]:
    """The rows that differ from their ID's previous version, by ID and time; and their times."""
    owner = pc.rank(ids, tiebreaker="dense").to_numpy()
    order = np.lexsort((times, owner))
    table, ids, owner, times = table.take(order), ids.take(order), owner[order], times[order]
    changed = np.r_[True, owner[1:] != owner[:-1]]
    later = changed | np.r_[True, times[1:] != times[:-1]]
    first = np.flatnonzero(later)[later.cumsum() - 1]
    _refuse_conflicts(table, ids, first, features, "Keep one row for each ID and time.")
    for text in map(table.text, features):
        changed[1:] |= holds(pc.not_equal(text[1:], text[:-1]))
    return table.take(changed), times[changed]


def _attribute_relations(name: str, raw: RawEntities, data: DataSettings) -> list[RawRelation]:
    """Edges from each entity to the values of its categorical and list columns."""
    relations = []
    for field, values in raw.columns.items():
        if not isinstance(values, np.ndarray):
            rows = np.arange(len(raw.ids))
            if field.kind == "list":
                rows, values = pc.list_parent_indices(values).to_numpy(), values.flatten()
            types = (name, _type_of(field.name, data))
            ends = compacted(raw.ids.take(rows)), compacted(values)
            version = None if raw.valid_from is None else rows
            relations.append(
                RawRelation(f"{name}.{field.name}", types, field.name, ends, version=version)
            )
    return relations


def _read_relation(
    reader: Reader, data: DataSettings, name: str, settings: RelationTable, clock: Clock | None
) -> tuple[RawRelation, list[str]]:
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
    loose = int((is_empty(ends[0]) | is_empty(ends[1])).sum())
    notes = table.notes + _left_out(table, loose, "lack an ID")
    return RawRelation(name, types, None, (compacted(ends[0]), compacted(ends[1])), time), notes
