"""Keeps the items that have given values in the item table."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection as Connection

from gmtctr.data.dataset import NOBODY, Dataset, EntitySet
from gmtctr.data.fields import Field
from gmtctr.data.schema import ITEM
from gmtctr.errors import InputError, suggest
from gmtctr.io.cells import TEXT
from gmtctr.io.frames import cell_table
from gmtctr.io.names import plain_name
from gmtctr.io.table import Origin
from gmtctr.live.state import LiveState

MOST_VALUES = 10_000  # in all the columns of a filter, and in a list of exclusions
Filter = tuple[tuple[str, tuple[Any, ...]], ...]  # each column, with its values as they are stored


class Between(NamedTuple):
    """The numbers from `min` to `max`, both included."""

    min: float = -np.inf
    max: float = np.inf


def as_list(values: Any, name: str) -> list[Any]:
    """One value stands for a list of it."""
    if isinstance(values, Mapping):
        raise InputError(f"{name} must be a list of values.")
    values = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if len(values) > MOST_VALUES:
        raise InputError(f"{name} has {len(values):,} values, and the limit is {MOST_VALUES:,}.")
    return values


def read_values(sql: Connection, codec: Any, column: str, values: list[Any], name: str) -> Any:
    """The values as a column of the run would hold them, so that 7 and "7" are the same."""
    table = cell_table(sql, Origin(name, len(values)), [(column, values)], {}, [column], [])
    return codec.decode(table, column)


def read_filter(sql: Connection, dataset: Dataset, where: Mapping[str, Any] | None) -> Filter:
    if where is not None and not isinstance(where, Mapping):
        raise InputError("where must map columns to values, as in {'genre': ['Drama', 'War']}.")
    found: list[tuple[str, Between | tuple[Any, ...]]] = []
    for name, given in (where or {}).items():
        if (field := _field(dataset, str(name), "where")).kind == "vector":
            raise InputError(f"where: '{name}' is text or a vector, which has no values to match.")
        codecs, label = dataset.codecs, f"where.{name}"
        if isinstance(given, Mapping):
            found.append((field.name, _range(given, label)))
            continue
        codec = codecs.ids[ITEM] if field.is_id else codecs.features[ITEM][field.name]
        values = read_values(sql, codec, field.name, as_list(given, label), label)
        values = values.flatten() if field.kind == "list" else values
        kept = tuple(pa.array(values, from_pandas=True).to_pylist())
        if {None, ""} & {*kept}:
            raise InputError(f"{label} has an empty value, which matches no item. Leave it out.")
        found.append((field.name, kept))
    return tuple(found)


def _range(given: Mapping[str, Any], name: str) -> Between:
    try:
        return Between(**{end: float(number) for end, number in given.items()})
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a list, or a range such as {{min: 5, max: 50}}."
        ) from None


def numbers_of(state: LiveState, column: str, items: np.ndarray, time: int) -> np.ndarray:
    """The numbers that a column of the item table gives these items at this time, or NaN."""
    entities, field = state.dataset.entities[ITEM], _field(state.dataset, column, "value")
    rows = entities.rows_at(items, np.full(len(items), time))
    if field.kind == "categorical" and not field.is_id:  # as a column of a few whole numbers is
        values, row, target = stated(state, field.name)
        named = dict(zip(row[(at := np.isin(row, rows))], values.ids_of(target[at]), strict=True))
        with suppress(ValueError):
            return np.array([named.get(at_row, "nan") for at_row in rows], float)
    if field.kind != "numeric":
        raise InputError(f"The item table's '{column}' does not hold numbers.")
    if entities.given is None:
        raise InputError(f"This run kept only the ranks of '{column}'. Train it again.")
    numeric = [other for other in entities.encoders.fields if other.kind == "numeric"]
    return entities.given[rows, numeric.index(field)]


def _field(dataset: Dataset, name: str, option: str) -> Field:
    fields = {plain_name(field.name): field for field in dataset.entities[ITEM].encoders.fields}
    if plain_name(name) not in fields:
        known = suggest(name, [known_field.name for known_field in fields.values()])
        raise InputError(f"{option}: the run has no '{name}' among its items' features. {known}")
    return fields[plain_name(name)]


def stated(state: LiveState, column: str) -> tuple[EntitySet, np.ndarray, np.ndarray]:
    """The values of a categorical or list column, and which row of the items has which of them."""
    dataset = state.dataset
    edges = next(r for r in dataset.relations if (r.types[0], r.column) == (ITEM, column))
    rows, target = edges.source, edges.target
    if state.data:
        lists = state.data.entities[ITEM].stated[edges.name]
        rows, at = lists.positions(np.arange(len(lists)))
        target = lists["target"][at]
    elif edges.by_version is not None:
        rows, target = len(dataset.entities[ITEM]) + edges.by_version[:, 0], edges.by_version[:, 1]
    return dataset.entities[edges.types[1]], rows, target


def matching(state: LiveState, where: Filter, time: int) -> np.ndarray:
    """Per item, whether each column has one of its values at this time."""
    items = state.dataset.entities[ITEM]
    every, kept = np.arange(len(items)), np.ones(len(items), bool)
    for column, values in where:
        field = next(each for each in items.encoders.fields if each.name == column)
        if isinstance(values, Between):
            numbers = numbers_of(state, column, every, time)
            kept &= (values.min <= numbers) & (numbers <= values.max)
            continue
        if field.kind == "numeric":
            kept &= np.isin(numbers_of(state, column, every, time), values)
            continue
        wanted = pc.unique(pa.array(values, TEXT))
        if field.is_id:
            kept &= np.isin(every, items.find(wanted))
            continue
        entities, rows, target = stated(state, column)
        rows = rows[np.isin(target, entities.find(wanted))]
        kept &= np.isin(items.rows_at(every, np.full(len(every), time)), rows)
    kept[NOBODY] = False
    return kept
