"""The log's rows as the files give them, and their arrangement into examples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gmtctr.data.building.added_rows import with_added
from gmtctr.data.building.event_versions import each_event_once, pages_by_user
from gmtctr.data.building.leaving_out import without_forgotten, without_old_or_misdated
from gmtctr.data.building.negatives import follows_item, sample_negatives
from gmtctr.data.codecs.categories import among
from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.codecs.time_spellings import UNITS
from gmtctr.data.codecs.times import TimeCodec, fit_times
from gmtctr.data.codecs.zones import zoned_cells
from gmtctr.data.dataset import NOBODY, TRAIN, UNSCORED
from gmtctr.data.labels.events import find_kinds, read_kinds
from gmtctr.data.lookup import compacted, positions_in
from gmtctr.data.pages import check_page_sizes, over_page, read_pages
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.data.splits import split
from gmtctr.errors import InputError
from gmtctr.io.chunks import Arrays, chunks_of, joined, numbered, taken
from gmtctr.io.finding import find_files
from gmtctr.io.query import read_queried
from gmtctr.io.reader import Reader
from gmtctr.io.sorting import in_order
from gmtctr.io.table import Table

_OF_THE_ITEM = 0.95  # on the scale of `follows_item`


@dataclass(frozen=True)
class RawEvents:
    kinds: tuple[str, ...]
    kind: np.ndarray  # each line's place among those
    ids: dict[str, pa.DictionaryArray]  # by role
    time: np.ndarray
    table: Table


@dataclass(frozen=True)
class RawLog:
    """The rows that are kept, in the order of the files."""

    table: Table
    ids: dict[str, pa.DictionaryArray]  # by role
    time: np.ndarray
    clock: TimeCodec | None
    events: RawEvents | None  # the lines that are not impressions, in a log of events
    part: np.ndarray
    notes: list[str]
    optional: Arrays  # those of the log's optional arrays that the split needs, by name


@dataclass(frozen=True)
class Examples:
    """Labelled rows in order of time, each sampled negative after its positive."""

    source: np.ndarray  # the row of the raw log that gives each its context
    time: np.ndarray
    user: np.ndarray
    item: np.ndarray
    label: np.ndarray
    part: np.ndarray
    is_edge: np.ndarray
    page_time: np.ndarray | None = None
    offset: np.ndarray | None = None  # this and the next are as in `Log`
    split: np.ndarray | None = None

    @property
    def as_of(self) -> np.ndarray:
        return self.time if self.page_time is None else self.page_time

    @property
    def arrays(self) -> Arrays:
        return {name: values for name, values in vars(self).items() if values is not None}

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(**{name: values[rows] for name, values in self.arrays.items()})


def read_log(reader: Reader, data: DataSettings) -> RawLog:
    named = [*data.roots.values(), data.time, *data.label_columns, data.split.column, *data.drop]
    named += [data.baseline_score, data.page, data.position, data.weight]
    wanted = [column for column in (*named, *data.context, *data.outcomes, *data.keep) if column]
    table, file_parts, remarks = _read_files(reader, data, wanted)
    table, notes = drop_rows(with_added(reader, table, data, None), data)
    table, counts = without_forgotten(table, [data.user] if data.user else [], data)
    notes = remarks + notes + counts
    need_rows(table, notes)
    clock, time = _read_times(table, data.time, data) if data.time else (None, None)
    if clock and data.timed and not data.time_format:
        notes += clock.doubts
    if clock and data.timed and time is not None:
        table, time, counts = each_event_once(table, time, clock, data)
        table, time, remarks = without_old_or_misdated(table, time, clock, data)
        notes += counts + remarks
    ids = {
        role: compacted(read_training_ids(table, column, data.anonymous))
        for role, column in data.roots.items()
    }
    events = None
    if data.event and time is not None:
        kinds, note = find_kinds(table, data)
        shown = (kind := read_kinds(table, data, kinds)) < 0
        lines = taken(kind, ~shown), _ids_of(ids, ~shown), taken(time, ~shown), table.take(~shown)
        events = RawEvents(kinds, *lines)
        table, ids, time = table.take(shown), _ids_of(ids, shown), taken(time, shown)
        notes.append(note)
    time = as_of = time if data.timed else None
    page = None
    if data.page:
        user = ids[USER].indices.to_numpy() if data.user else None
        page = read_pages(table, data.page, None if data.added else user)
        if data.added and user is not None:
            page, remarks = pages_by_user(page, user, data.page)
            notes += remarks
        rows_each = 1 if data.labelled else 1 + data.negatives.per_positive
        check_page_sizes(table, data.page, page, rows_each)
        as_of = None if time is None else over_page(np.minimum, page, time)
    part, as_of = split(table, data, as_of, clock, file_parts, page)
    time = as_of if time is None else time
    optional = {} if page is None else {"page": page, "page_time": as_of}
    return RawLog(table, ids, time, clock, events, part, notes, optional)


def _read_times(table: Table, column: str, data: DataSettings) -> tuple[TimeCodec, np.ndarray]:
    clock, time = fit_times(table, column, data.time_format, zone=data.zone)
    if data.audit and not data.zone and clock.spelling not in UNITS:
        clock = replace(clock, zoneless=not zoned_cells(table, column).any())
    return replace(clock, one_order=data.audit), time


def _ids_of(ids: dict[str, pa.DictionaryArray], rows: np.ndarray) -> dict[str, pa.DictionaryArray]:
    return {
        role: pa.DictionaryArray.from_arrays(
            taken(column.indices.to_numpy(), rows), column.dictionary
        )
        for role, column in ids.items()
    }


def _read_files(
    reader: Reader, data: DataSettings, wanted: list[str]
) -> tuple[Table, np.ndarray, list[str]]:
    """The log, the part that each of its origins is for where the split is by file, and notes."""
    parts: dict[Path, int] = {}
    for part, path in enumerate(data.log_paths):
        for file in find_files(path, data.root):
            if parts.setdefault(file, part) != part:
                raise InputError(
                    f"{file} is in two of data.path, data.split.valid and data.split.test. "
                    "Give each its own files."
                )
    groups = [[f for f in parts if parts[f] == part] for part in range(len(data.log_paths))]
    table, notes = read_queried(reader, groups, data, wanted)
    return table, np.arange(len(groups)) if data.query else np.array(list(parts.values())), notes


def drop_rows(table: Table, data: DataSettings, repeats: bool = True) -> tuple[Table, list[str]]:
    """The rows that the settings do not leave out, and a count of the others.

    A rule on a column that the table lacks is skipped. So is data.drop_duplicates, without
    `repeats`: events that are added later are told apart by their IDs.
    """
    notes, rules = table.notes, {}
    if data.drop_duplicates and repeats:
        rules["repeat an earlier row"] = ~table.first_of_duplicates()
    for column, values in data.drop.items():
        if column in table:
            rules[f"have {column} = {' or '.join(values) or 'nothing'}"] = among(
                table, column, values
            )
    kept = np.ones(len(table), bool)
    for rule, applies in rules.items():
        notes.append(f"Left out {(applies & kept).sum():,} rows that {rule}.")
        kept &= ~applies
    return table.take(kept), notes


def need_rows(table: Table, notes: list[str]) -> None:
    """Refuse what `drop_rows` gave, if it left no rows."""
    if not len(table):
        raise InputError(" ".join([f"{table.label} has no rows.", *notes]))


def arrange(
    raw: RawLog, ids: Mapping[str, pa.Array], data: DataSettings
) -> tuple[Examples, list[str]]:
    """The examples, with users and items numbered by their place in `ids`, and notes on them.

    All but the sampled negatives have the label 1 so far.
    """
    count = len(raw.table)
    user, item = (
        positions_in(raw.ids[role], ids[role])
        if role in raw.ids
        else np.broadcast_to(np.int32(NOBODY), count)
        for role in (USER, ITEM)
    )
    label = np.ones(count, np.int8)
    is_edge = data.timed | (raw.part == TRAIN)
    page_time = raw.optional.get("page_time")
    examples = Examples(numbered(count), raw.time, user, item, label, raw.part, is_edge, page_time)
    examples = Examples(**joined(in_order(chunks_of(examples.arrays), "time", "user", "item")))
    return (examples, []) if data.labelled else _with_negatives(examples, data)


def _with_negatives(positives: Examples, data: DataSettings) -> tuple[Examples, list[str]]:
    drawn = sample_negatives(
        data, positives.time, positives.user, positives.item, positives.is_edge, positives.as_of
    )
    if not drawn.scored.any():
        raise InputError(
            f"{data.path}: there is no data.label, and no negatives can be drawn, because no row "
            "has an item seen earlier and another to set against it. Add data.label=COLUMN."
        )
    part = np.where(drawn.scored, positives.part, UNSCORED)
    positives = replace(positives, part=part, split=positives.part)
    origin = np.sort(np.r_[np.arange(len(drawn.scored)), drawn.positive])
    negative = np.r_[False, origin[1:] == origin[:-1]]
    examples = positives.take(origin)
    examples.item[negative] = drawn.item
    examples.label[negative] = 0
    examples.is_edge[negative] = False
    if drawn.offset is not None:
        offset = drawn.offset[origin]
        offset[negative] = drawn.offset[len(drawn.scored) :]
        train = examples.part == TRAIN
        examples = replace(examples, offset=offset - offset[train].sum() / max(train.sum(), 1))
    note = (
        f"There is no data.label, so every row is a positive. Drew {len(drawn.item):,} negatives "
        f"({data.negatives.sampler}); {(~drawn.scored).sum():,} positives could not have "
        "been drawn and are not scored. Scores rank items; they are not click probabilities."
    )
    return examples, [note]


def context_sources(
    table: Table, rows: Examples, data: DataSettings
) -> tuple[dict[str, np.ndarray], list[str]]:
    """For each context column, the row of the raw log that gives each example its value.

    A negative that kept its positive's brand or price would not match its own item, which would
    give its label away. It takes such a column from that item's first row.
    """
    sources, notes = dict.fromkeys(data.context, rows.source), list[str]()
    if data.labelled:
        return sources, notes
    named = np.flatnonzero((rows.label == 1) & (rows.item != NOBODY))
    items, firsts, which = np.unique(rows.item[named], return_index=True, return_inverse=True)
    source_row, negative = rows.source.copy(), rows.label == 0
    source_row[negative] = rows.source[named[firsts[np.searchsorted(items, rows.item[negative])]]]
    for column in sources:
        share = follows_item(table.take(rows.source[named]).text(column), firsts[which])
        if share >= _OF_THE_ITEM:
            sources[column] = source_row
            notes.append(f"'{column}' describes the item, so each negative has its own item's.")
    return sources, notes
