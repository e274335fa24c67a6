"""Reads entity and relation tables, still in raw IDs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.added import Intake
from gmtctr.data.building.added_rows import are_added, not_replaced, with_added
from gmtctr.data.building.examples import RawLog
from gmtctr.data.building.leaving_out import without_forgotten
from gmtctr.data.codecs.categories import CategoryCodec
from gmtctr.data.codecs.fields import Column, FieldCodec, field_of, fit_field, read_vectors
from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.codecs.times import TimeCodec, fit_times
from gmtctr.data.codecs.vectors import VectorCodec
from gmtctr.data.codecs.zones import at_midnight
from gmtctr.data.content.columns import Content
from gmtctr.data.fields import Field
from gmtctr.data.lookup import compacted, positions_in
from gmtctr.data.pages import read_weights
from gmtctr.data.schema import RELATION, USER, DataSettings, EntityTable, RelationTable
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.io.cells import holds, is_empty
from gmtctr.io.finding import find_files
from gmtctr.io.names import plain_name, tells_expiry, type_suffix, words
from gmtctr.io.query import read_queried
from gmtctr.io.reader import Reader
from gmtctr.io.table import Table

_Cells = Callable[[Table, str], pa.Array]
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "day", "at", "when"}


@dataclass(frozen=True)
class RawEntities:
    ids: pa.Array
    columns: dict[Field, Column]
    codecs: dict[str, FieldCodec]
    time_codec: TimeCodec | None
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
    weight: np.ndarray | None = None
    codecs: dict[str, FieldCodec] | None = None  # that of the weight, by its column
    directed: bool = False


@dataclass(frozen=True)
class Sides:
    tables: dict[str, RawEntities]  # by node type
    relations: list[RawRelation]
    notes: list[str]


def read_sides(reader: Reader, data: DataSettings, clock: TimeCodec | None) -> Sides:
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


def _keys(data: DataSettings) -> dict[str, str]:
    """Node types by the plain name of a column that holds their IDs."""
    keys = [*((name, t.key) for name, t in data.tables.items()), *data.roots.items()]
    return {plain_name(key): name for name, key in keys if key}


def _type_of(column: str, data: DataSettings) -> str:
    """The node type whose key is named like `column`; or else a type of the column's own."""
    keys, name = _keys(data), plain_name(column)
    return keys.get(name) or (
        f"{name}_value" if name in keys.values() else name + type_suffix(column)
    )


def _read_entities(
    reader: Reader, data: DataSettings, name: str, settings: EntityTable, clock: TimeCodec | None
) -> tuple[RawEntities, list[str]]:
    """One node type's table, and notes on it."""
    assert settings.key
    special = [column for column in (settings.key, settings.created, settings.valid_from) if column]
    files = find_files(settings.path, data.root)
    wanted = [*special, *(settings.features or ())]
    table, notes = read_queried(reader, [files], settings, wanted, data.key_of(name))
    table = with_added(reader, table, data, name)
    table, counts = without_forgotten(table, [settings.key] if name == USER else [], data)
    features, notes = settings.features, notes + table.notes + counts
    if features is None:
        derived = [column for column in data.derive if column in table]
        skipped = {plain_name(column) for column in special}
        features = tuple(c for c in (*table.columns, *derived) if plain_name(c) not in skipped)
        if settings.valid_from and (later := [c for c in features if tells_expiry(c)]):
            features = tuple(column for column in features if column not in later)
            notes.append(
                f"{table.label}: left out {', '.join(later)}, as written by later versions."
            )
    features = (*features, *_unplaced_content(table, data, [*special, *features]))
    for column in features:
        if (secret := data.secret_in(column)) and not data.is_known(column):
            key = data.key_of(name)
            raise InputError(
                f"{table.label}: column '{column}' may give away {secret}. List the other "
                f"columns in {key}.features, or add it to data.known if it is known in time."
            )

    ids_of = partial(read_training_ids, column=settings.key, anonymous=data.anonymous)
    named = ~is_empty(ids_of(table))
    if not named.any():
        raise InputError(f"{table.label} has no rows with an ID in '{settings.key}'.")
    notes += _left_out(table, (~named).sum(), "have no ID")
    table, valid_from, created, time_codec = table.take(named), None, None, None
    earlier = Intake.load(data.added).codecs.get(name, {})
    guessed = (c for c in features if c not in earlier or data.declared_kind(c))
    vectors = {c: parsed for c in guessed if (parsed := read_vectors(table, c, data))}

    def cells(rows: Table, column: str) -> pa.Array:
        """Values that are equal where the cells are. A vector's text would be far too long."""
        if column in vectors:
            return pa.array(vectors[column].hashes[rows.positions])
        return rows.text(column)

    if settings.valid_from:
        time_codec, times = fit_times(table, settings.valid_from, data.time_format, clock)
        by_day = at_midnight(times, time_codec.zone)[~are_added(table)].all()
        if (
            by_day
            and data.audit
            and not (time_codec.is_ticks or data.is_known(settings.valid_from))
        ):
            time_codec = replace(time_codec, by_day=True)
            times = time_codec.decode(table, settings.valid_from)
            notes.append(
                f"{table.label}: '{settings.valid_from}' has only days, so a row is known when its "
                f"day ends. If it was known at the start, add it to data.known."
            )
        stays = not_replaced(table, ids_of(table), times)
        named[named.copy()], table, times = stays, table.take(stays), times[stays]
        table, valid_from = _changes(table, ids_of(table), times, features, cells)
    else:
        remedy = f"Keep one row for each ID, or add {data.key_of(name)}.valid_from=COLUMN."
        stays = not_replaced(table, ids_of(table))
        named[named.copy()], table = stays, table.take(stays)
        ids = ids_of(table)
        first = positions_in(ids, ids)
        _refuse_conflicts(table, ids, first, [*special[1:], *features], cells, remedy)
        table = table.take(first == np.arange(len(ids)))
    if settings.path != data.path:
        notes += _left_out(table, named.sum() - len(table), "repeat an earlier row")
    codecs: dict[str, FieldCodec] = {}
    columns: dict[Field, Column] = {}
    for column in dict.fromkeys(features):
        if (whole := vectors.get(column)) is not None:
            codecs[column] = VectorCodec(whole.length)
            columns[Field(column, "vector", name)] = replace(whole, source=table.positions)
            continue
        codec = fit_field(table, column, data, earlier=earlier.get(column))
        if codec.kind == "numeric" and plain_name(column) in _keys(data):
            codec = CategoryCodec()
        codecs[column], columns[field_of(column, codec, name)] = codec, codec.decode(table, column)
    if settings.created and data.timed:
        time_codec, created = fit_times(table, settings.created, data.time_format, clock, LATEST)
    return RawEntities(
        ids_of(table), columns, codecs, time_codec or clock, created, valid_from
    ), notes


def _unplaced_content(table: Table, data: DataSettings, named: Sequence[str]) -> list[str]:
    """The table's columns that data.text or data.vectors names, and no list of columns does."""
    listed = (column for other in data.tables.values() for column in other.features or ())
    placed = set(map(plain_name, (*named, *data.context, *listed)))
    return [c for c in (*data.text, *data.vectors) if c in table and plain_name(c) not in placed]


def _left_out(table: Table, count: int, reason: str) -> list[str]:
    return [f"{table.label}: left out {count:,} rows that {reason}."] if count else []


def _refuse_conflicts(
    table: Table,
    ids: pa.Array,
    first: np.ndarray,
    columns: Sequence[str],
    cells: _Cells,
    remedy: str,
) -> None:
    """Refuses a row that differs from the row that `first` gives for it."""
    for column in columns if (first != np.arange(len(first))).any() else ():
        text = cells(table, column)
        if len(differs := np.flatnonzero(holds(pc.not_equal(text, text.take(first))))):
            row = int(differs[0])
            raise InputError(
                f"{table.where(row)}: ID '{ids[row]}' has another '{column}' than at "
                f"{table.where(int(first[row]))}. {remedy}"
            )


def _changes(
    table: Table, ids: pa.Array, times: np.ndarray, features: Sequence[str], cells: _Cells
) -> tuple[Table, np.ndarray]:
    """The rows that differ from their ID's previous version, by ID and time; and their times."""
    owner = pc.rank(ids, tiebreaker="dense").to_numpy()
    order = np.lexsort((times, owner))
    table, ids, owner, times = table.take(order), ids.take(order), owner[order], times[order]
    changed = np.r_[True, owner[1:] != owner[:-1]]
    later = changed | np.r_[True, times[1:] != times[:-1]]
    first = np.flatnonzero(later)[later.cumsum() - 1]
    _refuse_conflicts(table, ids, first, features, cells, "Keep one row for each ID and time.")
    for text in (cells(table, column) for column in features):
        changed[1:] |= holds(pc.not_equal(text[1:], text[:-1]))
    return table.take(changed), times[changed]


def _attribute_relations(name: str, raw: RawEntities, data: DataSettings) -> list[RawRelation]:
    """Edges from each entity to the values of its categorical and list columns."""
    relations = []
    for field, values in raw.columns.items():
        if not isinstance(values, np.ndarray | Content):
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


def _end_types(settings: RelationTable, data: DataSettings) -> tuple[str, str]:
    source, target = settings.between
    return settings.types or (_type_of(source, data), _type_of(target, data))


def user_ends(settings: RelationTable, data: DataSettings) -> list[str]:
    """The columns of a relation table that hold users."""
    ends = zip(settings.between, _end_types(settings, data), strict=True)
    return [column for column, kind in ends if kind == USER]


def _read_relation(
    reader: Reader, data: DataSettings, name: str, settings: RelationTable, clock: TimeCodec | None
) -> tuple[RawRelation, list[str]]:
    source, target = settings.between
    wanted = [source, target, *filter(None, (settings.time, settings.weight))]
    files = find_files(settings.path, data.root)
    table, notes = read_queried(reader, [files], settings, wanted, f"data.relations.{name}")
    types, users = _end_types(settings, data), user_ends(settings, data)
    table, counts = without_forgotten(with_added(reader, table, data, RELATION + name), users, data)
    time = None
    if settings.time:
        if not data.timed:
            raise InputError(
                f"data.relations.{name} has times, but the log is untimed, so no row can be told "
                f"which edges came before it. Give data.time, or drop data.relations.{name}.time."
            )
        _, time = fit_times(table, settings.time, data.time_format, clock)
    ends = [read_training_ids(table, column, data.anonymous) for column in settings.between]
    loose = int((is_empty(ends[0]) | is_empty(ends[1])).sum())
    notes += table.notes + counts + _left_out(table, loose, "lack an ID")
    relation = RawRelation(name, types, None, (compacted(ends[0]), compacted(ends[1])), time)
    if settings.weight:
        codec = NumberCodec.fit(table, settings.weight, data.decimal)[0]
        weight = read_weights(table, settings.weight, codec, of_edges=True)
        relation = replace(relation, weight=weight, codecs={settings.weight: codec})
    return replace(relation, directed=settings.directed and types[0] == types[1]), notes


def find_column(table: Table, names: Sequence[str]) -> str | None:
    return next((name for name in names if name in table), None)


def find_times(
    table: Table, given: str | None, data: DataSettings, log: RawLog
) -> np.ndarray | None:
    """Beside a timed log: the times in the `given` column, or in one that is named like a time.

    One time for all the rows, after the log's end, only tells when the file was exported.
    """
    if not (data.timed and data.time):
        return None
    alike = (column for column in table.columns if _TIME_WORDS.intersection(words(column)))
    for column in [given] if given else dict.fromkeys([data.time, "time", "timestamp", *alike]):
        if column in table and len(table):
            time = fit_times(table, column, data.time_format, log.clock)[1]
            if given or not log.time.max() < time.min() == time.max():
                return time
    return None
