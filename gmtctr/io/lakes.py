"""Reads the live rows of a Delta or an Iceberg table, as Parquet parts in the cache.

The tables' libraries open only local copies, so they need no credentials of their own.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gmtctr.errors import InputError
from gmtctr.extras import needs_extra
from gmtctr.storage import PRIVATE, access_of, cached, file_digest, fingerprint, scratch_folder
from gmtctr.storage.mirror import Mirror, fetched
from gmtctr.storage.objects import Objects, located, url_of

Value = TypeVar("Value")
_LOG, _METADATA = "_delta_log", ".metadata.json"
_PART_ROWS = 1_000_000
_pins = ContextVar[dict[tuple[str, str], Any] | None]("pins", default=None)


@contextmanager
def pinned(versions: Mapping[str, int] = {}) -> Iterator[None]:
    """Meanwhile, each table keeps its `versions` or its first one, whatever is committed to it."""
    given = {("version", address): version for address, version in versions.items()}
    token = _pins.set(given | (_pins.get() or {}))
    try:
        yield
    finally:
        _pins.reset(token)


def pinned_value(kind: str, address: str, find: Callable[[], Value]) -> Value:
    """What `find` gave when it was first asked, within `pinned`."""
    if (pins := _pins.get()) is None:
        return find()
    if (kind, address) not in pins:
        pins[kind, address] = find()
    return pins[kind, address]


def table_versions(paths: Iterable[str], root: str | None = None) -> dict[str, int]:
    """The version that is read of each table among `paths`, by its URL or absolute path."""
    found = {address: _commit(address) for address in (located(path, root) for path in paths)}
    return {address: commit[1] for address, commit in found.items() if commit}


def live_parts(address: str) -> list[Path]:
    """The rows of the table at `address`, oldest first. Nothing, if no table is there."""
    if not (commit := _commit(address)):
        return []
    table, version, name = commit
    is_delta = name.startswith(_LOG)

    def export(folder: Path) -> None:
        try:
            _write_parts(_delta(table, version) if is_delta else _iceberg(table, name), folder)
        except Exception as error:  # each library has many of its own
            if isinstance(error, InputError) or getattr(error, "errno", None):
                raise
            raise InputError(f"{address} cannot be read: {str(error).splitlines()[0]}") from None

    def find() -> list[Path]:
        key = fingerprint(table, name, file_digest(fetched(f"{table}/{name}")))
        access = PRIVATE if url_of(table) else access_of(Path(table), Path(table, name))
        return sorted(cached("tables", key, export, __file__, access).glob("*.parquet"))

    parts = pinned_value("parts", address, find)
    return parts if parts[0].exists() else find()  # another table may have taken its room


def refuse_piece_of_table(address: str, folders: Iterable[Path]) -> None:
    """Refuses a folder or a pattern if any of its `folders` is a table, or lies in one."""
    above = {
        str(parent)
        for folder in folders
        for parent in (folder, *folder.parents)
        if "/" in parent.as_posix()
    }
    for folder in map(located, sorted(above)):
        is_table = False
        with suppress(InputError):  # the user may not list all that lies above
            is_table = bool(_commits(folder))
        if is_table:
            raise InputError(
                f"{address} has files of the table {folder}, which also hold deleted and replaced "
                "rows. Name that table alone, and pick its rows with a query."
            )


def _commit(address: str) -> tuple[str, int, str] | None:
    """A table, its version to read, and the file that made that one. TABLE@v3 names a version."""
    if named := re.fullmatch(rf"(.*)/(metadata/v?(\d+)[^/]*{_METADATA})", address):
        return named[1], int(named[3]), named[2]
    named = re.fullmatch(r"(.*)@v(\d+)", address)
    if not (commits := _commits(table := named[1] if named else address)):
        return None
    version = pinned_value("version", address, lambda: int(named[2]) if named else max(commits)[0])
    if not (names := [name for number, name in commits if number == version]):
        raise InputError(f"{table} has no version {version}. Its latest is {max(commits)[0]}.")
    if len(names) > 1:
        raise InputError(
            f"Only its catalog knows whether {table} is at {' or '.join(names[:2])}. Give the "
            "current metadata file as the path."
        )
    return table, version, names[0]


def _commits(table: str) -> list[tuple[int, str]]:
    """The number and the file of each version. A folder that is no table has none."""

    def names(folder: str) -> Iterable[str]:
        if not url_of(table):
            return [file.name for file in Path(table, folder).glob("*")]
        return [] if (objects := Objects(f"{table}/{folder}")).is_web else objects.versions()

    def find() -> list[tuple[int, str]]:
        for folder, form in ((_LOG, r"(\d+)\.json"), ("metadata", rf"v?(\d+)[^/]*{_METADATA}")):
            matches = filter(None, (re.fullmatch(form, name) for name in names(folder)))
            if found := [(int(match[1]), f"{folder}/{match[0]}") for match in matches]:
                return found
        return []

    return pinned_value("commits", table, find)


def _delta(address: str, version: int) -> Iterator[pa.Table]:
    with needs_extra("delta", f"The Delta table {address}"):
        from deltalake import DeltaTable, QueryBuilder
    if mirror := Mirror(address) if url_of(address) else None:
        mirror.fetch(lambda name: name.startswith(_LOG) or name.endswith(".bin"))  # deletions
    table = DeltaTable(mirror.path if mirror else address, version)
    files = pa.table(table.get_add_actions(flatten=True)).to_pandas()
    if mirror:
        mirror.fetch(set(map(unquote, files["path"])).__contains__)
    schema = pa.schema(table.schema().to_arrow())
    query = QueryBuilder({"datafusion.execution.target_partitions": "1"}).register("t", table)
    # One scan gives the files in the order of `files`, the newest first. They are reordered.
    with scratch_folder() as scratch:
        with pa.ipc.new_file(scratch / "rows", schema) as spill:
            for batch in query.execute("SELECT * FROM t"):
                spill.write(pa.record_batch(batch).cast(schema))
        rows = pa.ipc.open_file(pa.memory_map(str(scratch / "rows"))).read_all()
        deleted = files.filter(regex=r"^deletion_vector\.cardinality$").sum(axis=1)
        files["rows"] = files["num_records"] - deleted
        if files["rows"].sum(skipna=False) == len(rows) > 0:  # a writer may leave the counts out
            files["start"] = files["rows"].cumsum() - files["rows"]
            spans = files.sort_values(["modification_time", "path"])[["start", "rows"]]
            rows = pa.concat_tables(rows.slice(*span) for span in spans.to_numpy(int))
        yield from (rows.slice(start, _PART_ROWS) for start in range(0, len(rows) or 1, _PART_ROWS))


def _iceberg(address: str, metadata: str) -> Iterator[pa.Table]:
    with needs_extra("iceberg", f"The Iceberg table {address}"):
        from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO
        from pyiceberg.table import StaticTable
    table = StaticTable.from_metadata(str(fetched(f"{address}/{metadata}")))
    mirror = Mirror(address) if url_of(address) else None
    home = table.location().rstrip("/") + "/"  # of the paths in it, though it may have been moved

    class Copies(PyArrowFileIO):
        def new_input(self, location: str) -> Any:
            if location.startswith(home):
                location = str(Path(mirror.path if mirror else address, location[len(home) :]))
            return super().new_input(str(fetched(location.removeprefix("file:"))))

    if mirror:
        mirror.fetch(lambda name: name.startswith("metadata/") and name.endswith(".avro"))
    table.io, snapshot = Copies(), table.current_snapshot()
    manifests = snapshot.manifests(table.io) if snapshot else []
    entries = chain(*(manifest.fetch_manifest_entry(table.io) for manifest in manifests))
    age = {entry.data_file.file_path: entry.sequence_number or 0 for entry in entries}
    if mirror:
        mirror.fetch(lambda name: home + name in age)
    scan, schema = table.scan(), table.schema().as_arrow()
    reader = ArrowScan(table.metadata, table.io, table.schema(), scan.row_filter)
    yield schema.empty_table()
    for task in sorted(scan.plan_files(), key=lambda task: age[task.file.file_path]):
        yield reader.to_table([task]).cast(schema)


def _write_parts(pieces: Iterable[pa.Table], folder: Path) -> None:
    total = 0

    def number(piece: pa.Table) -> int:
        nonlocal total
        total += len(piece)
        return (total - len(piece)) // _PART_ROWS

    for part, members in groupby(pieces, number):
        pq.write_table(
            pa.concat_tables(members).combine_chunks(), folder / f"part-{part:05}.parquet"
        )
