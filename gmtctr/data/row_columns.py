"""Which columns a row needs, to be scored or to be added to a run."""

from collections.abc import Iterable
from dataclasses import dataclass

from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.dataset import Dataset
from gmtctr.data.labels.columns import LabelColumns
from gmtctr.data.schema import ITEM, RELATION, DataSettings
from gmtctr.errors import InputError, suggest
from gmtctr.io.frames import source_of
from gmtctr.io.names import type_suffix, words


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
    return Columns(
        user=user,
        item=item,
        time=time,
        label=label,
        event_id=data.event_id,
        context=sources(*data.context),
        outcomes=sources(*data.outcomes),
        scoring=sources(*data.scored_columns),
        events=sources(*event_columns(data)[0]),
        labels=sources(*data.label_columns),
    )


def event_columns(data: DataSettings) -> tuple[list[str], list[str]]:
    """The columns that an event needs, and the others that are read.

    In a log of events, only the impressions need their context.
    """
    first = [*data.roots.values(), data.event] if data.event else data.scored_columns
    needed = list(filter(None, (*first, data.time if data.timed else None, data.label)))
    read = [*data.context, *data.label_columns, *data.outcome_columns, *data.drop]
    read += filter(None, (data.page, data.weight))
    return needed, [data.event_id, *(name for name in read if name not in needed)]


def is_relation(kind: str | None) -> bool:
    return bool(kind and kind.startswith(RELATION))


def checked_kind(data: DataSettings, kind: str | None) -> str | None:
    """None for events, a node type that has a table, or a relation, which may go by its name."""
    if kind is None or kind in data.tables:
        return kind
    if (name := str(kind).removeprefix(RELATION)) in data.relations:
        return RELATION + name
    known = [*data.tables, *data.relations]
    raise InputError(f"This run has no table of '{kind}'. {suggest(str(kind), known)}")


def columns_to_add(dataset: Dataset, kind: str | None) -> tuple[list[str], list[str]]:
    """The columns that an event or a row of this table needs, and the others that are read."""
    data = dataset.settings
    if (kind := checked_kind(data, kind)) is None:
        return event_columns(data)
    if is_relation(kind):
        edges = data.relations[kind.removeprefix(RELATION)]
        return [*edges.between, *filter(None, (edges.time, edges.weight))], []
    table = data.tables[kind]
    needed = filter(None, (table.key, table.valid_from, *feature_columns(dataset, kind)))
    return list(needed), [table.created] if table.created else []


def feature_columns(dataset: Dataset, kind: str | None) -> list[str]:
    """An event's context, or an entity's features. A row needs these columns, but may be empty."""
    if kind is None:
        return list(dataset.settings.context)
    if kind not in dataset.settings.tables:
        return []
    return [field.name for field in dataset.entities[kind].encoders.fields if not field.is_id]


def id_columns(dataset: Dataset, kind: str | None) -> dict[str, str]:
    """The node type of each column of IDs, in an event or in a row of this table."""
    data = dataset.settings
    if kind is None:
        return {column: role for role, column in data.roots.items()}
    if not is_relation(kind):
        return {str(data.tables[kind].key): kind}
    name = kind.removeprefix(RELATION)
    types = next(relation.types for relation in dataset.relations if relation.name == name)
    return dict(zip(data.relations[name].between, types, strict=True))


def number_columns(dataset: Dataset, kind: str | None) -> dict[str, NumberCodec]:
    """The codec of each column of numbers, in an event or in a row of this table."""
    data, codecs = dataset.settings, dataset.codecs
    fields = codecs.features.get(kind, {}) if kind else codecs.context | codecs.outcomes
    found = {name: codec for name, codec in fields.items() if isinstance(codec, NumberCodec)}
    if kind is None:
        if data.weight and codecs.weight:
            found[data.weight] = codecs.weight
        labels = LabelColumns.of(dataset).values
        for target in data.all_targets:
            if target.label and target.threshold is not None:
                found[target.label] = labels[target.name].numbers
    return found


def title_column(data: DataSettings, columns: Iterable[str]) -> str | None:
    """The column that is named like the title or the name of an item, if there is one."""
    item_words = {ITEM, *words(data.item or "")}
    named = {column: words(column.removesuffix(type_suffix(column))) for column in columns}
    for ending in ("title", "headline", "name"):
        for column, parts in named.items():
            if parts[-1:] == [ending] and (ending != "name" or item_words.issuperset(parts[:-1])):
                return column
    return None
