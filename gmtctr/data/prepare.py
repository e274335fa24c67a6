"""From a description and its files to a cached data set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gmtctr.data import dataset as stored
from gmtctr.data.arrays import FieldArrays
from gmtctr.data.columns import guess_kind, is_in, read_column, read_labels
from gmtctr.data.dataset import NOBODY, PARTS, TEST, TRAIN, UNSCORED, Dataset, Log
from gmtctr.data.encoders import Encoders, positions_in
from gmtctr.data.entities import build_entities, gather_ids, number_relation
from gmtctr.data.fields import Field
from gmtctr.data.given import given_columns
from gmtctr.data.layout import plain_name
from gmtctr.data.negatives import sample_negatives
from gmtctr.data.reader import Reader, find_files, open_reader
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.data.side_tables import attribute_relations, read_entities, read_ids, read_relation
from gmtctr.data.simulator import simulated_files
from gmtctr.data.splits import split
from gmtctr.data.table import Table
from gmtctr.data.times import read_times
from gmtctr.errors import InputError, suggest
from gmtctr.storage import cached, file_digest, fingerprint

TEST_ROWS = "test_rows.parquet"  # the test rows as the user gave them


def prepare(data: DataSettings) -> Path:
    """The folder of the prepared data set, built unless the cache has these contents already."""
    if data.simulate:
        data = data.model_copy(update={"root": str(simulated_files(data.simulate, data.seed))})
    sides = [*data.tables.values(), *data.relations.values()]
    paths = [*_log_paths(data), *(table.path for table in sides)]
    contents = [[file_digest(file) for file in find_files(path, data.root)] for path in paths]
    key = fingerprint(stored.FORMAT_VERSION, data.model_dump(exclude={"root"}), contents)

    def build(folder: Path) -> None:
        with open_reader(data.derive, data.encoding) as reader:
            _build(reader, data, folder)

    return cached("data", key, build)


def _log_paths(data: DataSettings) -> list[str]:
    return [path for path in (data.path, data.split.valid, data.split.test) if path]


def drop_rows(table: Table, data: DataSettings) -> tuple[Table, list[str]]:
    """The rows that the settings do not leave out, and a count of the others."""
    rules = {}
    if data.drop_duplicates:
        rules["repeat an earlier row"] = ~table.first_of_duplicates()
    for column, values in data.drop.items():
        text = read_column(table, column, "categorical", data)
        rules[f"have {column} = {' or '.join(values)}"] = is_in(text, values)
    notes = [f"Left out {mask.sum():,} rows that {rule}." for rule, mask in rules.items()]
    table = table.take(~np.any([np.zeros(len(table), bool), *rules.values()], axis=0))
    if not len(table):
        raise InputError(" ".join([f"{table.label} has no rows.", *notes]))
    return table, notes


def _build(reader: Reader, data: DataSettings, folder: Path) -> None:
    files = [find_files(path, data.root) for path in _log_paths(data)]
    named = [*data.roots.values(), data.time, data.label, data.split.column, *data.drop]
    wanted = [column for column in (*named, *data.context, *data.outcomes, *data.keep) if column]
    table, notes = drop_rows(reader.read([f for part in files for f in part], data, wanted), data)

    time, clock = read_times(table, data.time, data.time_format) if data.time else (None, None)
    file_parts = np.repeat(np.arange(len(files)), [len(part) for part in files])
    part, time = split(table, data, time if data.timed else None, clock, file_parts)

    tables, raw_relations = {}, []
    for name, settings in data.tables.items():
        tables[name], remarks = read_entities(reader, data, name, settings, clock)
        raw_relations += attribute_relations(name, tables[name], data)
        notes += remarks
    raw_relations += [
        read_relation(reader, data, *named, clock) for named in data.relations.items()
    ]
    raw_ids = {role: read_ids(table, column, data) for role, column in data.roots.items()}
    ids = gather_ids(raw_ids, tables, raw_relations)
    user, item = (
        positions_in(raw_ids[role], ids[role])
        if role in raw_ids
        else np.zeros(len(table), np.int32)
        for role in (USER, ITEM)
    )
    for role in raw_ids.keys() & tables.keys():
        notes += _unlisted(
            role, ids[role].take(np.unique({USER: user, ITEM: item}[role])), tables[role].ids
        )

    rows = np.lexsort((item, user, time))
    item, part, is_edge = item[rows], part[rows], (data.timed | (part == TRAIN))[rows]
    if data.label:
        label = read_labels(table, data.label, data.threshold)[rows]
    else:
        negatives = sample_negatives(data, time[rows], user[rows], item, is_edge)
        drawn = np.zeros(len(negatives.item), np.int8)
        source = np.r_[np.arange(len(rows)), negatives.positive]
        order = np.argsort(source, kind="stable")
        part = np.r_[np.where(negatives.scored, part, UNSCORED), part[negatives.positive]][order]
        label = np.r_[np.ones(len(rows), np.int8), drawn][order]
        item, is_edge = np.r_[item, negatives.item][order], np.r_[is_edge, drawn > 0][order]
        rows = rows[source[order]]
        notes.append(
            f"There is no data.label, so every row is a positive. Drew {len(drawn):,} negatives "
            f"({data.negatives.sampler}); {(~negatives.scored).sum():,} positives could not have "
            "been drawn and are not scored. Scores rank items; they are not click probabilities."
        )
    table = table.take(rows)
    notes += _check_parts(table, data, part, label, time[rows])

    context, context_values = _fit(table, data, "context", data.context, part == TRAIN)
    outcomes, outcome_values = _fit(table, data, "outcome", data.outcomes, part == TRAIN)
    log = Log(time[rows], user[rows], item, context_values, label, outcome_values, part, is_edge)
    relations = tuple(number_relation(raw, ids) for raw in raw_relations)
    entities = build_entities(data, ids, tables, log, relations)
    dataset = Dataset(data, clock, log, context, outcomes, entities, relations, tuple(notes))
    _check_fields(dataset)
    dataset.save(folder)

    test = log.rows_of(TEST)
    test = test[np.lexsort((table.positions[test], log.time[test]))]
    given = given_columns(table.take(test), data)
    if not data.label:
        given[ITEM] = ids[ITEM].take(item[test]).cast(given[ITEM].type)
    pq.write_table(pa.table({**given, "label": label[test], "#row": test}), folder / TEST_ROWS)


def _fit(
    table: Table, data: DataSettings, owner: str, names: Sequence[str], train: np.ndarray
) -> tuple[Encoders, FieldArrays]:
    columns = {}
    for name in dict.fromkeys(names):
        # The order of an outcome's values matters even when they are few, as with stars.
        kind = (
            guess_kind(table, name, data, few=0)
            if owner == "outcome"
            else guess_kind(table, name, data)
        )
        columns[Field(name, kind, owner)] = read_column(table, name, kind, data)
    encoders = Encoders.fit(columns, train, data.min_count)
    return encoders, encoders.encode({f.name: c for f, c in columns.items()}, len(table))


def _unlisted(role: str, logged: pa.Array, listed: pa.Array) -> list[str]:
    logged = logged[1:] if logged[NOBODY].as_py() == "" else logged
    absent = logged.filter(positions_in(logged, listed) < 0)
    if len(absent) and len(absent) == len(logged):
        example = f", which has IDs such as '{listed[0]}'" if len(listed) else ""
        raise InputError(
            f"No {role} of the log, such as '{absent[0]}', is in data.{role}s{example}. "
            "IDs are compared as text: spell them alike."
        )
    note = (
        f"{len(absent):,} of {len(logged):,} {role}s are not in data.{role}s and have no features."
    )
    return [note] if len(absent) else []


def _check_parts(
    table: Table, data: DataSettings, part: np.ndarray, label: np.ndarray, time: np.ndarray
) -> list[str]:
    for number, name in enumerate(PARTS):
        if not (part == number).any():
            raise InputError(
                f"{table.label}: the split leaves no {name} rows among {len(part):,}. Give more "
                "rows or another data.split; rows that share a time stay in one part."
            )
    if len(classes := np.unique(label[part == TRAIN])) == 1:
        raise InputError(
            f"{table.label}: '{data.label}' is {classes[0]} in every training row. "
            "For a log of positives only, leave data.label out, and negatives are sampled."
        )
    if data.timed and time[part == TRAIN].max() >= time[part > TRAIN].min():
        return ["Some held-out rows are no later than training rows: figures may be optimistic."]
    return []


def _check_fields(dataset: Dataset) -> None:
    data = dataset.settings
    if not dataset.fields:
        raise InputError(
            "There is nothing to learn from: give data.user, data.item or data.context."
        )
    owners = [dataset.context, dataset.outcomes, *(e.encoders for e in dataset.entities.values())]
    names = {plain_name(field.name): field.name for owner in owners for field in owner.fields}
    for key in ("categorical", "numeric", "lists"):
        for column in getattr(data, key):
            if plain_name(column) not in names:
                raise InputError(
                    f"data.{key}: '{column}' is not a context, outcome or entity column. "
                    + suggest(column, names.values())
                )
