"""Loads JSON Lines, or one JSON array. Each key is a column, and so is each key of an object."""

import glob
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection as Connection

from gmtctr.errors import InputError
from gmtctr.io.layout import MAX_DEPTH, MAX_LINE, check_width, line_too_long
from gmtctr.io.part import Column, FilePart
from gmtctr.io.table import Origin, stream

MAX_FIELDS = 1000  # with more keys, an object is a map, whose keys do not become columns
ANY_CELLS, CELLS_PER_BYTE = 10**7, 20  # a table may have either many cells, whatever is in them
_BATCH = 2**22  # characters, and also cells

_Record = dict[str, Any]
_Path = tuple[str, ...]
_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass
class _Key:
    """What has been seen under a key. Its text, lists and floats are stored apart."""

    number: int
    has_lists: bool = False
    has_floats: bool = False
    fields: int = 0  # the keys of its objects, at any depth


def load_json(sql: Connection, name: str, text: Path, label: str) -> FilePart:
    """Fills the table `name` from a Parquet file for each batch of records."""
    keys: dict[_Path, _Key] = {}
    files, rows, width = list[Path](), 0, 0
    for records in _batches(_records(sql, text, label)):
        names = dict.fromkeys(chain.from_iterable(records))
        rows, width = rows + len(records), len({path[0] for path in keys}.union(names))
        check_width(label, width)
        if rows * width > max(ANY_CELLS, CELLS_PER_BYTE * text.stat().st_size):
            raise InputError(
                f"{label} has {width:,} different keys, of which each line has only a few; the "
                f"limit is {CELLS_PER_BYTE} cells for each byte. Put such keys inside one object."
            )
        try:
            arrays = dict(_arrays(records, (), keys), row=pa.nulls(len(records), pa.int8()))
        except UnicodeError:
            raise InputError(
                f"{label} has a \\u escape that is half a character. Mend it."
            ) from None
        files.append(text.with_suffix(f".{len(files)}.parquet"))
        pq.write_table(pa.table(arrays), files[-1], write_statistics=False, store_schema=False)
    if not keys:
        raise InputError(f"{label} is empty.")
    kept = {p: key for p, key in keys.items() if len(p) == 1 or keys[p[:1]].fields <= MAX_FIELDS}
    check_width(label, len(kept))
    objects, columns, values = {path[:-1] for path in kept}, [], list[str]()
    for path, key in kept.items():
        n, kind = key.number, "VARCHAR[]" if key.has_lists else "VARCHAR"
        value = f"coalesce(l{n}, if(t{n} IS NULL, NULL, [t{n}]))" if key.has_lists else f"t{n}"
        floats = f"f{n}" if key.has_floats and not key.has_lists else None
        values += filter(None, [f"{value} AS v{n}", floats])
        columns.append(
            Column(".".join(path), f"v{n}", kind, floats, len(path) > 1, path in objects)
        )
    sql.execute(
        f"CREATE TABLE {name} AS SELECT {', '.join(values)} "
        "FROM read_parquet(?, union_by_name = true, hive_partitioning = false)",
        [[glob.escape(str(file)) for file in files]],
    )
    for file in (text, *files):
        file.unlink()
    return FilePart(sql, name, Origin(label, rows), columns)


def _records(sql: Connection, text: Path, label: str) -> Iterator[tuple[_Record, int]]:
    """Each object, with its length in characters."""
    with text.open(encoding="utf-8") as file:
        is_array = file.read(1000).lstrip().startswith("[")
    unit = "item" if is_array else "line"
    for number, source in enumerate(_items(sql, text) if is_array else _lines(text, label), 1):
        if source.isspace():
            continue
        if source.count("[") + source.count("{") > MAX_DEPTH and _depth(source) > MAX_DEPTH:
            raise InputError(
                f"{label}, {unit} {number}: nested deeper than the limit, {MAX_DEPTH}."
            )
        try:
            record = json.loads(source)
        except ValueError:
            record = None
        if type(record) is not dict:
            remedy = "Mend or remove it." if is_array else "Write one whole object on each line."
            raise InputError(f"{label}, {unit} {number}: not a JSON object. {remedy}")
        if number == 1 and not is_array and _holds_columns(record) and _is_alone(source, text):
            raise InputError(
                f"{label} is one object that holds the whole table. Write an object for each row, "
                "as pandas does with to_json(orient='records')."
            )
        yield record, len(source)


def _holds_columns(record: _Record) -> bool:
    """Whether each of its values is a list, or an object whose keys number rows."""
    return bool(record) and all(
        type(value) is list or (type(value) is dict and "".join(value).isdigit())
        for value in record.values()
    )


def _is_alone(line: str, text: Path) -> bool:
    return text.stat().st_size <= len(line.encode()) + 1


def _items(sql: Connection, text: Path) -> Iterator[str]:
    sql.execute(
        "CREATE OR REPLACE TABLE items AS SELECT coalesce(json::VARCHAR, 'null') "
        "FROM read_json_objects(?, format = 'array')",
        [glob.escape(str(text))],
    )
    for batch in stream(sql, "FROM items", 2048):
        yield from batch[0].to_pylist()


def _lines(text: Path, label: str) -> Iterator[str]:
    with text.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), b""), start=1):
            if len(line) > MAX_LINE:
                raise line_too_long(label, number)
            yield line.decode()


def _depth(source: str) -> int:
    marks = re.findall(r"[][{}]", re.sub(r'"(?:[^"\\]++|\\.)*+"?', "", source))
    return max(accumulate(1 if mark in "[{" else -1 for mark in marks), default=0)


def _batches(records: Iterable[tuple[_Record, int]]) -> Iterator[list[_Record]]:
    batch, names, size = [], set[str](), 0
    for record, length in records:
        batch.append(record)
        names.update(record)
        size += length
        if size > _BATCH or len(batch) * len(names) > _BATCH:
            yield batch
            batch, names, size = [], set(), 0
    if batch:
        yield batch


def _arrays(
    records: Sequence[_Record], above: _Path, keys: dict[_Path, _Key]
) -> Iterator[tuple[str, pa.Array]]:
    """The stored columns of these objects, which stand under the keys `above`."""
    paths = [(*above, name) for name in dict.fromkeys(chain.from_iterable(records))]
    if above:
        keys[above[:1]].fields += sum(path not in keys for path in paths)
        if keys[above[:1]].fields > MAX_FIELDS:
            return
    for path in paths:
        keys.setdefault(path, _Key(len(keys)))
    for path in paths:
        key, name = keys[path], path[-1]
        values = [record.get(name) for record in records]
        kinds = set(map(type, values)) - {type(None)}
        yield f"t{key.number}", _texts(values, kinds)
        if list in kinds:
            key.has_lists = True
            lists = [list(map(_text, value)) if type(value) is list else None for value in values]
            yield f"l{key.number}", pa.array(lists, pa.list_(pa.string()))
        if float in kinds:  # these tell the number 1.234 from the text "1.234"
            key.has_floats = True
            floats = [value if type(value) is float else None for value in values]
            yield f"f{key.number}", pa.array(floats, pa.float64(), from_pandas=True)
        if dict in kinds:
            yield from _arrays([v if type(v) is dict else {} for v in values], path, keys)


def _texts(values: list[Any], kinds: set[type]) -> pa.Array:
    """The values that are not lists, as text."""
    if kinds in ({str}, {int}, {bool}):
        with suppress(OverflowError):
            return pa.array(values).cast(pa.string())
    return pa.array([None if type(v) is list else _text(v) for v in values], pa.string())


def _text(value: Any) -> str | None:
    if type(value) is float:
        return repr(value) if value == value else None  # pandas and Python write NaN for no value
    return value if value is None or type(value) is str else _as_json(value)
