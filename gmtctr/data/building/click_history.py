"""Reads data.history as a timed relation from users to items."""

import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.building.examples import RawLog
from gmtctr.data.building.leaving_out import without_forgotten
from gmtctr.data.building.side_tables import RawRelation, find_column, find_times
from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.codecs.labels import LabelCodec
from gmtctr.data.lookup import compacted, positions_in
from gmtctr.data.schema import HISTORY, ITEM, USER, DataSettings
from gmtctr.errors import InputError
from gmtctr.io.cells import LIST_MARK, is_empty, matches
from gmtctr.io.finding import find_files
from gmtctr.io.query import read_queried
from gmtctr.io.reader import Reader
from gmtctr.io.table import Table


def read_history(
    reader: Reader, data: DataSettings, log: RawLog
) -> tuple[list[RawRelation], list[str]]:
    """The history as its files give it, if there is one, and notes."""
    if not (settings := data.history):
        return [], []
    files, columns = find_files(settings.path, data.root), {}
    given = [column for column in (settings.user, settings.item, settings.time) if column]
    table, notes = read_queried(reader, [files], settings, given, "data.history")
    for role, logged in data.roots.items():
        if not (column := history_column(table, role, data)):
            raise InputError(
                f"{table.label} has no column '{logged}'. Name its own as data.history.{role}, or "
                "if it has no header, list them all as data.history.columns."
            )
        columns[role] = column
    table, counts = without_forgotten(table, [columns[USER]], data)
    notes += table.notes + counts
    if data.label and data.label in table:
        codec = LabelCodec.fit(table, data.label, data.threshold, data.decimal)
        table = table.take(codec.decode(table, data.label) == 1)
    table, items = _clicked_items(table, columns[ITEM], log.ids[ITEM].dictionary, data)
    ends = compacted(read_training_ids(table, columns[USER], data.anonymous)), compacted(items)
    for role, end in zip((USER, ITEM), ends, strict=True):
        if (positions_in(end.dictionary, log.ids[role].dictionary) < 0).all():
            notes.append(
                f"data.history names no {role} of the log. Check that IDs are spelt alike."
            )
    time = find_times(table, settings.time, data, log)
    return [RawRelation(HISTORY, (USER, ITEM), None, ends, time)], notes


def _clicked_items(
    table: Table, column: str, known: pa.Array, data: DataSettings
) -> tuple[Table, pa.Array]:
    """A row for each click, and its item. Cells may hold lists of the `known` items."""
    text, between = table.text(column), f"[][\\s|,;'\"{LIST_MARK}]+"
    if (several := matches(text, between)).any():
        lists = pc.split_pattern_regex(text, between)
        cells, parts = text.filter(several), lists.filter(several).flatten()
        if (positions_in(cells, known) < 0).all() and (positions_in(parts, known) >= 0).any():
            named = ~is_empty(items := lists.flatten())
            return table.take(pc.list_parent_indices(lists).to_numpy()[named]), items.filter(named)
    return table, read_training_ids(table, column, data.anonymous)


def history_column(table: Table, role: str, data: DataSettings) -> str | None:
    return getattr(data.history, role) or find_column(table, [data.roots[role], role, f"{role}_id"])
