"""Reads further rows of a log with the encoders of a prepared data set."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from gmtctr.data.dataset import (
    NOBODY,
    TEST,
    TRAIN,
    UNSCORED,
    VALID,
    Dataset,
    Impressions,
    Log,
)
from gmtctr.data.labels.arrivals import Labels
from gmtctr.data.labels.events import Shown, attributed, event_relations, read_kinds, read_requests
from gmtctr.data.lookup import compacted, positions_in
from gmtctr.data.pages import check_page_sizes, over_page, read_pages, read_weights
from gmtctr.data.rows import Rows, encode_feedback, impression_feedback, read_fields, read_ids
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.errors import InputError
from gmtctr.io.cells import is_empty
from gmtctr.io.chunks import joined, spans, taken
from gmtctr.io.finding import find_files
from gmtctr.io.names import plain_name
from gmtctr.io.reader import Reader
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Table


def read_new_rows(
    reader: Reader, source: str | Path | pd.DataFrame, data: DataSettings, also: list[str]
) -> Table:
    """A file in the log's columns. It must have the user, the item, the context and `also`.

    If `also` has the column of events, the lines may all be of kinds that need no context.
    """
    sources = [source] if isinstance(source, pd.DataFrame) else find_files(str(source), pipes=True)
    wanted = [*(data.roots.values() if data.event in also else data.scored_columns), *also]
    if data.query:  # these two describe the query's input, and new rows are like its output
        data = data.model_copy(update={"columns": (), "separator": None})
    # A log with no header is scored without its label as well as with it.
    labels = set(map(plain_name, data.label_columns))
    unlabelled = tuple(column for column in data.columns if plain_name(column) not in labels)
    forms = product([data.separator, None], [data.columns, data.columns if also else unlabelled])
    errors = []
    for separator, columns in dict.fromkeys(forms):
        settings = FileSettings(path="", columns=columns, separator=separator)
        try:
            # A row of empty values, an anonymous user and item, has a score like any other.
            return reader.read(sources, settings, wanted, keep_blank=not also)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def next_time(dataset: Dataset, newest: int | None = None) -> int:
    """The time of a row that has none: just after the `newest` event, by default the log's last."""
    data = dataset.settings
    after = data.timed or not data.split.hold_out  # or else the last row is a held-out one
    return (dataset.log.time[-1] if newest is None else newest) + after + dataset.codecs.lag


def impressions_of(
    table: Table,
    dataset: Dataset,
    labelled: bool = False,
    newest: int | None = None,
    roles: Sequence[str] | None = None,
) -> Impressions:
    """A row with no time gets the `next_time`.

    A `labelled` row needs its time: it may be in the log, and would then see its own edge. With
    `roles`, only their IDs are read.
    """
    data, time = dataset.settings, np.full(len(table), next_time(dataset, newest))
    if data.timed and data.time and data.time in table and dataset.clock and len(table):
        missing = None if labelled else int(time[0])
        time = dataset.clock.decode(table, data.time, missing)
    nodes, id_codes = dict.fromkeys((USER, ITEM), np.full(len(table), NOBODY, np.int32)), {}
    for role in roles or data.roots:
        entities, ids = dataset.entities[role], read_ids(table, dataset, role)
        nodes[role] = entities.find(ids)
        if entities.encoders.fields[0].buckets:
            codes = entities.encoders.id_codes(ids).astype(np.int64)
            id_codes[role] = codes * (nodes[role] == NOBODY)
    fields = read_fields(table, dataset.context, dataset.codecs.context)
    context = dataset.context.encode(fields, len(table))
    rows = Impressions(time, nodes[USER], nodes[ITEM], context, id_codes=id_codes)
    if roles or not (data.page and data.page in table):
        return rows
    users = compacted(read_ids(table, dataset, USER)).indices.to_numpy()
    page = read_pages(table, data.page, users)
    return replace(rows, page=page, page_time=over_page(np.minimum, page, time))


def split_lines(table: Table, dataset: Dataset) -> tuple[Table, Table]:
    """The impressions of a log of events, and its other lines. Other logs have only impressions."""
    data, shown = dataset.settings, np.ones(len(table), bool)
    if data.event:
        shown = read_kinds(table, data, dataset.codecs.events) < 0
    return table.take(shown), table.take(~shown)


def own_labels(shown: Table, lines: Table, dataset: Dataset) -> tuple[Labels, np.ndarray]:
    """The labels that a file's other `lines` give its impressions, and which of those are nameless.

    The data set need not know their users and items.
    """
    data, kinds, clock = dataset.settings, dataset.codecs.events, dataset.clock
    assert data.time
    assert clock
    shown_ends, ends = [], []
    for role in (USER, ITEM):
        ids = compacted(read_ids(shown, dataset, role))
        # Numbers from 1, so that an empty ID and one that no impression has are NOBODY.
        numbers = np.where(is_empty(ids.dictionary), NOBODY, 1 + np.arange(len(ids.dictionary)))
        shown_ends.append(taken(numbers, ids.indices.to_numpy()))
        found = positions_in(read_ids(lines, dataset, role), ids.dictionary)
        ends.append(taken(np.append(numbers, NOBODY), found))
    events = []
    if len(lines):
        ends += [clock.decode(lines, data.time), read_requests(lines, data.page)]
        kind = read_kinds(lines, data, kinds)
        events = event_relations(kinds, kind, ends, dataset.codecs.of_requests)
    time, request = clock.decode(shown, data.time), read_requests(shown, data.page)
    labels = attributed(Shown(shown_ends[0], shown_ends[1], time, request), events, data)
    return labels, (shown_ends[0] == NOBODY) | (shown_ends[1] == NOBODY)


def labelled_rows(table: Table, dataset: Dataset, also: Labels | None = None) -> Log:
    """The impressions of `table` as rows in no part of the split, and visible to later rows.

    In a log of events, their labels come from the events of `dataset`, and from `also`.
    """
    data, codecs = dataset.settings, dataset.codecs
    rows, position, weight = impressions_of(table, dataset, labelled=True), None, None
    if data.page and rows.page is not None:
        check_page_sizes(table, data.page, rows.page)
    if codecs.position and data.position and data.position in table:
        position = codecs.position.decode(table, data.position)
    if codecs.weight and data.weight and data.weight in table:
        weight = read_weights(table, data.weight, codecs.weight)
    feedback = encode_feedback(Rows(None, impression_feedback(table, dataset, rows.time)), dataset)
    if data.event:
        shown = Shown(rows.user, rows.item, rows.time, read_requests(table, data.page))
        feedback |= attributed(shown, dataset.event_relations, data, also).arrays
    return Log(
        **vars(rows),
        **feedback,
        part=np.full(len(table), UNSCORED, np.int8),
        is_edge=np.ones(len(table), bool),
        position=position,
        weight=weight,
    )


def used_rows(dataset: Dataset, rows: Log, timed: bool = True) -> np.ndarray:
    """Which of these rows, `timed` or not, are training or validation rows of the data set.

    With no time to tell, other rows may be equal to those by chance. So they count only if they are
    clearly more than among the test rows.
    """
    log, timed = dataset.log, timed and dataset.settings.timed
    if timed and rows.time.min() > log.time[-1]:
        return np.zeros(len(rows), bool)
    keys = joined(_row_keys(log, span, timed) for span in spans(len(log)))
    used = np.unique(taken(keys, (log.part == TRAIN) | (log.part == VALID)))
    found = np.isin(_row_keys(rows, slice(None), timed), used)
    tested = keys[(log.part == TEST) & ((log.label == 1) | dataset.settings.labelled)]
    if timed or not len(tested):
        return found & (timed or len(used) > 0.9 * len(log))
    chance = (np.isin(tested, used).sum() + 0.5) / (len(tested) + 1)
    error = np.sqrt(chance * (1 - chance) * (1 / len(found) + 1 / len(tested)))
    return found & (found.mean() > chance + 4 * error)


def _row_keys(log: Log, span: slice, timed: bool) -> np.ndarray:
    columns = [log.user[span], log.item[span], log.time[span] if timed else log.label[span]]
    columns += [*log.context.categories[span].T, *log.context.numbers[span].T]
    table = pd.DataFrame(
        {k: column.astype(np.int64) if k < 3 else column for k, column in enumerate(columns)}
    )
    return pd.util.hash_pandas_object(table, index=False).to_numpy()
