"""A data set that takes changes in place."""

import sys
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
from gmtctr.data.labels.events import edges_of, event_relation, with_edges
from gmtctr.data.labels.history import reconciled, target_relations
from gmtctr.data.lookup import paired
from gmtctr.data.new_rows import labelled_rows, read_ids, split_lines
from gmtctr.data.schema import ITEM, USER
from gmtctr.data.times import LATEST
from gmtctr.io.chunks import Arrays
from gmtctr.io.table import Table
from gmtctr.live.attribution import LiveAttribution
from gmtctr.live.changes import Change, as_columns, read_events
from gmtctr.live.entities import LiveEntities
from gmtctr.live.lists import picked, stacked

_LABELS = {"label": np.int8, "label_time": np.int64, "targets": np.int8, "target_time": np.int64}


@dataclass
class Delta:
    """What some changes did, for a graph to follow. The dictionaries are by node type."""

    newcomers: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    touched: list[tuple[str, np.ndarray]] = field(default_factory=list)  # births may have moved
    described: dict[str, np.ndarray] = field(default_factory=dict)  # new rows of `values`
    described_items: list[np.ndarray] = field(default_factory=list)  # the items that got those
    edges: dict[str, tuple[Arrays, Arrays]] = field(default_factory=dict)  # before, and after
    timed: dict[str, tuple[Arrays, Arrays]] = field(default_factory=dict)  # edges gone, and come
    events: Log | None = None
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # of the events, in the log
    lines: list[Relation] = field(default_factory=list)  # of a log of events, but its impressions
    positives: Arrays | None = None  # each earlier "row" that they label, with its "label_time"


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
        self._attribution = LiveAttribution(stored) if stored.settings.event else None
        self._target_times = dict[int, np.ndarray]()  # of the added rows

    @property
    def spare(self) -> int:
        """How many more users there is room for, or items if those are fewer."""
        roots = (self.entities[role] for role in self.view.settings.roots)
        return min((len(live.view) - len(live) for live in roots), default=sys.maxsize)

    def add(self, changes: Sequence[Change]) -> Delta:
        """Raises NoRoomError."""
        delta, latest = Delta(), defaultdict[str | None, dict[int, Any]](dict)
        for change in changes:
            latest[change.entity][change.origin] = change.values
        for kind, records in latest.items():
            if kind is not None:
                self._describe(kind, list(records.values()), delta)
                continue
            if lines := [record for record in records.values() if "kind" in record]:
                self._add_lines(lines, delta)
            if shown := {origin: own for origin, own in records.items() if "kind" not in own}:
                self._add_events(list(shown), list(shown.values()), delta)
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
        for relation in self.view.event_relations:
            added = [own for delta in deltas for own in delta.lines if own.name == relation.name]
            edges = stacked(*map(edges_of, (relation, *added)))
            relations[relation.name] = with_edges(relation, edges)
        stored = replace(self.view, log=log, entities=entities, relations=(*relations.values(),))
        stored, origin = reconciled(stored)
        if origin is not None:
            merged = np.c_[merged[:, 0], np.searchsorted(origin, merged[:, 1], "right") - 1]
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
        table, lines = split_lines(table, self.view)
        if len(lines):
            self._add_lines([change.values for change in read_events(lines, self.view)], delta)
        if len(table):
            origins = -1 - len(self._rows) - np.arange(len(table))
            self._append(labelled_rows(table, self.view), origins.tolist(), delta)
        return delta

    def _ends(self, events: list[dict[str, Any]], delta: Delta) -> list[np.ndarray]:
        """The user, the item and the time of each event."""
        ends = {role: np.full(len(events), NOBODY, np.int32) for role in (USER, ITEM)}
        for role in self.view.settings.roots:
            ends[role] = self._number(role, [event[role] for event in events], delta)
        return [*ends.values(), np.array([event["time"] for event in events])]

    def _add_lines(self, lines: list[dict[str, Any]], delta: Delta) -> None:
        """Those of a log of events that are not impressions."""
        assert self._attribution
        ends, kinds = self._ends(lines, delta), np.array([line["kind"] for line in lines])
        for kind in np.unique(kinds).tolist():
            come = event_relation(kind, *(end[kinds == kind] for end in ends))
            delta.lines.append(come)
            delta.timed[come.name] = picked(edges_of(come), np.zeros(0, int)), edges_of(come)
        delta.positives = self._attribution.follow(delta.lines)

    def _add_events(self, origins: list[int], events: list[dict[str, Any]], delta: Delta) -> None:
        dataset, count = self.view, len(events)
        user, item, time = self._ends(events, delta)
        labels: dict[str, Any] = {"label": np.zeros(count, np.int8)} | {
            name: np.array([event[name] for event in events], dtype)
            for name, dtype in _LABELS.items()
            if name in events[0]
        }

        def encoded(part: str, encoders: Encoders) -> FieldArrays:
            return encoders.encode(as_columns([e[part] for e in events], encoders.fields), count)

        rows = Log(
            time,
            user,
            item,
            context=encoded("context", dataset.context),
            **labels,
            outcomes=encoded("outcomes", dataset.outcomes),
            part=np.full(count, UNSCORED, np.int8),
            is_edge=np.ones(count, bool),
        )
        self._append(rows, origins, delta)

    def _append(self, events: Log, origins: list[int], delta: Delta) -> None:
        """An event whose origin has come before takes the place of that one."""
        dataset = self.view
        for role in dataset.settings.roots:
            np.minimum.at(dataset.entities[role].birth, getattr(events, role), events.time)
            dataset.entities[role].birth[NOBODY] = LATEST
        places = np.searchsorted(self._merged[:, 0], origins).tolist()
        delta.rows = np.array([
            self._merged[at, 1]
            if at < len(self._merged) and self._merged[at, 0] == origin
            else self._rows.setdefault(origin, len(dataset.log) + len(self._rows))
            for origin, at in zip(origins, places, strict=True)
        ])  # fmt: skip
        delta.events = self._attribution.label(events, delta.rows) if self._attribution else events
        if dataset.log.target_time is not None:
            self._retime_targets(events, delta)

    def _retime_targets(self, events: Log, delta: Delta) -> None:
        """The edges of timed targets follow their rows."""
        stored, rows = self.view.log.target_time, delta.rows.tolist()
        assert stored is not None
        assert events.target_time is not None
        never = np.full(stored.shape[1], LATEST)
        were = [self._target_times.get(k, stored[k] if k < len(stored) else never) for k in rows]
        self._target_times |= zip(rows, events.target_time, strict=True)
        before, data = replace(events, target_time=np.array(were)), self.view.settings
        for gone, come in zip(
            *(target_relations(own, data) for own in (before, events)), strict=True
        ):
            delta.timed[come.name] = edges_of(gone), edges_of(come)

    def _describe(self, kind: str, records: list[dict[str, Any]], delta: Delta) -> None:
        live, nodes = self.entities[kind], self._number(kind, [r["id"] for r in records], delta)
        distinct = np.unique(nodes)
        delta.described_items += [distinct] * (kind == ITEM)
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
