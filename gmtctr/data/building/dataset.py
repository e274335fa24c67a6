"""The steps from a description's files to a data set."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gmtctr.data.added import EventIndex, Intake
from gmtctr.data.arrays import FieldArrays
from gmtctr.data.building.checks import (
    check_duplicates,
    check_fields,
    check_listed,
    check_parts,
    check_relations,
    check_weights,
)
from gmtctr.data.building.click_history import read_history
from gmtctr.data.building.entities import build_entities, gather_ids, number_relation
from gmtctr.data.building.event_versions import index_events
from gmtctr.data.building.examples import Examples, RawLog, arrange, context_sources, read_log
from gmtctr.data.building.history_leaks import apart_from_log
from gmtctr.data.building.labels import Labelled, as_known_in_time, label_examples, least_lag
from gmtctr.data.building.original_columns import given_test_rows
from gmtctr.data.building.side_tables import read_sides
from gmtctr.data.building.triples import read_triples
from gmtctr.data.codecs.fields import Column, FieldCodec, field_of, fit_field
from gmtctr.data.codecs.ids import IdCodec
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.codecs.positions import PositionCodec
from gmtctr.data.codecs.spellings import find_twins
from gmtctr.data.codecs.stored import Codecs
from gmtctr.data.dataset import EVENT, TEST, TRAIN, Dataset, Log
from gmtctr.data.encoders import Encoders
from gmtctr.data.fields import Field
from gmtctr.data.labels.arrivals import without_outcomes
from gmtctr.data.labels.history import target_relations
from gmtctr.data.pages import read_weights
from gmtctr.data.schema import RELATION, DataSettings
from gmtctr.data.times import LATEST
from gmtctr.io.chunks import in_chunks, taken
from gmtctr.io.reader import Reader
from gmtctr.io.table import Table

_GAPS = 100_000  # the latest between impressions, which show the log's pace


def build_dataset(
    reader: Reader, data: DataSettings, raw: RawLog | None = None
) -> tuple[Dataset, pa.Table, EventIndex]:
    """The data set, its test rows as the user gave them, and the IDs of its events."""
    raw = raw or read_log(reader, data)
    sides = read_sides(reader, data, raw.clock)
    logged = {role: ids.dictionary for role, ids in raw.ids.items()}
    history, remarks = read_history(reader, data, raw)
    notes = raw.notes + sides.notes + remarks
    for role in data.roots:
        if role in sides.tables:
            notes += check_listed(role, logged[role], sides.tables[role].ids)

    ids = gather_ids(logged, sides.tables, [*sides.relations, *history])
    triples, remarks = read_triples(reader, data, ids, raw)
    ids, notes = gather_ids(ids, {}, triples) if triples else ids, notes + remarks
    rows, remarks = arrange(raw, ids, data)
    labelled = label_examples(raw, rows, ids, data)
    rows = labelled.rows
    notes += remarks + labelled.notes + check_parts(rows, data, raw.table.label)

    table, train = raw.table.take(rows.source), rows.part == TRAIN
    sources, remarks = context_sources(raw.table, rows, data)
    notes += remarks
    tables = {name: raw.table.take(at) for name, at in sources.items()}
    early = _before_the_end(rows, data)
    context_codecs, columns = _read(tables, data, "context", early)
    context, known = _encode(columns, train, data)
    tables = dict.fromkeys(data.outcome_columns, table)
    outcome_codecs, results = _read(tables, data, "outcome", early)
    outcomes, after, in_time = _encode_outcomes(results, labelled, data)
    for owner in (columns, *(side.columns for side in sides.tables.values())):
        for field, values in owner.items():
            notes += find_twins(field, values)
    optional = {name: taken(values, rows.source) for name, values in raw.optional.items()}
    position = weight = None
    if data.position:
        position = PositionCodec.fit(table, data.position, train, data.decimal)
        optional["position"] = position.decode(table, data.position)
    if data.weight:
        weight = NumberCodec.fit(table, data.weight, data.decimal)[0]
        optional["weight"] = read_weights(table, data.weight, weight)
        check_weights(optional["weight"], rows.part, data)
    log = Log(
        rows.time, rows.user, rows.item, known, rows.label, after, rows.part, rows.is_edge,
        offset=rows.offset, split=rows.split, **optional, **labelled.optional,
    )  # fmt: skip
    log, table, remarks = as_known_in_time(log, table, labelled, in_time, data)
    notes += remarks
    listed = [number_relation(r, ids, sides.tables) for r in (*history, *sides.relations, *triples)]
    if history:
        listed[0], remarks = apart_from_log(listed[0], log, data)
        notes += remarks
    relations = (*listed, *labelled.events, *target_relations(log, data))
    entities = build_entities(data, ids, sides.tables, log, relations)

    values = dict(labelled.columns.values)
    codecs = Codecs(
        time=raw.clock,
        label=values.pop(data.target_names[0], None),
        context=context_codecs,
        outcomes=outcome_codecs,
        ids={name: IdCodec.fit(known, data.anonymous) for name, known in ids.items()},
        features={name: side.codecs for name, side in sides.tables.items()}
        | {RELATION + edges.name: edges.codecs for edges in sides.relations if edges.codecs},
        entity_times={n: side.time_codec for n, side in sides.tables.items() if side.time_codec},
        position=position,
        weight=weight,
        targets=values,
        label_times=dict(labelled.columns.times),
        events=raw.events.kinds if raw.events else (),
        of_requests=tuple(
            r.name.removeprefix(EVENT) for r in labelled.events if r.request is not None
        ),
        lag=least_lag(raw, data),
        pause=_longest_pause(taken(rows.time, train)) if data.audit and data.timed else LATEST,
    )
    dataset = Dataset(data, codecs, log, context, outcomes, entities, relations, notes=())
    notes += check_fields(dataset) + check_relations(dataset) + check_duplicates(raw.table)
    index = index_events(table, log, raw.events.table if raw.events else None, data)
    return replace(dataset, notes=tuple(notes)), given_test_rows(table, log, data), index


def _longest_pause(time: np.ndarray) -> int:
    """Twice a long gap between two impressions; or if that is more, a thousandth of them all."""
    gaps = in_chunks(np.subtract, time[1:], time[:-1])
    if not len(gaps := taken(gaps, gaps > 0)[-_GAPS:]):
        return LATEST
    return int(max(2 * np.quantile(gaps, 0.99, method="higher"), (time[-1] - time[0]) / 1000))


def _before_the_end(rows: Examples, data: DataSettings) -> np.ndarray | None:
    """With data.split.end, the rows that may sway the guess at a column's kind."""
    if not (data.split.end and data.split.hold_out):
        return None
    return rows.as_of <= rows.as_of[rows.part == TEST].max()


def _read(
    tables: Mapping[str, Table], data: DataSettings, owner: str, early: np.ndarray | None
) -> tuple[dict[str, FieldCodec], dict[Field, Column]]:
    codecs, columns, earlier = {}, {}, Intake.load(data.added).codecs.get(owner, {})
    for name, table in tables.items():
        seen = table if early is None else table.take(early)
        # The order of an outcome's values matters even when they are few, as with stars.
        codec = codecs[name] = fit_field(seen, name, data, owner == "outcome", earlier.get(name))
        columns[field_of(name, codec, owner)] = codec.decode(table, name)
    return codecs, columns


def _encode(
    columns: dict[Field, Column], train: np.ndarray, data: DataSettings
) -> tuple[Encoders, FieldArrays]:
    """Encoders fitted on the `train` rows of these columns, and every row encoded."""
    encoders = Encoders.fit(columns, train, data)
    return encoders, encoders.encode({f.name: c for f, c in columns.items()}, len(train))


def _encode_outcomes(
    columns: dict[Field, Column], labelled: Labelled, data: DataSettings
) -> tuple[Encoders, FieldArrays, FieldArrays]:
    """The outcomes' encoders, the outcomes that history sees, and those known to a row's part."""
    whole = without_outcomes(
        {f.name: column for f, column in columns.items()}, labelled.withheld, data
    )
    # In a log of events they are on the impression's own line, whatever follows it.
    known = whole if data.event else without_outcomes(whole, labelled.late, data)
    train = labelled.rows.part == TRAIN
    encoders, in_time = _encode({field: known[field.name] for field in columns}, train, data)
    return encoders, encoders.encode(whole, len(train)) if labelled.late.any() else in_time, in_time
