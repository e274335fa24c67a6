"""The candidates of one request: their columns, and the order that their scores give."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection as Connection

from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError, suggest
from gmtctr.inference.scorer import Scorer
from gmtctr.io.frames import Shared, cell_table, check_repeated, names_read, source_of
from gmtctr.io.names import plain_name
from gmtctr.io.table import Origin, Table


class Ranking:
    """One request's candidates, checked. The arguments are those of `Predictor.rank`."""

    def __init__(
        self, data: DataSettings, user: object, items: Iterable[object],
        context: Mapping[str, Any] | None, top: int | None, weights: Mapping[str, float] | None,
        value: str | None,
    ) -> None:  # fmt: skip
        if top is not None and not (pd.api.types.is_integer(top) and top > 0):
            raise InputError("top must be a whole number, from 1 up.")
        self._data, self._top, self._has_utility = data, top, not (weights is value is None)
        self._request = RankRequest(data, user, items, {} if context is None else context)
        self._mix = weights_of(weights, data.target_names)
        self._values = 1 if value is None else self._request.values(str(value))

    def table(self, sql: Connection) -> Table:
        data, origin = self._data, Origin("context and items", len(self._request.ids))
        needed, others = data.scored_columns, [data.time] if data.time and data.timed else []
        columns = self._request.columns(names_read([*needed, *others], data.derive))
        return cell_table(sql, origin, columns, data.derive, needed, others)

    def ordered(self, scores: np.ndarray) -> dict[str, Any]:
        """The columns of the answer: a list of items, and arrays."""
        utility = scores @ self._mix * self._values
        best = np.argsort(-utility, kind="stable")[: self._top]
        ranked: dict[str, Any] = {"item": [self._request.ids[k] for k in best.tolist()]}
        ranked |= dict(zip(self._data.score_columns(), scores[best].T, strict=True))
        return ranked | ({"utility": utility[best]} if self._has_utility else {})


def rank(scorer: Scorer, rankings: Sequence[Ranking]) -> list[dict[str, Any]]:
    """The requests share a batch, most of whose cost does not grow with its rows."""
    with scorer.request() as sql:
        scores = scorer.score_pages([ranking.table(sql) for ranking in rankings])
    return list(map(Ranking.ordered, rankings, scores))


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
        self._user, self._item, self.ids = (data.user, user), data.item, list(items)
        read = filter(None, (*data.scored_columns, data.time))
        self._fields = [plain_name(source_of(name, data.derive)) for name in read]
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
                field.startswith(f"{plain_name(name)}.") for field in self._fields
            ):
                yield from self._flattened(cell, f"{name}.")
            elif not outer or plain_name(name) in self._fields:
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

    def columns(self, read: Collection[str]) -> list[tuple[str, Any]]:
        """The name and the cells of each column. Of the items' own, only those that are `read`."""
        per_item = [name for name in self._own if name in read]
        shared = [(n, Shared(cell)) for n, cell in self._shared if plain_name(n) not in per_item]
        roots = [(self._user[0], Shared(self._user[1])), (self._item, self.ids)]
        return [*shared, *roots, *((name, self._cells(name)) for name in per_item)]

    def values(self, name: str) -> np.ndarray:
        """The number that each item has under this name, such as its bid."""
        cells = self._cells(name)
        for row, cell in enumerate(cells):
            if not _is_number(cell):
                raise InputError(
                    f"items, row {row + 1}: '{name}' must be a finite number, below 1e100."
                )
        return np.array(cells, float)

    def _cells(self, name: str) -> list[Any]:
        per_item, rows = self._own.get(plain_name(name), {}), range(len(self.ids))
        shared = [cell for key, cell in self._shared if plain_name(key) == plain_name(name)]
        if not shared and len(per_item) < len(rows):
            lacking = next(row for row in rows if row not in per_item)
            raise InputError(f"items, row {lacking + 1}: no '{name}'. Give it there or in context.")
        if shared:
            check_repeated(name, len(str(shared[0])), len(rows))
        return [per_item[row] if row in per_item else shared[0] for row in rows]


def weights_of(weights: Mapping[str, float] | None, names: Sequence[str]) -> np.ndarray:
    """The weight of each of the targets `names`. With no `weights`, only the first counts."""
    if weights is None:
        return np.eye(len(names))[0]
    if not isinstance(weights, Mapping) or not weights:
        raise InputError(f"weights must map targets to numbers, as in {{'{names[0]}': 1}}.")
    found, plain = np.zeros(len(names)), list(map(plain_name, names))
    for name, weight in weights.items():
        if plain_name(str(name)) not in plain:
            raise InputError(f"weights: no target '{name}'. {suggest(str(name), names)}")
        if not _is_number(weight):
            raise InputError(f"weights: that of '{name}' must be a finite number, below 1e100.")
        found[plain.index(plain_name(str(name)))] = weight
    return found


def _is_number(value: object) -> bool:
    """Whether it is a number small enough that a product of two stays finite."""
    return isinstance(value, Real) and not isinstance(value, bool) and -1e100 < value < 1e100  # type: ignore[operator]
