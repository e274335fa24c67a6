"""Numbers the nodes of every type, and gives them births and encoded fields."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from gmtctr.data.building.side_tables import RawEntities, RawRelation
from gmtctr.data.codecs.fields import Column
from gmtctr.data.content.columns import Content, Texts
from gmtctr.data.dataset import NOBODY, TRAIN, EntitySet, Log, Relation
from gmtctr.data.edges import distinct_edges
from gmtctr.data.encoders import Encoders, blank_column
from gmtctr.data.fields import Field
from gmtctr.data.lookup import positions_in
from gmtctr.data.schema import HISTORY, ITEM, USER, DataSettings
from gmtctr.data.times import EARLIEST, LATEST
from gmtctr.data.versions import Versions
from gmtctr.io.chunks import in_chunks, occurrences, side_by_side, spans


def gather_ids(
    roots: Mapping[str, pa.Array], tables: Mapping[str, RawEntities], raw: Sequence[RawRelation]
) -> dict[str, pa.Array]:
    """Every ID of each type, sorted, so that the empty ID is NOBODY."""
    found: dict[str, list[pa.Array]] = defaultdict(lambda: [pa.array([""], pa.large_string())])
    listed = [(name, table.ids) for name, table in tables.items()]
    ends = [(r.types[k], r.ends[k].dictionary) for r in raw for k in (0, 1)]
    for name, ids in (*roots.items(), *listed, *ends):
        found[name].append(ids)
    if roots:  # A graph has both types. Without its column, a type has NOBODY alone.
        found |= {role: found[role] for role in (USER, ITEM)}
    return {name: pa.chunked_array(parts).unique().sort() for name, parts in found.items()}


def number_relation(
    raw: RawRelation, ids: Mapping[str, pa.Array], tables: Mapping[str, RawEntities]
) -> Relation:
    source, target = (positions_in(raw.ends[k], ids[raw.types[k]]) for k in (0, 1))
    time, by_version = raw.time, None
    if raw.version is not None and (valid_from := tables[raw.types[0]].valid_from) is not None:
        time = valid_from[raw.version]
        by_version = np.unique(np.column_stack([raw.version, target])[target != NOBODY], axis=0)
    given = {"source": source, "target": target}
    if time is not None:
        given["time" if by_version is None else "since"] = time
    if raw.weight is not None:
        given["weight"] = raw.weight
    edges = distinct_edges(given, raw.types[0] == raw.types[1] and not raw.directed)
    return Relation(
        raw.name, raw.types, raw.column, by_version=by_version, directed=raw.directed, **edges
    )


def _training_rows(
    data: DataSettings, ids: Mapping[str, pa.Array], log: Log, relations: Sequence[Relation]
) -> dict[str, np.ndarray]:
    """How many training rows stand behind each node: its own, or those of its neighbours."""
    weights = {name: np.zeros(len(known), np.int64) for name, known in ids.items()}
    train = log.part == TRAIN
    for role in data.roots:
        weights[role] = occurrences(getattr(log, role), len(ids[role]), train)
    end = _end_of_training(log)
    for edges in relations:
        ends = (edges.source, edges.target)
        if edges.name == HISTORY and edges.time is not None:
            weights[ITEM] += occurrences(edges.target, len(ids[ITEM]), edges.time < end)
        for near, far in ((0, 1), (1, 0)):
            if edges.types[near] in data.roots:
                continue
            near_weight = weights[edges.types[near]]
            if edges.time is not None:
                near_weight += occurrences(ends[near], len(near_weight), edges.time < end)
            elif edges.types[far] in data.roots:
                for span in spans(len(edges.source)):
                    known = True if edges.since is None else edges.since[span] < end
                    behind = weights[edges.types[far]][ends[far][span]]
                    np.add.at(near_weight, ends[near][span], known * behind)
    return weights


def _end_of_training(log: Log) -> int:
    return log.time.max(where=log.part == TRAIN, initial=EARLIEST)


def build_entities(
    data: DataSettings,
    ids: Mapping[str, pa.Array],
    tables: Mapping[str, RawEntities],
    log: Log,
    relations: Sequence[Relation],
) -> dict[str, EntitySet]:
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
            for span in spans(len(log)):
                edge = log.is_edge[span]
                np.minimum.at(birth, getattr(log, name)[span][edge], log.time[span][edge])
            for edges in relations:
                if edges.name == HISTORY and edges.time is not None:
                    np.minimum.at(birth, edges.source if name == USER else edges.target, edges.time)
        else:
            birth[birth == LATEST] = EARLIEST
        birth[NOBODY] = LATEST
        encoders = Encoders.fit(columns, counts, data)
        values = encoders.encode({f.name: column for f, column in columns.items()}, len(node))
        texts = {f.name: column.text for f, column in features.items() if isinstance(column, Texts)}
        numbers = [np.asarray(features[f]) for f in columns if f.kind == "numeric" and name == ITEM]
        given = side_by_side(numbers, len(node), np.float64) if numbers else None
        entities[name] = EntitySet(known, birth, encoders, values, versions, texts, given)
    return entities


def _readings(versions: Versions, weights: np.ndarray, log: Log, role: str | None) -> np.ndarray:
    """The nodes' `weights`, moved to the versions that training rows read, or to the last such."""
    train, nodes = log.part == TRAIN, len(weights)
    size = nodes + len(versions.node)
    if role:
        rows = in_chunks(partial(versions.rows_at, first=nodes), getattr(log, role), log.time)
        return occurrences(rows, size, train)
    last = versions.rows_at(np.arange(nodes), np.full(nodes, _end_of_training(log)), nodes)
    return np.bincount(last, weights, size)


def _append_blank(field: Field, values: Column) -> Column:
    if isinstance(values, Content):
        return values.with_blank()
    blank = blank_column(field, 1)
    return np.r_[values, blank] if field.kind == "numeric" else pa.concat_arrays([values, blank])
