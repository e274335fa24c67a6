"""Erases users from a store, and finds the runs and cache entries that still hold them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.data.identity import are_forgotten
from gmtctr.data.row_columns import id_columns
from gmtctr.data.schema import USER
from gmtctr.io.cells import TEXT
from gmtctr.io.names import plain_name
from gmtctr.io.table import Table
from gmtctr.live.store.event_store import EventStore
from gmtctr.live.store.location import open_store
from gmtctr.live.store.tables import FORGOTTEN, Change
from gmtctr.live.store.upkeep import delete
from gmtctr.live.stored_rows import RowReader
from gmtctr.storage import read_json


def erase(store: EventStore, reader: RowReader, users: Sequence[int]) -> int:
    """Erase the rows of the users with these hashes, and refuse theirs from now on.

    Returns the number of rows. Only their IDs are decoded, so a row that is unreadable goes too.
    """
    dataset, known = reader.dataset, store.forgotten()
    if new := sorted(set(users) - set(known)):
        with store.writing() as (sql, head):
            store.mark(sql, head, FORGOTTEN, list(map(str, new)))

    def are_theirs(kind: str | None, table: Table) -> np.ndarray:
        found = np.zeros(len(table), bool)
        for column, node_type in id_columns(dataset, kind).items():
            if node_type == USER:
                found |= are_forgotten(dataset.codecs.ids[USER].decode(table, column), users)
        return found

    def doomed(changes: list[Change]) -> np.ndarray:
        found = np.zeros(len(changes), bool)
        for _, places, theirs in reader.tables(changes, are_theirs):
            found[places] = theirs
        return found

    count = delete(store, store.head().last, doomed)
    store.database.erase_deleted()
    return count


def forgotten_in_store_of(run: Path) -> list[int]:
    """The hashes of the users whom the run's default store has forgotten."""
    with closing(open_store(None, run.resolve(), None)) as store:
        return store.forgotten()


def holders(folders: Iterable[Path], ids: Sequence[str], column: str) -> Iterator[Path]:
    """The runs or cache entries that list one of the users, or have rows with one in `column`."""
    for folder in folders:
        files = [(file, "id") for file in folder.glob("data*/entities/*/ids.parquet")]
        files += [(file, "id") for file in folder.glob("entities/*/ids.parquet")]
        files = [pair for pair in files if _lists_users(pair[0])]
        rows = (file for name in ("*.parquet", "data*/frames/*/*") for file in folder.glob(name))
        files += [(file, column) for file in rows]
        if any(_has_one_of(file, name, ids) for file, name in files):
            yield folder


def _lists_users(file: Path) -> bool:
    types = read_json(file.parents[2] / "dataset.json")["types"]
    return types[int(file.parent.name)] == USER


def _has_one_of(file: Path, column: str, ids: Sequence[str]) -> bool:
    with suppress(OSError, pa.ArrowException), pq.ParquetFile(file) as table:
        names = [name for name in table.schema_arrow.names if plain_name(name) == column]
        parts = (part[0].cast(TEXT) for part in table.iter_batches(columns=names) if names)
        return any(pc.any(pc.is_in(part, pa.array(ids, TEXT))).as_py() for part in parts)
    return False
