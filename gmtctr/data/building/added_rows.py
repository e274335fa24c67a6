"""Joins the rows of data.added to those of the source files, in one table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.data.added import KEY, MERGES, ORDER, files_of
from gmtctr.data.schema import DataSettings
from gmtctr.io.cells import TEXT, Cells, View
from gmtctr.io.chunks import spans, taken
from gmtctr.io.names import plain_name
from gmtctr.io.reader import Reader
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Table


@dataclass(frozen=True)
class JoinedTable(Table):
    """The rows of the files, and then the added rows."""

    parts: tuple[Table, ...] = ()
    # By the plain name of a column: for each row, the version of its event that gives that cell.
    sources: Mapping[str, np.ndarray] = field(default_factory=dict)

    def text(self, column: str) -> pa.Array:
        return Table.text(self.sources_of(column), column)

    def typed(self, column: str, view: View, absent: float) -> tuple[pa.Array, np.ndarray]:
        return Table.typed(self.sources_of(column), column, view, absent)

    def sources_of(self, column: str) -> "JoinedTable":
        if (source := self.sources.get(plain_name(column))) is None:
            return self
        return replace(self, picked=taken(source, self.positions), sources={})

    def versions(self) -> tuple[np.ndarray, np.ndarray]:
        """The ORDER of each row, which is -1 in the files, and whether it MERGES."""
        files, added = self.parts
        order, merges = np.zeros(len(added), np.int64), np.zeros(len(added), bool)
        if ORDER in added:
            order = added.given(ORDER).fill_null(0).to_numpy()
            merges = added.given(MERGES).fill_null(False).to_numpy(zero_copy_only=False)
        at = np.maximum(self.positions - len(files), -1)
        return np.append(order, -1)[at], np.append(merges, True)[at]

    def _derived(self, column: str) -> pa.Array:
        """Added rows hold a derived column itself, since they need not have its source."""
        text = pa.concat_arrays([part.text(column) for part in self.parts])
        return text if self.picked is None else taken(text, self.picked)


def with_added(reader: Reader, table: Table, data: DataSettings, kind: str | None) -> Table:
    """The rows of the files, and then the added events, or the added rows of this `kind`."""
    if not (files := files_of(data.added, kind)):
        return table
    added = reader.read(files, FileSettings(path=""), [KEY])
    slots, headers = dict(table.slots), dict(table.headers)
    theirs = {slot: added.slots.get(name) for name, slot in slots.items()}
    if not kind:
        slot = slots.setdefault(plain_name(data.event_id), "event_id")
        theirs[slot] = added.slots[KEY]
        headers.setdefault(slot, data.event_id)

    def cells(slot: str, rows: int) -> Iterator[Cells]:
        for part, column in ((table, slot in table.slots.values() and slot), (added, theirs[slot])):
            sizes = (span.stop - span.start for span in spans(len(part)))
            yield from (
                part.cells(column, rows) if column else (Cells([pa.nulls(size)]) for size in sizes)
            )

    keys, start, origins = added.text(KEY), 0, list(table.origins)
    for origin in added.origins:  # a message names an added row by its ID
        names, start = _Names(keys[start : start + origin.rows]), start + origin.rows
        label = f"the added rows of '{kind}'" if kind else "the added events"
        origins.append(replace(origin, label=label, lines=names, added=True))  # type: ignore[arg-type]
    view = _view(table, added, theirs)
    return JoinedTable(
        table.connection, view, slots, headers, origins, table.derive, cells,
        fields=table.fields, objects=table.objects, parts=(table, added),
    )  # fmt: skip


@dataclass(frozen=True)
class _Names:
    keys: pa.Array

    def __getitem__(self, row: int) -> str:
        return repr(self.keys[row].as_py()[:60])


def _view(table: Table, added: Table, theirs: dict[str, str | None]) -> str:
    """Both tables under the slots of the first. A column of two types becomes text."""
    sql, name = table.connection, f"{table.name}_and_{added.name}"
    types = [
        dict(zip(r.columns, r.types, strict=True))
        for r in (sql.table(t.name) for t in (table, added))
    ]
    first, second = [], []
    for slot, other in theirs.items():
        both = slot in types[0] and other
        cast = "::VARCHAR" if both and types[0][slot] != types[1][str(other)] else ""
        first.append(f"{slot if slot in types[0] else 'NULL'}{cast} AS {slot}")
        second.append(f"{other or 'NULL'}{cast} AS {slot}")
    sql.execute(
        f"CREATE VIEW {name} AS SELECT {', '.join(first)} FROM {table.name} "
        f"UNION ALL SELECT {', '.join(second)} FROM {added.name}"
    )
    return name


def are_added(table: Table) -> np.ndarray:
    return table.positions >= sum(origin.rows for origin in table.origins if not origin.added)


def absent_targets(table: Table, data: DataSettings) -> dict[str, np.ndarray]:
    """By further target, the added events that came without it. They are in files of their own."""
    if not isinstance(table, JoinedTable):
        return {}
    held = [set(map(plain_name, pq.read_schema(file).names)) for file in files_of(data.added, None)]
    found, files = {}, [False] * (len(table.origins) - len(held))
    for target in data.all_targets[1:]:
        if target.label and any(lacks := [plain_name(target.label) not in names for names in held]):
            origins = table.origin_of(table.sources_of(target.label).positions)
            found[target.name] = np.array(files + lacks)[origins]
    return found


def not_replaced(table: Table, ids: pa.Array, times: np.ndarray | None = None) -> np.ndarray:
    """Which rows of an entity table stay: all but the files' rows for an added ID and time."""
    if not (added := are_added(table)).any():
        return ~added
    if times is not None:
        ids = pc.binary_join_element_wise(pa.array(times).cast(TEXT), ids, pa.scalar(" ", TEXT))
    return added | ~pc.is_in(ids, ids.filter(added)).to_numpy(zero_copy_only=False)
