"""A data set that takes changes in place."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow.compute as pc

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import NOBODY, UNSCORED, Dataset, Log, Relation
from gmtctr.data.encoders import Encoders
from gmtctr.data.new_rows import labelled_rows, read_ids
from gmtctr.data.schema import ITEM, USER
from gmtctr.data.times import LATEST
from gmtctr.io.chunks import Arrays
from gmtctr.io.table import Table
from gmtctr.live.changes import Change, as_columns
from gmtctr.live.entities import LiveEntities
from gmtctr.live.lists import paired


@dataclass
class Delta:
    """What some changes did, for a graph to follow. The dictionaries are by node type."""

    newcomers: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    touched: list[tuple[str, np.ndarray]] = field(default_factory=list)  # births may have moved
    described: dict[str, np.ndarray] = field(default_factory=dict)  # new rows of `values`
    edges: dict[str, tuple[Arrays, Arrays]] = field(default_factory=dict)  # before, and after
    timed: dict[str, tuple[Arrays, Arrays]] = field(default_factory=dict)  # edges gone, and come
    events: Log | None = None
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # of the events, in the log


class LiveData:
    """`view` has the live entities, and the stored log and relations.

    `merged` is (events, 2): the origin of each event that is in the stored log, and its row there.
    """

    def __init__(self, stored: Dataset, merged: np.ndarray, room: int) -> None:
        self._merged, self._rows = merged, dict[int, int]()
        self._columns = {
            name: [r for r in stored.relations if r.column and r.types[0] == name]
            for name in stored.entities
        }
        self.entities = {
            name: LiveEntities(nodes, self._columns[name], name in stored.settings.roots, room)
            for name, nodes in stored.entities.items()
        }
        self.view = replace(stored, entities={n: live.view for n, live in self.entities.items()})

    def add(self, changes: Sequence[Change]) -> Delta:
        """Raises NoRoomError."""
        delta, latest = Delta(), defaultdict[str | None, dict[int, Any]](dict)
        for change in changes:
            latest[change.entity][change.origin] = change.values
        for kind, records in latest.items():
            if kind is None:
                self._add_events(list(records), list(records.values()), delta)
            else:
                self._describe(kind, list(records.values()), delta)
        return delta

    def settled(self, deltas: Sequence[Delta]) -> tuple[Dataset, np.ndarray]:
        """Given what every `add` did: the data set to store, and its `merged`."""
        entities, relations = {}, {relation.name: relation for relation in self.view.relations}
        for name, live in self.entities.items():
            entities[name], columns = live.settled(self._columns[name])
            relations |= {relation.name: relation for relation in columns}
        log, merged = self.view.log, self._merged
        if parts := [delta.events for delta in deltas if delta.events]:
            events = reduce(lambda a, b: a.followed_by(b, np.arange(len(a) + len(b))), parts)
            # A row that several parts wrote comes from the last of them.
            source, start = np.arange(len(log) + len(self._rows)), len(log)
            for delta in deltas:
                source[delta.rows] = start + np.arange(len(delta.rows))
                start += len(delta.rows)
            order = np.argsort(np.r_[log.time, events.time][source], kind="stable")
            log = log.followed_by(events, source[order])
            merged = np.r_[merged, np.array(list(self._rows.items()), int).reshape(-1, 2)]
            merged[:, 1] = np.argsort(order)[merged[:, 1]]
        stored = replace(self.view, log=log, entities=entities, relations=(*relations.values(),))
        return stored, merged

    def _number(self, kind: str, ids: Sequence[str], delta: Delta) -> np.ndarray:
        nodes, new = self.entities[kind].number(ids)
        delta.newcomers[kind] |= new
        delta.touched.append((kind, nodes))
        return nodes

    def add_rows(self, table: Table) -> Delta:
        """Like `add`, for labelled rows that come from no journal. Raises NoRoomError."""
        delta, data = Delta(), self.view.settings
        for role in data.roots:
            self._number(role, pc.unique(read_ids(table, self.view, role)).to_pylist(), delta)
        origins = -1 - len(self._rows) - np.arange(len(table))
        self._append(labelled_rows(table, self.view), origins.tolist(), delta)
        return delta

    def _add_events(self, origins: list[int], events: list[dict[str, Any]], delta: Delta) -> None:
        dataset, count = self.view, len(events)
        ends = {role: np.full(count, NOBODY, np.int32) for role in (USER, ITEM)}
        for role in dataset.settings.roots:
            ends[role] = self._number(role, [event[role] for event in events], delta)

        def encoded(part: str, encoders: Encoders) -> FieldArrays:
            return encoders.encode(as_columns([e[part] for e in events], encoders.fields), count)

        rows = Log(
            np.array([event["time"] for event in events]),
            ends[USER],
            ends[ITEM],
            context=encoded("context", dataset.context),
            label=np.array([event["label"] for event in events], np.int8),
            outcomes=encoded("outcomes", dataset.outcomes),
            part=np.full(count, UNSCORED, np.int8),
            is_edge=np.ones(count, bool),
        )
        self._append(rows, origins, delta)

    def _append(self, events: Log, origins: list[int], delta: Delta) -> None:
        """An event whose origin has come before takes the place of that one."""
        dataset, delta.events = self.view, events
        for role in dataset.settings.roots:
            np.minimum.at(dataset.entities[role].birth, getattr(events, role), events.time)
            dataset.entities[role].birth[NOBODY] = LATEST
        places = np.searchsorted(self._merged[:, 0], origins).tolist()
        delta.rows = np.array([
            self._merged[at, 1]
            if at < len(self._merged) and origin > 0
            else self._rows.setdefault(origin, len(dataset.log) + len(self._rows))
            for origin, at in zip(origins, places, strict=True)
        ])  # fmt: skip

    def _describe(self, kind: str, records: list[dict[str, Any]], delta: Delta) -> None:
        live, nodes = self.entities[kind], self._number(kind, [r["id"] for r in records], delta)
        distinct = np.unique(nodes)
        before = {name: live.edges(name, distinct) for name in live.stated}
        rows = delta.described[kind] = live.describe(nodes, records)
        for relation in self._columns[kind]:
            which, target = self._targets(relation, records, delta)
            first = np.unique(paired(which, target), return_index=True)[1]
            live.stated[relation.name].append({"list": rows[which[first]], "target": target[first]})
            delta.edges[relation.name] = before[relation.name], live.edges(relation.name, distinct)

    def _targets(
        self, relation: Relation, records: list[dict[str, Any]], delta: Delta
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each node that the records name in a column: which record does, and its number."""
        cells = [record["fields"][relation.column] for record in records]
        lists = [cell if isinstance(cell, list) else [cell] if cell else [] for cell in cells]
        which = np.repeat(np.arange(len(lists)), [len(cell) for cell in lists])
        return which, self._number(relation.types[1], [v for cell in lists for v in cell], delta)
