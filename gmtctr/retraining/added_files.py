"""Writes what was added to a run as files to train on: the folder that data.added names."""

import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.data.added import ADDED, KEY, MERGES, ORDER, Intake, file_name, files_of
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.dataset import Dataset
from gmtctr.data.identity import are_forgotten, identities, text_hashes
from gmtctr.data.labels.columns import has_time
from gmtctr.data.labels.events import line_kinds
from gmtctr.data.row_columns import columns_to_add, id_columns, is_relation, number_columns
from gmtctr.data.rows import decode_rows
from gmtctr.data.schema import ITEM, RELATION, USER, DataSettings
from gmtctr.data.times import parse_duration
from gmtctr.inference.scorer import Scorer
from gmtctr.io.cells import TEXT, blank_text
from gmtctr.io.frames import cell_table
from gmtctr.io.names import plain_name
from gmtctr.io.table import Origin, Table
from gmtctr.live.skew import Horizon
from gmtctr.live.store.database import SqliteFile
from gmtctr.live.store.event_store import StoreHead
from gmtctr.retraining.planning import last_time
from gmtctr.storage import cached, file_digest, fingerprint, scratch_folder

log = logging.getLogger(__name__)


def write_added(scorer: Scorer, head: StoreHead, data: DataSettings) -> Path:
    """The added rows that the run was trained on, and its store's changes up to `head`.

    Returns a folder in the cache. It has no withdrawn event, and no row that the settings `data` of
    the new run forget or find too old.
    """
    feed, dataset, earlier = scorer.feed, scorer.dataset, scorer.run.data_folder / ADDED
    kinds = [None, *dataset.settings.tables, *(RELATION + n for n in dataset.settings.relations)]
    parts = {k: [pq.ParquetFile(file).read() for file in files_of(earlier, k)] for k in kinds}
    stamps = _read_store(scorer, head.last, parts)
    withdrawn = [rows["identity"] for rows in feed.reader.read(feed.store.removals(head.last)[0])]
    is_journal = isinstance(database := feed.store.database, SqliteFile) and database.is_journal
    owners = {"context": dataset.codecs.context, "outcome": dataset.codecs.outcomes}
    intake = Intake(
        feed.intake.store if is_journal else feed.store.id,
        head.last,
        head.stamp,
        np.sort(np.r_[feed.intake.stamps, np.array(stamps, np.int64)]),
        np.unique(np.concatenate([feed.intake.withdrawn, *withdrawn])),
        {
            owner: {name: codec for name, codec in codecs.items() if codec.kind != "vector"}
            for owner, codecs in (owners | dataset.codecs.features).items()
        },
    )
    with scratch_folder() as scratch:
        intake.save(scratch)
        for kind, tables in parts.items():
            stand = _standing(scorer, kind, tables, intake, data) if tables else np.zeros(0, bool)
            for number, table in enumerate(_by_schema(tables, stand)):
                pq.write_table(table, scratch / file_name(kind, number))
        files = sorted(scratch.iterdir())

        def keep(folder: Path) -> None:
            for file in files:
                shutil.copy(file, folder)

        return cached(ADDED, fingerprint([(f.name, file_digest(f)) for f in files]), keep)


def _read_store(scorer: Scorer, last: int, parts: dict[str | None, list[pa.Table]]) -> list[int]:
    """Adds the rows that the run has not taken in to `parts`, and returns their stamps."""
    feed, stamps, left_out, lacking = scorer.feed, list[int](), 0, Counter[str]()
    typed = partial(_to_source_types, scorer.dataset, scorer.skew.horizon(), lacking)
    held = (
        table[ORDER]
        for tables_of in parts.values()
        for table in tables_of
        if ORDER in table.column_names
    )
    start = 1 + max((pc.max(order).as_py() for order in held), default=0)
    for changes in feed.untaken(0, last):
        left_out += sum(change.is_row for change in changes)
        for kind, places, table in feed.reader.tables(changes, typed):
            of_kind = [changes[place] for place in places]
            order = start + np.array(places)
            table = table.append_column(KEY, pa.array([c.key for c in of_kind], TEXT))
            table = table.append_column(MERGES, pa.array([c.corrected is False for c in of_kind]))
            parts[kind].append(table.append_column(ORDER, pa.array(order)))
            stamps += [change.stamp for change in of_kind]
        start += len(changes)
    if left_out := left_out - len(stamps):
        log.warning(f"Warning: {left_out:,} added rows cannot be read, and are not trained on.")
    for column, count in lacking.items():
        log.warning(
            f"Warning: {count:,} added events have no '{column}', so it is not learnt from them. "
            "Send it with negatives too, or its scores will be too high."
        )
    return stamps


def _standing(
    scorer: Scorer, kind: str | None, tables: Sequence[pa.Table], intake: Intake, data: DataSettings
) -> np.ndarray:
    """Which rows of these tables, end to end, the new run keeps."""
    dataset, count = scorer.dataset, sum(map(len, tables))

    def text(column: str | None) -> pa.Array:
        if column is None:
            return blank_text(count)
        return pa.concat_arrays([table[column].cast(TEXT).combine_chunks() for table in tables])

    stands = np.ones(count, bool)
    for column, node_type in id_columns(dataset, kind).items():
        stands &= ~are_forgotten(text(column), data.forgotten if node_type == USER else ())
    if kind:  # Only the last version of an entity counts.
        orders = (t[ORDER] if ORDER in t.column_names else np.full(len(t), -1) for t in tables)
        order = np.argsort(np.concatenate(list(orders)), kind="stable")
        stands[order] &= ~text(KEY).take(order).to_pandas().duplicated(keep="last").to_numpy()
        return stands
    names = text_hashes(text(KEY), *(text(dataset.settings.roots.get(r)) for r in (USER, ITEM)))
    columns = list(filter(None, (dataset.settings.time, dataset.settings.event)))
    with scorer.feed.reader.connection() as sql:
        cells = [(name, text(name).to_pylist()) for name in columns]
        table = cell_table(sql, Origin("", count), cells, {}, [], columns)
        kinds = line_kinds(table, dataset.settings)
        time = dataset.clock.decode(table, columns[0]) if data.max_age and dataset.clock else None
    stands &= ~np.isin(identities(names, kinds), intake.withdrawn)
    if data.max_age and time is not None:
        newest = time.max(where=stands, initial=last_time(dataset))
        stands &= time > newest - parse_duration(data.max_age)
    return stands


def _by_schema(tables: Sequence[pa.Table], stands: np.ndarray) -> list[pa.Table]:
    """The rows that stand, in one table for each set of columns and types."""
    alike, start = defaultdict[pa.Schema, list[pa.Table]](list), 0
    for table in tables:
        kept, start = table.filter(stands[start : start + len(table)]), start + len(table)
        if len(kept):
            alike[kept.schema].append(kept)
    return [pa.concat_tables(alike_tables).combine_chunks() for alike_tables in alike.values()]


def _to_source_types(
    dataset: Dataset, horizon: Horizon, lacking: Counter[str], kind: str | None, table: Table
) -> pa.Table:
    """The rows with their numbers and times typed, and their IDs as the source files spell them.

    Training fits its codecs on the files, and wants one spelling in a column. `lacking` counts the
    events without each further target.
    """
    data, rows = dataset.settings, decode_rows(table, dataset, kind)  # which refuses the bad rows
    if not kind:
        horizon.refuse_later(table, rows, data)
    readers: dict[str, Callable[[Table, str], pa.Array]] = {
        name: partial(_numbers, codec.parse)
        for name, codec in number_columns(dataset, kind).items()
    }
    for name, clock in _clocks(dataset, kind).items():
        if not (clock.is_ticks or plain_name(name) in map(plain_name, data.derive)):
            readers[name] = partial(_times, clock)
    readers |= {
        name: dataset.codecs.ids[role].decode for name, role in id_columns(dataset, kind).items()
    }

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
    return pa.array(times, pa.timestamp("us", clock.zone and "UTC"), mask=~stated)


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
