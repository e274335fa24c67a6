"""Reads a knowledge graph as relations.

Each of the most frequent kinds of triple is a relation of its own. The other kinds share one
relation for each pair of node types, so that any number of kinds costs no more than a few.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from gmtctr.data.building.examples import RawLog
from gmtctr.data.building.leaving_out import without_forgotten
from gmtctr.data.building.side_tables import RawRelation, find_column, find_times
from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.lookup import compacted, paired, positions_in
from gmtctr.data.schema import (
    ENTITY,
    ITEM,
    TRIPLE_COLUMNS,
    TRIPLES,
    USER,
    DataSettings,
    TripleTable,
)
from gmtctr.errors import InputError
from gmtctr.io.cells import is_empty, matches
from gmtctr.io.finding import find_files
from gmtctr.io.query import read_queried
from gmtctr.io.reader import Reader
from gmtctr.io.table import Table

OWN_KINDS = 6
_FEW = 15  # triples, which may name users by chance


def read_triples(
    reader: Reader, data: DataSettings, ids: Mapping[str, pa.Array], log: RawLog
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
    time = find_times(table, settings.time, data, log)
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
    if USER not in settings.among and not data.is_known("triples"):
        _refuse_users(table, (head, tail), (heads, tails), positions_in(text, kinds), log)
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


def _refuse_users(
    table: Table, columns: Sequence[str], ends: Sequence[pa.Array], kind: np.ndarray, log: RawLog
) -> None:
    """Stops at a kind of triple that is about users. As entities they would escape the audit.

    Numbers may be users' IDs by chance, and so count only if they also pair up as the log's do.
    """
    users, items = log.ids[USER], log.ids[ITEM]
    for column, near, far in zip(columns, ends, ends[::-1], strict=True):
        user, item = positions_in(near, users.dictionary), positions_in(far, items.dictionary)
        is_user = (
            (user >= 0) & ~matches(near, r"^\d+$") & (positions_in(near, items.dictionary) < 0)
        )
        least = np.bincount(kind).clip(2 * _FEW) / 2
        found = is_user & (np.bincount(kind, is_user) > least)[kind]
        if (could_be := (user >= 0) & (item >= 0)).any():
            logged = np.unique(paired(users.indices.to_numpy(), items.indices.to_numpy()))
            is_logged = could_be & np.isin(paired(user, item), logged)
            least = least * (1 + len(logged) / len(users.dictionary) / len(items.dictionary))
            found |= is_logged & (np.bincount(kind, is_logged) > least)[kind]
        if found.any():
            remedy = "Add data.triples.among=[user,item]. If it is not, add triples to data.known."
            table.refuse(found, column, f"which seems to be a user of the log. {remedy}")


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
