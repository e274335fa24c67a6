"""The nodes of one type, with spare numbers for newcomers and spare rows for new features."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.arrays import Ragged
from gmtctr.data.dataset import NOBODY, EntitySet, Relation
from gmtctr.data.encoders import blank_column
from gmtctr.data.lookup import paired
from gmtctr.data.rows import CONTENT, FIELD, Rows, encode_fields
from gmtctr.data.times import EARLIEST, LATEST
from gmtctr.data.versions import Versions
from gmtctr.io.cells import TEXT, is_empty
from gmtctr.io.chunks import Arrays
from gmtctr.live.lists import Lists, NoRoomError, picked, stacked
from gmtctr.live.room import with_room


@dataclass(frozen=True, kw_only=True)
class _Padded(EntitySet):
    """Any node may have versions here. A table that has none gives one, valid from the start."""

    dated: Lists  # per node: "time", and the "row" of `values` that is valid after it
    newcomers: dict[str, int] = field(default_factory=dict)
    added_texts: dict[int, dict[str, str]] = field(default_factory=dict)  # by row of `values`
    added_ids: list[str] = field(default_factory=list)  # the newcomers, in order of number
    stored: int  # the number of nodes before them

    @property
    def count(self) -> int:
        return self.stored + len(self.newcomers)

    def ids_of(self, nodes: np.ndarray) -> list[str]:
        both = zip(nodes.tolist(), super().ids_of(nodes), strict=True)
        return [
            self.added_ids[node - self.stored] if node >= self.stored else stored_id
            for node, stored_id in both
        ]

    def rows_at(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        end = self.dated.search(nodes, times)
        return np.where(end > self.dated.start[nodes], self.dated["row"][end - 1], nodes)

    def versions_of(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        which, at = self.dated.positions(nodes)
        return nodes[which], self.dated["time"][at], self.dated["row"][at]

    def _text_in(self, row: int) -> dict[str, str]:
        return self.added_texts.get(row) or super()._text_in(row)

    def texts_in(self, rows: np.ndarray) -> dict[str, pa.Array]:
        added = np.isin(rows, list(self.added_texts))
        cells = [self.added_texts[row] for row in rows[added].tolist()]
        return {
            name: pc.replace_with_mask(
                text.take(rows), added, pa.array([cell[name] for cell in cells], text.type)
            )
            for name, text in self.texts.items()
        }

    def find(self, ids: pa.Array | list[str]) -> np.ndarray:
        nodes = np.array(super().find(ids))
        unknown = np.flatnonzero(nodes == NOBODY)
        new = [ids[k] for k in unknown] if isinstance(ids, list) else ids.take(unknown).to_pylist()
        nodes[unknown] = [self.newcomers.get(raw, NOBODY) for raw in new]
        return nodes


class LiveEntities:
    """`view` shows each change at once. `columns` are the relations that its columns state."""

    def __init__(
        self, stored: EntitySet, columns: Sequence[Relation], root: bool, room: int
    ) -> None:
        self._stored, self._root, count = stored, root, len(stored)
        self._key = next(f.name for f in stored.encoders.fields if f.is_id)
        spare = np.full(room * (count // 4 + (4096 if root else 256)), NOBODY)
        rows = np.insert(np.arange(len(stored.owners)), count, spare)
        self._rows, size = len(rows), count + len(spare)
        values = stored.values.take(np.r_[rows, spare])
        lists = tuple(
            Ragged(old.offsets, with_room(old.codes, (1 + room) * (len(old.codes) + 1024)))
            for old in values.lists
        )
        node, time, row = np.arange(count), np.full(count, EARLIEST), np.arange(count)
        if versions := stored.versions:
            node, time, row = versions.node, versions.time, np.arange(size, len(rows))
        self.view = _Padded(
            pa.concat_arrays([stored.ids, stored.ids.take(spare)]),
            np.r_[stored.birth, np.full(len(spare), LATEST if root else EARLIEST)],
            stored.encoders,
            replace(values, lists=lists),
            texts={name: text.take(np.r_[rows, spare]) for name, text in stored.texts.items()},
            given=None if stored.given is None else stored.given[np.r_[rows, spare]],
            stored=count,
            dated=Lists(np.bincount(node, minlength=size), room, time=time, row=row),
        )
        self.stated = {}  # for each relation, the targets that each row of `values` states
        for edges in columns:
            row, target = edges.source, edges.target
            if edges.by_version is not None:
                row, target = size + edges.by_version[:, 0], edges.by_version[:, 1]
            sizes = np.bincount(row, minlength=len(values.categories))
            self.stated[edges.name] = Lists(sizes, room, target=target)

    def __len__(self) -> int:
        return self.view.count

    def number(self, ids: pa.Array) -> tuple[np.ndarray, dict[str, int]]:
        """The nodes with these IDs, and the numbers that had to be given out for them."""
        view = self.view
        nodes = view.find(ids)
        unknown = np.flatnonzero((nodes == NOBODY) & ~is_empty(ids))
        names = ids.take(unknown).to_pylist()
        new = {raw: k for k, raw in enumerate(dict.fromkeys(names), len(self))}
        if new:
            if len(self) + len(new) > len(view):
                raise NoRoomError
            view.newcomers.update(new)
            view.added_ids.extend(new)
            nodes[unknown] = [new[raw] for raw in names]
            columns = {field.name: blank_column(field, len(new)) for field in view.encoders.fields}
            blank = view.encoders.encode(columns | {self._key: pa.array(new, TEXT)}, len(new))
            view.values.categories[list(new.values())] = blank.categories
        return nodes, new

    def describe(self, nodes: np.ndarray, records: Rows) -> np.ndarray:
        """Give nodes new rows of `values`, each in place of any of the same date; return those."""
        view, new = (
            self.view,
            encode_fields(records | {FIELD + self._key: records["id"]}, self.view.encoders),
        )
        rows = np.arange(self._rows, self._rows + len(records))
        if rows[-1] >= len(view.values.categories):
            raise NoRoomError
        view.values.categories[rows], view.values.numbers[rows] = new.categories, new.numbers
        if view.given is not None:
            numeric = (field.name for field in view.encoders.fields if field.kind == "numeric")
            view.given[rows] = np.column_stack([records[FIELD + name] for name in numeric])
        for vectors, added in zip(view.values.vectors, new.vectors, strict=True):
            vectors[rows] = added
        for name in view.texts:
            texts = records[CONTENT + name].to_pylist()
            for row, text in zip(rows.tolist(), texts, strict=True):
                view.added_texts.setdefault(row, {})[name] = text
        for ragged, more in zip(view.values.lists, new.lists, strict=True):
            start = ragged.offsets[self._rows]
            if start + len(more.codes) > len(ragged.codes):
                raise NoRoomError
            ragged.codes[start : start + len(more.codes)] = more.codes
            ragged.offsets[rows + 1] = start + more.offsets[1:]
        self._rows += len(records)

        time = records.columns.get("valid_from", np.full(len(records), EARLIEST))
        dated = stacked({"list": nodes, "time": time, "row": rows}, view.dated.take_out(nodes))
        dated = picked(dated, np.lexsort((dated["row"], dated["time"], dated["list"])))
        replaced = (np.diff(dated["list"]) == 0) & (dated["time"][1:] == dated["time"][:-1])
        view.dated.append(picked(dated, np.r_[~replaced, True]))

        created = records.columns.get("created", np.full(len(records), LATEST))
        if self._root:
            np.minimum.at(view.birth, nodes, created)
        else:
            view.birth[nodes] = np.where(created == LATEST, EARLIEST, created)
        return rows

    def edges(self, relation: str, nodes: np.ndarray) -> Arrays:
        """What these distinct nodes state: "source", "target", and "since" when, sorted."""
        dated, stated = self.view.dated, self.stated[relation]
        node, version = dated.positions(nodes)
        which, at = stated.positions(dated["row"][version])
        source, target = nodes[node[which]], stated["target"][at]
        first = np.unique(paired(source, target), return_index=True)[1]
        since = dated["time"][version[which]]
        return picked({"source": source, "target": target, "since": since}, first)

    def to_stored(self, columns: Sequence[Relation]) -> tuple[EntitySet, list[Relation]]:
        """The nodes and their `columns` as they are stored, with no spare room."""
        view, nodes = self.view, np.arange(len(self))
        node, at = view.dated.positions(nodes)
        rows, versions = view.rows_at(nodes, np.full(len(nodes), LATEST)), None
        if self._stored.versions:
            rows = np.r_[nodes, view.dated["row"][at]]
            versions = Versions(node.astype(np.int32), view.dated["time"][at])
        relations = []
        for old in columns:
            edges = self.edges(old.name, nodes)
            source, target = (edges[end].astype(np.int32) for end in ("source", "target"))
            relations.append(replace(old, source=source, target=target))
            if versions:
                version, place = self.stated[old.name].positions(rows[len(nodes) :])
                stated = np.c_[version, self.stated[old.name]["target"][place]]
                relations[-1] = replace(relations[-1], since=edges["since"], by_version=stated)
        ids = pa.concat_arrays([self._stored.ids, pa.array(view.newcomers, pa.large_string())])
        values, texts = view.values.take(rows), view.texts_in(rows)
        given = None if view.given is None else view.given[rows]
        stored = EntitySet(ids, view.birth[nodes], view.encoders, values, versions, texts, given)
        return stored, relations
