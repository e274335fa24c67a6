"""Stores the DataFrames that stand for paths, with only the columns that the settings name."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gmtctr.data.building.click_history import history_column
from gmtctr.data.building.leaving_out import without_forgotten
from gmtctr.data.building.side_tables import user_ends
from gmtctr.data.building.triples import triple_columns
from gmtctr.data.schema import USER, DataSettings, EntityTable, RelationTable, TripleTable
from gmtctr.errors import InputError
from gmtctr.io.finding import find_files
from gmtctr.io.frames import GIVEN, names_read
from gmtctr.io.names import plain_name
from gmtctr.io.query import read_queried
from gmtctr.io.reader import Reader, check_columns, open_reader
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Table
from gmtctr.settings import Settings
from gmtctr.storage import cached, file_digest

FRAMES = "frames"  # their kind in the cache, and their folder in a data set
# It stands in for the columns that are left out, so that rows which differ only there do not become
# duplicates. A table shows no column of such a name.
_ROW = "__index_level_row__"


class _HasData(Protocol):
    @property
    def data(self) -> DataSettings: ...


Job = TypeVar("Job", bound=_HasData)
FindTime = Callable[[Table, DataSettings], str | None]  # the time, where no setting names it


@dataclass(frozen=True)
class _Use:
    """What one section of the settings reads from a path."""

    data: DataSettings
    key: str
    settings: FileSettings
    needed: Sequence[str | None]
    optional: Sequence[str] = ()
    whole: bool = False  # whether every other column is a feature

    def names(self, column: str) -> bool:
        """Whether it reads this column of the table, or of the query's result."""
        named = names_read(filter(None, (*self.needed, *self.optional)), self.data.derive)
        return self.whole or any(f"{n}.".startswith(f"{plain_name(column)}.") for n in named)

    def reads(self, column: str) -> bool:
        if not (query := self.settings.query):
            return self.names(column)
        word = rf"(?<!\w){re.escape(column)}(?!\w)"
        return (self.names(column) and not self.whole) or bool(re.search(word, query, re.I))

    def users(self, table: Table) -> Sequence[str | None]:
        """The columns that hold the IDs of users."""
        data, table_settings = self.data, self.settings
        if isinstance(table_settings, RelationTable):
            return user_ends(table_settings, data)
        if isinstance(table_settings, TripleTable):
            return triple_columns(table, table_settings)[::2] * (USER in table_settings.among)
        if isinstance(table_settings, EntityTable):
            return [table_settings.key] * (self.key == data.key_of(USER))
        return [data.user if table_settings is data else history_column(table, USER, data)]

    def result(self, reader: Reader, file: Path) -> pa.Table:
        rows = read_queried(reader, [[file]], self.settings, [], self.key)[0].to_arrow()
        return rows.select([name for name in rows.column_names if self.names(name)])


def _uses(data: DataSettings) -> Iterator[tuple[str, _Use]]:
    log = [*data.scored_columns, *data.label_columns, *data.outcomes, *data.keep, *data.drop]
    needed = [*log, data.time, data.split.column, data.baseline_score]
    needed += [data.page, data.position, data.weight]
    for path in data.log_paths:
        yield path, _Use(data, "data", data, needed, [data.event_id])
    for name, table in data.tables.items():
        needed = [table.key, table.created, table.valid_from, *(table.features or ())]
        content, whole = (*data.text, *data.vectors), table.features is None
        yield table.path, _Use(data, data.key_of(name), table, needed, content, whole)
    for name, edges in data.relations.items():
        needed = [*edges.between, edges.time, edges.weight]
        yield edges.path, _Use(data, f"data.relations.{name}", edges, needed)
    for key, side in (("data.triples", data.triples), ("data.history", data.history)):
        if side:  # its columns are found by their names
            yield side.path, _Use(data, key, side, [], whole=True)


def with_stored_frames(
    jobs: Mapping[str, Job], find_time: FindTime | None = None
) -> dict[str, Job]:
    """The jobs with files in place of their DataFrames. They share one file for each."""
    files = store_frames([job.data for job in jobs.values()], find_time)

    def moved(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: moved(inner) for key, inner in part.items()}
        if isinstance(part, Settings):
            return part.model_copy(
                update={k: moved(getattr(part, k)) for k in part.model_fields_set}
            )
        return files.get(part, part) if isinstance(part, str) else part

    return moved(dict(jobs)) if files else dict(jobs)


def store_frames(
    described: Sequence[DataSettings], find_time: FindTime | None = None
) -> dict[str, str]:
    """For each path that stands for a DataFrame, a private Parquet file in the cache."""
    uses: dict[str, list[_Use]] = {}
    for path, use in (pair for data in described for pair in _uses(data)):
        if Path(path) in GIVEN and use not in uses.setdefault(path, []):
            uses[path].append(use)
    return {path: str(_stored(Path(path), its_uses, find_time)) for path, its_uses in uses.items()}


def _stored(given: Path, uses: Sequence[_Use], find_time: FindTime | None) -> Path:
    with open_reader({}) as reader:
        table, file = reader.read([given], FileSettings(path=""), []), reader.scratch / given.name
        for use in (use for use in uses if not use.settings.query):
            flat = [name for name in use.needed if name and "." not in name]
            check_columns(table.label, table.columns, flat, use.data.derive)
        rows = whole = table.to_arrow()
        logs = (use.data for use in uses if use.key == "data" and not use.settings.query)
        read = {find_time(table, data) for data in logs} if find_time else set()
        read |= {name for name in rows.column_names if any(use.reads(name) for use in uses)}
        kept = [k for k, name in enumerate(rows.column_names) if name in read]
        if len(kept) < whole.num_columns:
            rows = whole.select(kept).append_column(_ROW, [pd.factorize(table.row_hashes())[0]])
        pq.write_table(rows, file)
        if not all(_reads_alike(reader, use, given, file) for use in uses if use.settings.query):
            pq.write_table(whole, file)

        def keep(folder: Path) -> None:
            file.rename(folder / file.name)

        return cached(FRAMES, file_digest(file)[:20], keep) / file.name


def copy_frame(reader: Reader, file: Path, folder: Path, data: DataSettings) -> None:
    """Copies a stored DataFrame into a data set's `folder`, without the forgotten users' rows."""
    copy = folder / FRAMES / file.parent.name / file.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    if not data.forgotten:
        shutil.copyfile(file, copy)
        return
    table = reader.read([file], FileSettings(path=""), [], keep_blank=True)
    uses = (use for path, use in _uses(data) if file in find_files(path, data.root))
    columns = [name for use in uses for name in use.users(table) if name and name in table]
    kept = without_forgotten(table, columns, data)[0]
    pq.write_table(pq.ParquetFile(file).read().take(kept.positions), copy)


def _reads_alike(reader: Reader, use: _Use, given: Path, stored: Path) -> bool:
    """A query can read columns that it does not name, as with COLUMNS('price_.*')."""
    expected = use.result(reader, given)
    with suppress(InputError):
        return use.result(reader, stored).equals(expected)
    return False
