"""Events and entities that come after training, as plain values that a journal can hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import time_ns
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gmtctr.data.codecs.fields import Column
from gmtctr.data.codecs.ids import IdCodec
from gmtctr.data.dataset import Dataset
from gmtctr.data.fields import Field
from gmtctr.data.new_rows import read_fields, read_ids, read_labels
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError, suggest
from gmtctr.io.cells import LIST_MARK
from gmtctr.io.frames import source_of
from gmtctr.io.names import plain_name
from gmtctr.io.table import Table

_YEAR = 366 * 86_400 * 10**6  # microseconds


class Change(NamedTuple):
    """An event, or a row of an entity table."""

    entity: str | None  # the node type; None for an event
    key: str | None  # a later change with the same key replaces this one
    values: dict[str, Any]  # as they were read, so that no later reading can differ
    given: dict[str, str]
    origin: int = 0  # in a journal, the number of the first change with its key


@dataclass(frozen=True)
class Columns:
    """What a run's log calls its columns. A derived column goes by its source."""

    user: str | None
    item: str | None
    time: str | None  # None for an untimed run
    label: str | None
    event_id: str
    context: tuple[str, ...]
    outcomes: tuple[str, ...]
    scoring: tuple[str, ...]  # what a row needs to be scored
    events: tuple[str, ...]  # and to be added


def columns_of(data: DataSettings) -> Columns:
    def sources(*names: str | None) -> tuple[str, ...]:
        return tuple(dict.fromkeys(source_of(name, data.derive) for name in names if name))

    roles = data.user, data.item, data.time if data.timed else None, data.label
    user, item, time, label = (name and source_of(name, data.derive) for name in roles)
    scoring = sources(*data.scored_columns)
    events = sources(*scoring, time, label)
    taken = "event_id" in map(plain_name, (*events, *sources(*data.outcomes, *data.drop)))
    return Columns(
        user=user,
        item=item,
        time=time,
        label=label,
        event_id="_event_id" if taken else "event_id",
        context=sources(*data.context),
        outcomes=sources(*data.outcomes),
        scoring=scoring,
        events=events,
    )


def scoring_columns(data: DataSettings) -> tuple[list[str], list[str]]:
    """Those that a row needs to be scored, and the others that are read."""
    return data.scored_columns, [data.time] if data.time and data.timed else []


def event_columns(data: DataSettings) -> tuple[list[str], list[str]]:
    """Those that an event needs, and the others that are read."""
    needed = [name for name in (*data.scored_columns, data.time, data.label) if name]
    return needed, [columns_of(data).event_id, *data.outcomes, *data.drop]


def entity_columns(dataset: Dataset, kind: str) -> tuple[list[str], list[str]]:
    """Those that a row of this entity table needs, and the others that are read."""
    tables = dataset.settings.tables
    if not isinstance(kind, str) or kind not in tables:
        raise InputError(f"This run has no table of '{kind}'. {suggest(str(kind), tables)}")
    table = tables[kind]
    features = [field.name for field in dataset.entities[kind].encoders.fields if not field.is_id]
    needed = [name for name in (table.key, table.valid_from, *features) if name]
    return needed, [table.created] if table.created else []


def read_events(table: Table, dataset: Dataset) -> list[Change]:
    data, count = dataset.settings, len(table)
    if not count:
        return []
    values = {role: read_ids(table, dataset, role).to_pylist() for role in (USER, ITEM)} | {
        "time": _event_times(table, dataset).tolist(),
        "context": _plain(read_fields(table, dataset.context, dataset.codecs.context), count),
        "label": read_labels(table, dataset).tolist(),
        "outcomes": _plain(read_fields(table, dataset.outcomes, dataset.codecs.outcomes), count),
    }
    name = columns_of(data).event_id
    keys = IdCodec().decode(table, name).to_pylist() if name in table else [""] * count
    given = _given(table, data, *event_columns(data))
    return [
        Change(None, key or None, record, own)
        for key, record, own in zip(keys, _records(values, count), given, strict=True)
    ]


def _event_times(table: Table, dataset: Dataset) -> np.ndarray:
    """Rows with no time follow the newest event, so one mistyped year would age all history."""
    data, clock = dataset.settings, dataset.clock
    assert data.time
    assert clock
    times = clock.decode(table, data.time)
    present = max(time_ns() // 1000, int(dataset.log.time[-1]))
    if not clock.is_ticks and (ahead := times > present + _YEAR).any():
        table.refuse(ahead, data.time, "which is over a year after both today and the log's end.")
    return times


def read_entities(table: Table, dataset: Dataset, kind: str) -> list[Change]:
    data, count = dataset.settings, len(table)
    settings = data.tables[kind]
    if not count:
        return []
    assert settings.key
    codecs = dataset.codecs
    ids = codecs.ids[kind].decode(table, settings.key).to_pylist()
    if not all(ids):
        table.refuse(np.array([not raw for raw in ids]), settings.key, "but an entity needs an ID.")
    fields = read_fields(table, dataset.entities[kind].encoders, codecs.features[kind])
    del fields[settings.key]
    values, keys = {"id": ids, "fields": _plain(fields, count)}, ids
    if settings.valid_from:
        times = codecs.entity_times[kind].decode(table, settings.valid_from).tolist()
        values["valid_from"] = times
        keys = [f"{time} {raw}" for time, raw in zip(times, ids, strict=True)]
    elif settings.created:
        created = np.full(count, LATEST)
        if settings.created in table:
            created = codecs.entity_times[kind].decode(table, settings.created, LATEST)
        values["created"] = [None if time == LATEST else time for time in created.tolist()]
    given = _given(table, data, *entity_columns(dataset, kind))
    return [Change(kind, *rest) for rest in zip(keys, _records(values, count), given, strict=True)]


def as_columns(records: Sequence[Mapping[str, Any]], fields: Sequence[Field]) -> dict[str, Column]:
    """The fields of some changes, as encoders take them."""
    columns: dict[str, Column] = {}
    for field in fields:
        cells = [record.get(field.name) for record in records]
        if field.kind == "numeric":
            columns[field.name] = np.array(cells, float)
        elif field.kind == "list":
            lists = [cell or [] for cell in cells]
            columns[field.name] = pa.array(lists, pa.large_list(pa.large_string()))
        else:
            columns[field.name] = pa.array([cell or "" for cell in cells], pa.large_string())
    return columns


def _plain(columns: Mapping[str, Column], count: int) -> list[dict[str, Any]]:
    cells = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    return _records({name: values.to_pylist() for name, values in cells.items()}, count)


def _given(table: Table, data: DataSettings, *groups: Sequence[str]) -> list[dict[str, str]]:
    held = set(map(plain_name, table.columns))
    named = [name for group in groups for name in group if name in table]
    cells = {
        name: [
            text.replace(LIST_MARK, data.list_separator(name))
            for text in table.text(name).to_pylist()
        ]
        for name in dict.fromkeys(
            n if plain_name(n) in held else source_of(n, data.derive) for n in named
        )
    }
    return _records(cells, len(table))


def _records(columns: Mapping[str, Sequence[Any]], count: int) -> list[dict[str, Any]]:
    return [{name: cells[row] for name, cells in columns.items()} for row in range(count)]
