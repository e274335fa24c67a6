"""Reads files through the user's SELECT, which runs in a database that holds nothing else."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import duckdb
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection as Connection

from gmtctr.errors import InputError
from gmtctr.io.names import plain_name
from gmtctr.io.reader import Reader, folder_columns
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Table

_TABLE_FUNCTIONS = ("unnest", "range", "generate_series", "json_each", "json_tree")
_GROWTH, _ANY_RESULT = 1000, 1_000_000  # a result may have this many rows for each, or in all
_ONLY_LOG = "It can read only the table log, which holds the rows of the files."
_ROW_GROUP = 100_000


def read_queried(
    reader: Reader,
    groups: Sequence[Sequence[Path]],
    settings: FileSettings,
    wanted: Sequence[str],
    key: str = "data",
) -> tuple[Table, list[str]]:
    """The files, or what `settings.query` makes of them; and notes on the query.

    The query runs on each group of files apart, and each result is one origin of the table.
    `key` is the section of settings that messages name.
    """
    if not settings.query:
        return reader.read([file for files in groups for file in files], settings, wanted), []
    key, results, notes = f"{key}.query", [], []
    for files in groups:
        folder = Path(mkdtemp(dir=reader.scratch))
        with _closed_database(reader, folder) as sql, _naming_faults(sql, key):
            _check(sql, settings.query, key)
            source = reader.read(files, settings, folder_columns(files))
            _load(sql, source)
            rows = _run(sql, settings.query, key, max(_GROWTH * len(source), _ANY_RESULT))
            _save(sql, result := folder / "result.parquet")
        results.append(result)
        reader.labels[result] = f"the result of {key} on {source.label}"
        notes += [*source.notes, f"{source.label}: {key} made {rows:,} rows of {len(source):,}."]
    return reader.read(results, FileSettings(path=""), wanted), notes


def _closed_database(reader: Reader, folder: Path) -> Connection:
    """A database that can open no file but those that it spills to, in `folder`."""
    shared = "SELECT name, value FROM duckdb_settings() WHERE name = 'memory_limit'"
    config: dict[str, Any] = dict(reader.connection.sql(shared).fetchall()) | {
        "threads": 1,  # with more, the order of a join's or a group's rows is left to chance
        "temp_directory": str(folder / "spill"),
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
    }
    sql = duckdb.connect(config=config)
    sql.execute(
        """SET TimeZone = 'UTC'; SET enable_progress_bar = false; SELECT setseed(0);
        SET enable_external_access = false; SET lock_configuration = true"""
    )
    return sql


def _check(sql: Connection, query: str, key: str) -> None:
    kinds = [statement.type.name for statement in sql.extract_statements(query)]
    if kinds != ["SELECT"]:
        found = kinds[0] if len(kinds) == 1 else f"{len(kinds)} statements"
        found = "a PIVOT with no list of values after IN" if found == "MULTI" else found
        raise InputError(f"{key} must be one SELECT, not {found}.")
    leaves = sql.execute(
        "SELECT fullkey, atom ->> '$' FROM json_tree(json_serialize_sql(?)) WHERE atom NOT NULL",
        [query],
    ).fetchall()
    for place, value in leaves:
        # A WITH clause may hold other statements, as in DELETE_QUERY_NODE.
        if place == "$.error_message" or (place.endswith(".type") and "_QUERY_NODE" in value):
            raise InputError(f"{key} must be one SELECT, which changes nothing.")
        if place.endswith(".function.function_name") and value.lower() not in _TABLE_FUNCTIONS:
            raise InputError(
                f"{key} cannot select from {value}(). {_ONLY_LOG} Its table functions are "
                f"{', '.join(_TABLE_FUNCTIONS)}."
            )


def _load(sql: Connection, source: Table) -> None:
    for number, rows in enumerate(source.batches()):
        relation = sql.from_arrow(rows)
        relation.insert_into("log") if number else relation.create("log")


def _run(sql: Connection, query: str, key: str, limit: int) -> int:
    """Fills the table `result`, and returns its number of rows."""
    relation = sql.sql(query)
    names = [plain_name(column) for column in relation.columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{key} gives two columns named '{twice}'. Rename or EXCLUDE one.")
    relation.limit(limit + 1).create("result")
    if (rows := sql.table("result").shape[0]) > limit:
        raise InputError(
            f"{key} gives more than {limit:,} rows; the limit is {_GROWTH:,} for each row of the "
            "files. Check the conditions of its joins."
        )
    return rows


def _save(sql: Connection, file: Path) -> None:
    """Writes the table `result`. An interval becomes seconds, as it does in a DataFrame."""
    result, values = sql.table("result"), []
    for position, kind in enumerate(result.types, start=1):
        values.append(f"epoch(#{position})" if kind.id == "interval" else f"#{position}")
    query = f"SELECT {', '.join(values)} FROM result"
    with sql.sql(query).to_arrow_reader(_ROW_GROUP) as batches:
        schema = batches.schema.empty_table().rename_columns(result.columns).schema
        with pq.ParquetWriter(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch.rename_columns(result.columns))


@contextmanager
def _naming_faults(sql: Connection, key: str) -> Iterator[None]:
    try:
        yield
    except duckdb.PermissionException:
        raise InputError(f"{key} names another file. {_ONLY_LOG}") from None
    except (duckdb.OutOfMemoryException, duckdb.IOException, duckdb.InterruptException):
        raise  # `open_reader` explains these
    except duckdb.Error as error:
        cause, hint = str(error).splitlines()[0].rstrip(".!"), ""
        if isinstance(error, duckdb.CatalogException) and "Table" in cause:
            hint = f" {_ONLY_LOG}"
        elif isinstance(error, duckdb.BinderException):
            columns = sql.sql(
                "SELECT column_name || ' ' || column_type FROM (DESCRIBE log) LIMIT 30"
            )
            hint = f" The table log has {', '.join(column for (column,) in columns.fetchall())}."
        raise InputError(f"{key}: {cause}.{hint}") from None
