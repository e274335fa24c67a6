"""Reads a knowledge graph as relations.

Each of the most frequent kinds of triple is a relation of its own. The other kinds share one
relation for each pair of node types, so that any number of kinds costs no more than a few.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from gmtctr.data.building.leaving_out import without_forgotten
from gmtctr.data.building.side_tables import RawRelation, find_column, find_times
from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.lookup import compacted, positions_in
from gmtctr.data.schema import ENTITY, TRIPLE_COLUMNS, TRIPLES, USER, DataSettings, TripleTable
from gmtctr.errors import InputError
from gmtctr.io.cells import is_empty
from gmtctr.io.finding import find_files
from gmtctr.io.query import read_queried
from gmtctr.io.reader import Reader
from gmtctr.io.table import Table

OWN_KINDS = 6


def read_triples(
    reader: Reader, data: DataSettings, ids: Mapping[str, pa.Array], clock: TimeCodec | None
) -> tuple[list[RawRelation], list[str]]:
    """The relations of data.triples, and notes. `ids` has those of the other files, by type."""
    if not (settings := data.triples):
        return [], []
    files, key = find_files(settings.path, data.root), "data.triples"
    given = [c for c in (settings.head, settings.relation, settings.tail, settings.time) if c]
    table, notes = read_queried(reader, [files], settings, given, key)
    head, relation, tail = triple_columns(table, settings)
    if not (head and tail):
        raise InputError(
            f"{table.label} has no columns 'head' and 'tail'. Name its own as {key}.head and "
            f"{key}.tail, or if it has no header, add {key}.columns=[head,relation,tail]."
        )
    table, counts = without_forgotten(table, [head, tail] * (USER in settings.among), data)
    time = find_times(table, settings.time, data, clock)
    known: dict[str, pa.Array] = {role: ids[role] for role in data.roots if role in settings.among}
    types = (*known, ENTITY)
    (heads, near), (tails, far) = (_read_end(table, column, known) for column in (head, tail))
    if not (np.minimum(near, far) < len(known)).any():
        raise InputError(
            f"{table.label} names no {' or '.join(known)} of the log, so it would have no effect. "
            "Spell the IDs as the log does."
        )

    # Each triple is listed from the end whose type comes first.
    names, rows = pa.concat_arrays([heads, tails]), np.arange(len(table))
    ends = rows + len(table) * (near > far), rows + len(table) * (near <= far)
    pair = np.minimum(near, far) * len(types) + np.maximum(near, far)
    text = table.text(relation) if relation else pa.repeat("", len(table))
    kinds = text.unique().sort()
    sort = pair * len(kinds) + positions_in(text, kinds)
    is_common = np.isin(
        sort, np.argsort(-np.bincount(sort), kind="stable")[:OWN_KINDS]
    ) & ~is_empty(text)
    sort, relations = np.where(is_common, sort, pair - len(types) ** 2), []
    for number in np.unique(sort):
        at = np.flatnonzero(sort == number)
        a, b = (types[end] for end in divmod(pair[at[0]], len(types)))
        kind = f"{text[at[0]]}." if number >= 0 else ""
        source, target = (compacted(names.take(end[at])) for end in ends)
        times, directed = None if time is None else time[at], bool(kind) and a == b
        name = f"{TRIPLES}{kind}{a}-{b}"
        relations.append(
            RawRelation(name, (a, b), None, (source, target), times, directed=directed)
        )
    return relations, notes + table.notes + counts


def triple_columns(table: Table, settings: TripleTable) -> list[str | None]:
    """The columns of the head, the relation and the tail."""
    return [
        getattr(settings, k) or find_column(table, names) for k, names in TRIPLE_COLUMNS.items()
    ]


def _read_end(
    table: Table, column: str, known: Mapping[str, pa.Array]
) -> tuple[pa.Array, np.ndarray]:
    """The names in a column, and each one's place among the `known` roles, or one past them."""
    names = read_training_ids(table, column, ())
    if (empty := is_empty(names)).any():
        table.refuse(empty, column, "but a triple needs both of its ends.")
    found = np.array([positions_in(names, ids) >= 0 for ids in known.values()])
    if (both := found.sum(axis=0) > 1).any():
        remedy = "Give them different prefixes, or take one role out of data.triples.among."
        table.refuse(both, column, f"the ID of both a user and an item. {remedy}")
    return names, np.where(found.any(axis=0), found.argmax(axis=0), len(known))
