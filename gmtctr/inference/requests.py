"""One user's candidates, as a request gives them, and their rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import Impressions
from gmtctr.data.new_rows import impressions_of, next_time
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.errors import InputError
from gmtctr.inference.unknowns import Unknowns
from gmtctr.io.cells import TEXT
from gmtctr.io.frames import Shared, cell_table, check_repeated, names_read, source_of
from gmtctr.io.names import plain_name
from gmtctr.io.table import Origin, Table
from gmtctr.live.state import LiveState
from gmtctr.settings import once

_SIMPLE = (str, int, float, bool, type(None))
_LONGEST_KEY, _CONTEXTS = 1000, 4096  # characters, and how many encoded contexts are kept


def _time(data: DataSettings) -> list[str]:
    return [data.time] if data.time and data.timed else []


@once
def _time_names(data: DataSettings) -> set[str]:
    return names_read(_time(data), data.derive)


@once
def names_in_requests(data: DataSettings) -> set[str]:
    """The plain names of the columns that are read."""
    return names_read(data.scored_columns, data.derive) | _time_names(data)


@once
def _has_context_of_ids(data: DataSettings) -> bool:
    """Whether some context is a user's or an item's ID, or is derived from one."""
    ids = map(plain_name, data.roots.values())
    return not names_read(data.context, data.derive).isdisjoint(ids)


@once
def _fields(data: DataSettings) -> list[str]:
    read = filter(None, (*data.scored_columns, data.time))
    return [plain_name(source_of(name, data.derive)) for name in read]


class RankRequest:
    """A user with candidates: IDs, or mappings with the ID under "item" and their context."""

    def __init__(
        self, data: DataSettings, user: object, items: Iterable[object], context: Mapping[str, Any]
    ) -> None:
        if not (data.user and data.item):
            raise InputError("Ranking needs a run with data.user and data.item.")
        if isinstance(items, str | bytes | Mapping | pd.DataFrame) or not isinstance(
            items, Iterable
        ):
            raise InputError("items must be a list of IDs.")
        context = context.to_dict() if isinstance(context, pd.Series) else context
        if not isinstance(context, Mapping):
            raise InputError("context must map column names to values.")
        self._data, self._user, self._item = data, data.user, data.item
        self.user, self.ids = user, list(items)
        self._shared = list(self._flattened(context))
        self._own: dict[str, dict[int, Any]] = {}  # by plain name, and then by the item's place
        for row, item in enumerate(self.ids):
            if type(item) not in (str, int) and isinstance(item, Mapping):  # the latter is slow
                self.ids[row] = self._take_apart(row, item)
        for name in (*(name for name, _ in self._shared), *self._own):
            if plain_name(name) in map(plain_name, data.roots.values()):
                raise InputError(f"context has '{name}', which user and items give. Leave it out.")

    def _flattened(self, cells: Mapping[Any, Any], outer: str = "") -> Iterator[tuple[str, Any]]:
        """An object that holds fields of the log gives those, under names such as `device.os`."""
        for key, cell in cells.items():
            name = f"{outer}{key}"
            if isinstance(cell, Mapping) and any(
                field.startswith(f"{plain_name(name)}.") for field in _fields(self._data)
            ):
                yield from self._flattened(cell, f"{name}.")
            elif not outer or plain_name(name) in _fields(self._data):
                yield name, cell

    def _take_apart(self, row: int, item: Mapping[Any, Any]) -> object:
        """Keep an item's own context, and return its ID."""
        cells = {plain_name(name): cell for name, cell in self._flattened(item)}
        if not (key := next((k for k in (plain_name(self._item), "item") if k in cells), None)):
            raise InputError(f"items, row {row + 1}: an object needs its ID under 'item'.")
        identity = cells.pop(key)
        for name, cell in cells.items():
            self._own.setdefault(name, {})[row] = cell
        return identity

    def table(self, sql: Connection) -> Table:
        data, origin = self._data, Origin("context and items", len(self.ids))
        columns = self.columns(names_in_requests(data))
        return cell_table(sql, origin, columns, data.derive, data.scored_columns, _time(data))

    def context_key(self) -> str | None:
        """Equal for requests whose context is. None unless it is short, shared and has no time."""
        read = names_in_requests(self._data)
        if _has_context_of_ids(self._data):
            return None
        if self._own.keys() & read or any(type(cell) not in _SIMPLE for _, cell in self._shared):
            return None
        cells = [(name, cell) for name, cell in self._shared if plain_name(name) in read]
        if any(plain_name(name) in _time_names(self._data) for name, _ in cells):
            return None
        with suppress(ValueError):  # Python refuses to spell an endless number.
            key = repr(cells)  # which tells 1 from 1.0 and from True
            return key if len(key) <= _LONGEST_KEY else None
        return None

    def columns(self, read: Collection[str]) -> list[tuple[str, Any]]:
        """The name and the cells of each column. Of the items' own, only those that are `read`."""
        per_item = [name for name in self._own if name in read]
        shared = [(n, Shared(cell)) for n, cell in self._shared if plain_name(n) not in per_item]
        roots = [(self._user, Shared(self.user)), (self._item, self.ids)]
        return [*shared, *roots, *((name, self.cells(name)) for name in per_item)]

    def cells(self, name: str) -> list[Any]:
        """What each item has under this name, or else the context."""
        per_item, rows = self._own.get(plain_name(name), {}), range(len(self.ids))
        shared = [cell for key, cell in self._shared if plain_name(key) == plain_name(name)]
        if not shared and len(per_item) < len(rows):
            lacking = next(row for row in rows if row not in per_item)
            raise InputError(f"items, row {lacking + 1}: no '{name}'. Give it there or in context.")
        if shared:
            check_repeated(name, len(str(shared[0])), len(rows))
        return [per_item[row] if row in per_item else shared[0] for row in rows]


class RequestReader:
    """Gives a request's rows. Not for several threads at once.

    Most requests have plain IDs and a context that has come before. They need no table, whose
    making and decoding would be a fifth of their cost.
    """

    def __init__(self, unknowns: Unknowns) -> None:
        self._unknowns, self._contexts = unknowns, dict[str | None, FieldArrays]()

    def __call__(self, request: RankRequest, state: LiveState, sql: Connection) -> Impressions:
        dataset, key, count = state.dataset, request.context_key(), len(request.ids)
        codecs, roots = dataset.codecs.ids, dataset.settings.roots
        user, items = codecs[USER].plain([request.user]), codecs[ITEM].plain(request.ids)
        if key in self._contexts and user is not None and items is not None:
            rows = Impressions(
                np.full(count, next_time(dataset, state.newest)),
                dataset.entities[USER].find(user).repeat(count),
                dataset.entities[ITEM].find(items),
                self._contexts[key].take(np.zeros(count, np.int64)),
            )
            texts = {roots[USER]: user, roots[ITEM]: items}
            self._unknowns.check(
                dataset, rows, lambda column: pa.array(texts.get(column, []), TEXT)
            )
            return rows
        rows = impressions_of(table := request.table(sql), dataset, newest=state.newest)
        self._unknowns.check(dataset, rows, table.text)
        if key is not None and count and rows.page is None and not rows.id_codes:
            if len(self._contexts) >= _CONTEXTS:
                self._contexts.clear()
            self._contexts[key] = rows.context.take(np.zeros(1, np.int64))
        return rows
