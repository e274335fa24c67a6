"""Events and entities that come after training, as plain values that a journal can hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gmtctr.data.added import RELATION
from gmtctr.data.codecs.fields import Column
from gmtctr.data.codecs.ids import IdCodec
from gmtctr.data.content.columns import Content, content_of
from gmtctr.data.dataset import Dataset
from gmtctr.data.fields import Field
from gmtctr.data.labels.arrivals import without_outcomes
from gmtctr.data.labels.columns import LabelColumns
from gmtctr.data.labels.events import read_kinds
from gmtctr.data.new_rows import read_fields, read_ids
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError, suggest
from gmtctr.io.cells import LIST_MARK, as_fractions
from gmtctr.io.frames import source_of
from gmtctr.io.names import plain_name
from gmtctr.io.table import Table
from gmtctr.live.skew import Horizon

_ANY_TIME = Horizon(LATEST)


class Change(NamedTuple):
    """An event, or a row of an entity table."""

    entity: str | None  # the node type, or RELATION and a name; None for an event
    key: str | None  # a later change with the same key replaces this one
    values: dict[str, Any]  # as they were read, so that no later reading can differ
    given: dict[str, Any]  # by column: text; or a fraction or a list, where text could mislead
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
    labels: tuple[str, ...] = ()  # all that labels and their times are read from


def columns_of(data: DataSettings) -> Columns:
    def sources(*names: str | None) -> tuple[str, ...]:
        return tuple(dict.fromkeys(source_of(name, data.derive) for name in names if name))

    roles = data.user, data.item, data.time if data.timed else None, data.label
    user, item, time, label = (name and source_of(name, data.derive) for name in roles)
    scoring = sources(*data.scored_columns)
    events = sources(*_needed_in_events(data))
    return Columns(
        user=user,
        item=item,
        time=time,
        label=label,
        event_id=data.event_id,
        context=sources(*data.context),
        outcomes=sources(*data.outcomes),
        scoring=scoring,
        events=events,
        labels=sources(*data.label_columns),
    )


def _needed_in_events(data: DataSettings) -> list[str]:
    """In a log of events, only the impressions need their context."""
    own = [*data.roots.values(), data.event] if data.event else data.scored_columns
    return list(filter(None, (*own, data.time if data.timed else None, data.label)))


def _optional_in_events(data: DataSettings) -> list[str]:
    """The page and the weight are only stored, for a later training."""
    named = (*data.context, *data.label_columns, *data.outcome_columns, *data.drop)
    needed = _needed_in_events(data)
    return [name for name in (*named, data.page, data.weight) if name and name not in needed]


def scoring_columns(data: DataSettings) -> tuple[list[str], list[str]]:
    """Those that a row needs to be scored, and the others that are read."""
    return data.scored_columns, [data.time] if data.time and data.timed else []


def event_columns(data: DataSettings) -> tuple[list[str], list[str]]:
    """Those that an event needs, and the others that are read."""
    return _needed_in_events(data), [data.event_id, *_optional_in_events(data)]


def is_relation(kind: str | None) -> bool:
    return bool(kind and kind.startswith(RELATION))


def checked_kind(data: DataSettings, kind: str) -> str:
    """A node type that has a table, or a relation. A relation may go by its bare name."""
    if kind in data.tables:
        return kind
    if (name := str(kind).removeprefix(RELATION)) in data.relations:
        return RELATION + name
    known = [*data.tables, *data.relations]
    raise InputError(f"This run has no table of '{kind}'. {suggest(str(kind), known)}")


def columns_to_add(dataset: Dataset, kind: str | None) -> tuple[list[str], list[str]]:
    """Those that an event or a row of this table needs, and the others that are read."""
    data = dataset.settings
    if kind is None:
        return event_columns(data)
    if is_relation(kind := checked_kind(data, kind)):
        edges = data.relations[kind.removeprefix(RELATION)]
        return [*edges.between, *filter(None, [edges.time])], []
    table = data.tables[kind]
    needed = [
        name for name in (table.key, table.valid_from, *feature_columns(dataset, kind)) if name
    ]
    return needed, [table.created] if table.created else []


def feature_columns(dataset: Dataset, kind: str | None) -> list[str]:
    """An event's context, or an entity's features. A row needs these columns, but may be empty."""
    if kind is None:
        return list(dataset.settings.context)
    if kind not in dataset.settings.tables:
        return []
    return [field.name for field in dataset.entities[kind].encoders.fields if not field.is_id]


def read_changes(
    table: Table,
    dataset: Dataset,
    kind: str | None,
    horizon: Horizon = _ANY_TIME,
    keep_given: bool = True,
) -> list[Change]:
    """The rows as events, or as rows of the table of this `kind`."""
    if kind is None:
        changes = read_events(table, dataset, horizon)
    else:
        kind = checked_kind(dataset.settings, kind)
        changes = (_read_edges if is_relation(kind) else read_entities)(table, dataset, kind)
    if not (keep_given and changes):
        return changes
    given = _given(table, dataset, kind)
    return [change._replace(given=own) for change, own in zip(changes, given, strict=True)]


def read_events(table: Table, dataset: Dataset, horizon: Horizon = _ANY_TIME) -> list[Change]:
    data, count = dataset.settings, len(table)
    if not count:
        return []
    assert data.time
    assert dataset.clock
    time = dataset.clock.decode(table, data.time)
    horizon.refuse_later(table, data.time, time)
    values = {role: read_ids(table, dataset, role).to_pylist() for role in (USER, ITEM)}
    records = _records(values | {"time": time.tolist()}, count)
    kind = read_kinds(table, data, dataset.codecs.events) if data.event else np.full(count, -1)
    for row in np.flatnonzero(kind >= 0):
        records[row]["kind"] = dataset.codecs.events[kind[row]]
    if len(shown := np.flatnonzero(kind < 0)):
        rest = _impressions(table.take(kind < 0), time[shown], dataset, horizon)
        for row, own in zip(shown, rest, strict=True):
            records[row] |= own
    name = data.event_id
    keys = IdCodec().decode(table, name).to_pylist() if name in table else [""] * count
    return [Change(None, key or None, own, {}) for key, own in zip(keys, records, strict=True)]


def _impressions(
    table: Table, time: np.ndarray, dataset: Dataset, horizon: Horizon
) -> list[dict[str, Any]]:
    """What impressions have beside their user, item and time. Events label them only later."""
    data, count = dataset.settings, len(table)
    for column in (column for column in data.context if column not in table):
        raise InputError(f"{table.where(0)}: an impression needs its context column '{column}'.")
    context = read_fields(table, dataset.context, dataset.codecs.context)
    outcomes = read_fields(table, dataset.outcomes, dataset.codecs.outcomes)
    values: dict[str, Any] = {}
    if not data.event:
        labels = LabelColumns.of(dataset).read(table, time)
        for target, found in zip(data.all_targets, labels.targets, strict=True):
            if target.label_time:
                arrives = np.where(found.value == 1, found.arrives, time)
                horizon.refuse_later(table, target.label_time, arrives)
        values |= {name: array.tolist() for name, array in labels.arrays.items()}
        outcomes = without_outcomes(outcomes, labels.withheld, data)
    fields = {"context": _plain(context, count), "outcomes": _plain(outcomes, count)}
    return _records(fields | values, count)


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
    records = _records(values, count)
    return [Change(kind, key, own, {}) for key, own in zip(keys, records, strict=True)]


def _read_edges(table: Table, dataset: Dataset, kind: str) -> list[Change]:
    """An edge is its own key, so one that is sent again counts once."""
    name, values = kind.removeprefix(RELATION), dict[str, list[Any]]()
    settings = dataset.settings.relations[name]
    types = next(relation.types for relation in dataset.relations if relation.name == name)
    if not len(table):
        return []
    for end, node_type, column in zip(("source", "target"), types, settings.between, strict=True):
        ids = values[end] = dataset.codecs.ids[node_type].decode(table, column).to_pylist()
        if not all(ids):
            table.refuse(np.array([not raw for raw in ids]), column, "but an edge needs two IDs.")
    if settings.time and dataset.clock:
        values["time"] = dataset.clock.decode(table, settings.time).tolist()
    records = _records(values, len(table))
    return [Change(kind, LIST_MARK.join(map(str, own.values())), own, {}) for own in records]


def as_columns(records: Sequence[Mapping[str, Any]], fields: Sequence[Field]) -> dict[str, Column]:
    """The fields of some changes, as encoders take them."""
    columns: dict[str, Column] = {}
    for field in fields:
        cells = [record.get(field.name) for record in records]
        if field.kind == "numeric":
            columns[field.name] = np.array(cells, float)
        elif field.kind == "vector":
            columns[field.name] = content_of(field, cells)
        elif field.kind == "list":
            lists = [cell or [] for cell in cells]
            columns[field.name] = pa.array(lists, pa.large_list(pa.large_string()))
        else:
            columns[field.name] = pa.array([cell or "" for cell in cells], pa.large_string())
    return columns


def _plain(columns: Mapping[str, Column], count: int) -> list[dict[str, Any]]:
    def cells(values: Column) -> list[Any]:
        if isinstance(values, Content):
            return values.cells()
        return pa.array(values, from_pandas=True).to_pylist()

    return _records({name: cells(values) for name, values in columns.items()}, count)


def _given(table: Table, dataset: Dataset, kind: str | None) -> list[dict[str, Any]]:
    data, held = dataset.settings, set(map(plain_name, table.columns))
    named = [name for group in columns_to_add(dataset, kind) for name in group if name in table]
    # Only these are read as numbers, whose text might be taken to have a decimal comma.
    numeric = {name for name, _ in number_codecs(dataset, kind)}
    cells: dict[str, list[Any]] = {}
    for name in dict.fromkeys(
        n if plain_name(n) in held else source_of(n, data.derive) for n in named
    ):
        mark, texts = data.list_separator(name), table.text(name).to_pylist()
        cells[name] = [
            text.split(LIST_MARK)
            if LIST_MARK in text and mark in text
            else text.replace(LIST_MARK, mark)
            for text in texts
        ]
        if name in numeric and any("." in text for text in texts):
            numbers = table.typed(name, as_fractions, np.nan)[1]
            for row in np.flatnonzero(np.isfinite(numbers) & (numbers != np.floor(numbers))):
                cells[name][row] = float(numbers[row])
    return _records(cells, len(table))


def number_codecs(dataset: Dataset, kind: str | None) -> list[tuple[str, Any]]:
    """The columns of events, or of a table, that hold numbers; each with its codec."""
    data, codecs = dataset.settings, dataset.codecs
    fields = codecs.features.get(kind, {}) if kind else codecs.context | codecs.outcomes
    found: list[tuple[str, Any]] = [(n, own) for n, own in fields.items() if own.kind == "numeric"]
    if not kind:
        found += [(data.weight, codecs.weight)] if data.weight else []
        labels = LabelColumns.of(dataset).values
        found += [
            (t.label, labels[t.name])
            for t in data.all_targets
            if t.label and t.threshold is not None
        ]
    return found


def _records(columns: Mapping[str, Sequence[Any]], count: int) -> list[dict[str, Any]]:
    return [{name: cells[row] for name, cells in columns.items()} for row in range(count)]
