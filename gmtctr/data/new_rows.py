"""Reads further rows of a log with the encoders of a prepared data set."""

import logging
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.building.side_tables import read_ids
from gmtctr.data.codecs.columns import Column, read_column, read_labels
from gmtctr.data.codecs.spellings import find_twins
from gmtctr.data.codecs.times import read_times
from gmtctr.data.dataset import (
    NOBODY,
    UNSCORED,
    Dataset,
    Impressions,
    Log,
    among_pairs,
)
from gmtctr.data.encoders import Encoders, blank_column
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.errors import InputError
from gmtctr.io.names import plain_name
from gmtctr.io.reader import Reader, find_files
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Table


def read_new_rows(
    reader: Reader, source: str | Path | pd.DataFrame, data: DataSettings, also: list[str]
) -> Table:
    """A file in the log's columns. It must have the user, the item, the context and `also`."""
    sources = [source] if isinstance(source, pd.DataFrame) else find_files(str(source))
    wanted = [*data.scored_columns, *also]
    # A log with no header is scored without its label as well as with it.
    unlabelled = tuple(c for c in data.columns if plain_name(c) != plain_name(data.label or ""))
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


def read_fields(table: Table, encoders: Encoders, data: DataSettings) -> dict[str, Column]:
    columns = {
        f.name: read_column(table, f.name, f.kind, data)
        if f.name in table
        else blank_column(f, len(table))  # `read_new_rows` has checked for those that matter
        for f in encoders.fields
    }
    for field, fitted in zip(encoders.fields, encoders.fitted, strict=True):
        for note in find_twins(field, columns[field.name], fitted["value"].combine_chunks()):
            logging.getLogger(__name__).warning(note)
    return columns


def _encode(table: Table, encoders: Encoders, data: DataSettings) -> FieldArrays:
    return encoders.encode(read_fields(table, encoders, data), len(table))


def impressions_of(
    table: Table, dataset: Dataset, labelled: bool = False, newest: int | None = None
) -> Impressions:
    """A row with no time comes just after the `newest` event, by default the log's last.

    A `labelled` row needs its time: it may be in the log, and would then see its own edge.
    """
    data, log = dataset.settings, dataset.log
    after = data.timed or not data.split.hold_out  # or else the last row is a held-out one
    time = np.full(len(table), (log.time[-1] if newest is None else newest) + after)
    if data.timed and data.time and data.time in table and len(table):
        missing = None if labelled else int(time[0])
        time, _ = read_times(table, data.time, data.time_format, dataset.clock, missing)
    user, item = (
        dataset.entities[role].find(read_ids(table, data.roots[role], data))
        if role in data.roots
        else np.full(len(table), NOBODY, np.int32)
        for role in (USER, ITEM)
    )
    return Impressions(time, user, item, _encode(table, dataset.context, data))


def labelled_rows(table: Table, dataset: Dataset) -> Log:
    """The rows of `table` as events: in no part of the split, and visible to later rows."""
    return Log(
        **vars(impressions_of(table, dataset, labelled=True)),
        label=read_labels(table, dataset.settings),
        outcomes=_encode(table, dataset.outcomes, dataset.settings),
        part=np.full(len(table), UNSCORED, np.int8),
        is_edge=np.ones(len(table), bool),
    )


def untimed_overlap(dataset: Dataset, rows: Impressions) -> list[str]:
    """A warning of rows that may be training rows, which no time keeps from their own edges."""
    log = dataset.log
    if dataset.settings.timed:
        return []
    count = int(
        (among_pairs(rows.user, rows.item, log.user[log.is_edge], log.item[log.is_edge]) >= 0).sum()
    )
    warning = (
        f"Warning: {count:,} rows have the user and item of a training row. If they are those "
        "rows, the model has seen their labels, and these figures are too good."
    )
    return [warning] if count else []
