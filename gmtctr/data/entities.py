"""Numbers the nodes of every type, and gives them births and encoded fields."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.columns import Column
from gmtctr.data.dataset import NOBODY, TRAIN, Entities, Log, Relation
from gmtctr.data.encoders import Encoders, blank_column, positions_in
from gmtctr.data.fields import Field
from gmtctr.data.schema import DataSettings
from gmtctr.data.side_tables import RawEntities, RawRelation
from gmtctr.data.times import EARLIEST, LATEST


def gather_ids(
    roots: Mapping[str, pa.Array], tables: Mapping[str, RawEntities], raw: Sequence[RawRelation]
) -> dict[str, pa.Array]:
    """Every ID of each type, sorted, so that the empty ID is NOBODY."""
    found: dict[str, list[pa.Array]] = defaultdict(lambda: [pa.array([""], pa.large_string())])
    listed = [(name, table.ids) for name, table in tables.items()]
    ends = [end for relation in raw for end in zip(relation.types, relation.ends, strict=True)]
    for name, ids in (*roots.items(), *listed, *ends):
        found[name].append(pc.unique(ids))
    return {name: pc.unique(pa.concat_arrays(parts)).sort() for name, parts in found.items()}


def number_relation(raw: RawRelation, ids: Mapping[str, pa.Array]) -> Relation:
    """Each distinct edge once. An edge with an empty end joins nothing."""
    source, target = (positions_in(raw.ends[k], ids[raw.types[k]]) for k in (0, 1))
    if raw.types[0] == raw.types[1]:  # edges have no direction: a–b repeats b–a
        source, target = np.minimum(source, target), np.maximum(source, target)
    edges = np.column_stack([source, target, *([] if raw.time is None else [raw.time])])
    edges = np.unique(edges[(source != NOBODY) & (target != NOBODY)], axis=0)
    time = None if raw.time is None else edges[:, 2]
    source, target = edges[:, 0].astype(np.int32), edges[:, 1].astype(np.int32)
    return Relation(raw.name, raw.types, raw.column, source, target, time)


def _training_rows(
    data: DataSettings, ids: Mapping[str, pa.Array], log: Log, relations: Sequence[Relation]
) -> dict[str, np.ndarray]:
    """How many training rows stand behind each node: its own, or those of its neighbours."""
    weights = {name: np.zeros(len(known), np.int64) for name, known in ids.items()}
    train = log.part == TRAIN
    for role in data.roots:
        weights[role] = np.bincount(getattr(log, role)[train], minlength=len(ids[role]))
    for edges in relations:
        ends = (edges.source, edges.target)
        for near, far in ((0, 1), (1, 0)):
            if edges.types[near] in data.roots:
                continue
            if edges.time is not None:
                np.add.at(
                    weights[edges.types[near]], ends[near], edges.time < log.time[train].max()
                )
            elif edges.types[far] in data.roots:
                np.add.at(
                    weights[edges.types[near]], ends[near], weights[edges.types[far]][ends[far]]
                )
    return weights


def build_entities(
    data: DataSettings,
    ids: Mapping[str, pa.Array],
    tables: Mapping[str, RawEntities],
    log: Log,
    relations: Sequence[Relation],
) -> dict[str, Entities]:
    weights = _training_rows(data, ids, log, relations)
    entities = {}
    for name, known in ids.items():
        table = tables.get(name)
        key = data.roots.get(name) or (data.tables[name].key if table else None) or name
        columns: dict[Field, Column] = {Field(key, "categorical", name, is_id=True): known}
        birth = np.full(len(known), LATEST)
        if table:
            row = positions_in(known, table.ids)
            row[row < 0] = len(table.ids)  # a blank row is appended for those not in the table
            columns |= {
                f: _append_blank(f, values).take(row) for f, values in table.columns.items()
            }
            if table.created is not None:
                birth = np.append(table.created, LATEST)[row]
        if name in data.roots:
            np.minimum.at(birth, getattr(log, name)[log.is_edge], log.time[log.is_edge])
        else:
            birth[birth == LATEST] = EARLIEST
        birth[NOBODY] = LATEST
        encoders = Encoders.fit(columns, weights[name], data.min_count)
        values = encoders.encode({f.name: column for f, column in columns.items()}, len(known))
        entities[name] = Entities(known, birth, encoders, values)
    return entities


def _append_blank(field: Field, values: Column) -> Column:
    blank = blank_column(field, 1)
    return np.r_[values, blank] if field.kind == "numeric" else pa.concat_arrays([values, blank])
