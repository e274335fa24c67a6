"""Numbers the nodes of every type, and gives them births and encoded fields."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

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
from gmtctr.data.versions import Versions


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


def number_relation(
    raw: RawRelation, ids: Mapping[str, pa.Array], tables: Mapping[str, RawEntities]
) -> Relation:
    """Each distinct edge once. An edge with an empty end joins nothing."""
    source, target = (positions_in(raw.ends[k], ids[raw.types[k]]) for k in (0, 1))
    time, by_version = raw.time, None
    if raw.version is not None and (valid_from := tables[raw.types[0]].valid_from) is not None:
        time = valid_from[raw.version]
        by_version = np.unique(np.column_stack([raw.version, target])[target != NOBODY], axis=0)
    if raw.types[0] == raw.types[1]:  # edges have no direction: a–b repeats b–a
        source, target = np.minimum(source, target), np.maximum(source, target)
    edges = np.column_stack([source, target, *([] if time is None else [time])])
    edges = np.unique(edges[(source != NOBODY) & (target != NOBODY)], axis=0)
    if by_version is not None:
        edges = edges[np.unique(edges[:, :2], axis=0, return_index=True)[1]]  # each pair's first
    relation = Relation(raw.name, raw.types, raw.column, *edges.T[:2].astype(np.int32))
    if by_version is not None:
        return replace(relation, since=edges[:, 2], by_version=by_version)
    return relation if time is None else replace(relation, time=edges[:, 2])


def _training_rows(
    data: DataSettings, ids: Mapping[str, pa.Array], log: Log, relations: Sequence[Relation]
) -> dict[str, np.ndarray]:
    """How many training rows stand behind each node: its own, or those of its neighbours."""
    weights = {name: np.zeros(len(known), np.int64) for name, known in ids.items()}
    train = log.part == TRAIN
    for role in data.roots:
        weights[role] = np.bincount(getattr(log, role)[train], minlength=len(ids[role]))
    for edges in relations:
        known = slice(None) if edges.since is None else edges.since < log.time[train].max()
        ends = (edges.source[known], edges.target[known])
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
        birth, node, counts = np.full(len(known), LATEST), np.arange(len(known)), weights[name]
        features, versions = {}, None
        if table:
            blank = len(table.ids)  # a row that is appended, for those not in the table
            if table.valid_from is None:
                row = positions_in(known, table.ids)
                row[row < 0] = blank
            else:
                versions = Versions(positions_in(table.ids, known), table.valid_from)
                row = np.r_[np.full(len(known), blank), np.arange(blank)]
                node = np.r_[node, versions.node]
                counts = _readings(versions, counts, log, name if name in data.roots else None)
            features = {
                f: _append_blank(f, column).take(row) for f, column in table.columns.items()
            }
            if table.created is not None:
                birth = np.append(table.created, LATEST)[row]
        columns = {Field(key, "categorical", name, is_id=True): known.take(node), **features}
        if name in data.roots:
            np.minimum.at(birth, getattr(log, name)[log.is_edge], log.time[log.is_edge])
        else:
            birth[birth == LATEST] = EARLIEST
        birth[NOBODY] = LATEST
        encoders = Encoders.fit(columns, counts, data.min_count)
        values = encoders.encode({f.name: column for f, column in columns.items()}, len(node))
        entities[name] = Entities(known, birth, encoders, values, versions)
    return entities


def _readings(versions: Versions, weights: np.ndarray, log: Log, role: str | None) -> np.ndarray:
    """The nodes' `weights`, moved to the versions that training rows read, or to the last such."""
    train, nodes = log.part == TRAIN, len(weights)
    size = nodes + len(versions.node)
    if role:
        rows = versions.rows_at(getattr(log, role)[train], log.time[train], nodes)
        return np.bincount(rows, minlength=size)
    last = versions.rows_at(np.arange(nodes), np.full(nodes, log.time[train].max()), nodes)
    return np.bincount(last, weights, size)


def _append_blank(field: Field, values: Column) -> Column:
    blank = blank_column(field, 1)
    return np.r_[values, blank] if field.kind == "numeric" else pa.concat_arrays([values, blank])
