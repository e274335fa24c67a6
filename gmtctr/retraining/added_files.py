"""Writes what was added to a run as files to train on: the folder that data.added names."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.data.added import (
    ABOUT,
    ADDED,
    FORMAT_VERSION,
    KEY,
    RELATION,
    WITHDRAWN,
    event_hashes,
    file_name,
    files_of,
)
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.dataset import Dataset
from gmtctr.data.labels.columns import has_time
from gmtctr.data.schema import ITEM, USER
from gmtctr.inference.scorer import Scorer
from gmtctr.io.cells import TEXT, holds
from gmtctr.io.frames import cell_table
from gmtctr.io.names import plain_name
from gmtctr.io.table import Origin, Table
from gmtctr.live.changes import columns_to_add, is_relation, number_codecs, read_changes
from gmtctr.live.skew import Horizon
from gmtctr.live.store.event_store import EventStore
from gmtctr.storage import cached, file_digest, fingerprint, scratch_folder, write_json

log = logging.getLogger(__name__)

_NUMBER = "#"


def write_added(scorer: Scorer, last: int) -> Path:
    """The added rows that the run was trained on, and its ledger's changes up to `last`.

    Returns a folder in the cache. It has the latest version of each row, and no withdrawn event.
    """
    feed, data, kept = scorer.feed, scorer.dataset.settings, scorer.run.data_folder / ADDED
    kinds = [None, *data.tables, *(RELATION + name for name in data.relations)]
    parts = {
        kind: [_numbered(pq.ParquetFile(file).read(), 0) for file in files_of(kept, kind)]
        for kind in kinds
    }
    left_out, lacking = 0, Counter[str]()
    spelt = partial(_spelt, scorer.dataset, scorer.skew.horizon(), lacking)
    for rows in feed.ledger.rows(feed.start, last):
        left_out += len(rows)
        for kind, places, table in feed.reader.tables(rows, spelt):
            keys = pa.array([rows[place].event_id for place in places], TEXT)
            numbers = [rows[place].number for place in places]
            parts[kind].append(_numbered(table.append_column(KEY, keys), numbers))
            left_out -= len(table)
    if left_out:
        log.warning(f"Warning: {left_out:,} added rows cannot be read, and are not trained on.")
    for column, count in lacking.items():
        log.warning(
            f"Warning: {count:,} added events have no '{column}', so it is not learnt from them. "
            "Send it with negatives too, or its scores will be too high."
        )

    store, holdings = feed.ledger, feed.holdings
    mark = (store.id, last) if isinstance(store, EventStore) else (holdings.store, holdings.last)
    gone = store.withdrawn(last)
    with scratch_folder() as scratch:
        for kind, tables in parts.items():
            standing = _latest(tables, [] if kind else [row.event_id for row in gone])
            for number, table in enumerate(standing):
                pq.write_table(table, scratch / file_name(kind, number))
        changes = [*filter(None, feed.reader.read(gone))]
        ends = (pa.array([c.values[end] for c in changes], TEXT) for end in (USER, ITEM))
        hashes = event_hashes(pa.array([change.key for change in changes], TEXT), *ends)
        if kept.is_dir():
            hashes = np.r_[hashes, pq.ParquetFile(kept / WITHDRAWN).read()[0].to_numpy()]
        pq.write_table(pa.table({"hash": np.unique(hashes)}), scratch / WITHDRAWN)
        about = {"format_version": FORMAT_VERSION, "store": mark[0], "last": mark[1]}
        write_json(scratch / ABOUT, about)
        files = sorted(scratch.iterdir())

        def keep(folder: Path) -> None:
            for file in files:
                file.rename(folder / file.name)

        return cached(ADDED, fingerprint([(f.name, file_digest(f)) for f in files]), keep)


def _numbered(table: pa.Table, numbers: int | list[int]) -> pa.Table:
    """With each row's place in the order of changes."""
    return table.append_column(_NUMBER, [np.full(len(table), numbers, np.int64)])


def _latest(tables: Sequence[pa.Table], withdrawn: Sequence[str]) -> list[pa.Table]:
    """The last row with each key, in one table for each set of columns and types."""
    if not tables:
        return []
    keys = pa.chunked_array(
        [part for table in tables for part in table[KEY].cast(TEXT).chunks], TEXT
    )
    order = np.argsort(np.concatenate([table[_NUMBER] for table in tables]), kind="stable")
    stands = np.empty(len(order), bool)
    stands[order] = ~keys.take(order).to_pandas().duplicated(keep="last").to_numpy()
    stands &= ~holds(pc.is_in(keys.combine_chunks(), pa.array(withdrawn, TEXT)))
    alike, start = defaultdict[pa.Schema, list[pa.Table]](list), 0
    for table in tables:
        own, start = table.filter(stands[start : start + len(table)]), start + len(table)
        if len(own):
            alike[own.schema].append(own)
    joined = (pa.concat_tables(own).sort_by(_NUMBER) for own in alike.values())
    return [table.drop_columns(_NUMBER).combine_chunks() for table in joined]


def _spelt(
    dataset: Dataset, horizon: Horizon, lacking: Counter[str], kind: str | None, table: Table
) -> pa.Table:
    """The rows with their numbers and times typed, and their IDs as the source files spell them.

    Training fits its codecs on the files, and wants one spelling in a column. `lacking` counts the
    events without each further target.
    """
    read_changes(table, dataset, kind, horizon, keep_given=False)  # which refuses the bad rows
    data = dataset.settings
    readers: dict[str, Callable[[Table, str], pa.Array]] = {
        name: partial(_numbers, getattr(codec, "numbers", codec).parse)
        for name, codec in number_codecs(dataset, kind)
    }
    for name, clock in _clocks(dataset, kind).items():
        if not (clock.is_ticks or plain_name(name) in map(plain_name, data.derive)):
            readers[name] = partial(_times, clock)
    readers |= {name: dataset.codecs.ids[own].decode for name, own in _ids(dataset, kind).items()}

    needed, others = columns_to_add(dataset, kind)
    blank = _blank(table, [*needed, *others])
    columns = {
        name: readers.get(name, Table.text)(table if name in table else blank, name)
        for name in dict.fromkeys([*needed, *others])
        if kind or name != data.event_id
    }
    if not kind:
        columns |= _filled_in(dataset, columns)
        for target in data.all_targets[1:]:
            if target.label and target.label not in table:
                lacking[target.label] += len(table)
                columns.pop(target.label, None)  # an absent target differs from an empty one
    return pa.table(columns)


def _blank(table: Table, names: Sequence[str]) -> Table:
    """As many rows as `table`, with nothing in these columns."""
    empty = [(name, [None] * len(table)) for name in {plain_name(n): n for n in names}.values()]
    return cell_table(table.connection, Origin("", len(table)), empty, {}, [], names)


def _filled_in(dataset: Dataset, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """What an event may lack, and a row to train on may not."""
    data, filled = dataset.settings, {}
    if data.weight:
        weight = columns[data.weight].to_numpy(zero_copy_only=False)
        filled[data.weight] = pa.array(np.where(weight >= 0, weight, 1.0))
    if data.position:
        position = columns[data.position].to_numpy(zero_copy_only=False)
        filled[data.position] = pa.array(position, mask=~(position >= 0))
    return filled


def _numbers(parse: Callable[[Table, str], np.ndarray], table: Table, column: str) -> pa.Array:
    numbers = parse(table, column)
    return pa.array(numbers, mask=~np.isfinite(numbers))


def _times(clock: TimeCodec, table: Table, column: str) -> pa.Array:
    stated, times = has_time(table, column), np.zeros(len(table), np.int64)
    if stated.any():
        times[stated] = clock.decode(table.take(stated), column)
    return pa.array(times, pa.timestamp("us"), mask=~stated)


def _clocks(dataset: Dataset, kind: str | None) -> dict[str, TimeCodec]:
    """By column."""
    data, codecs = dataset.settings, dataset.codecs
    found: dict[str | None, TimeCodec | None]
    if kind is None:
        found = {t.label_time: codecs.label_times.get(t.name) for t in data.all_targets}
        found[data.time] = codecs.time
    elif is_relation(kind):
        found = {data.relations[kind.removeprefix(RELATION)].time: codecs.time}
    else:
        found = {
            data.tables[kind].valid_from or data.tables[kind].created: codecs.entity_times.get(kind)
        }
    return {column: clock for column, clock in found.items() if column and clock}


def _ids(dataset: Dataset, kind: str | None) -> dict[str, str]:
    """The node type of each column of IDs."""
    data = dataset.settings
    if kind is None:
        return {column: role for role, column in data.roots.items()}
    if not is_relation(kind):
        return {str(data.tables[kind].key): kind}
    name = kind.removeprefix(RELATION)
    types = next(relation.types for relation in dataset.relations if relation.name == name)
    return dict(zip(data.relations[name].between, types, strict=True))
