"""A data set that takes changes in place."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.dataset import NOBODY, UNSCORED, Dataset, Log, Relation
from gmtctr.data.edges import distinct_edges
from gmtctr.data.labels.events import edges_of, event_relation, lines_of, with_lines
from gmtctr.data.labels.history import reconciled, target_relations
from gmtctr.data.lookup import paired
from gmtctr.data.row_columns import is_relation
from gmtctr.data.rows import FIELD, Rows, decode_rows, encode_feedback, encode_fields
from gmtctr.data.schema import ITEM, RELATION, USER
from gmtctr.data.times import LATEST
from gmtctr.io.cells import is_empty
from gmtctr.io.chunks import Arrays
from gmtctr.io.table import Table
from gmtctr.live.attribution import LiveAttribution
from gmtctr.live.entities import LiveEntities
from gmtctr.live.lists import picked, stacked


@dataclass
class Delta:
    """What some changes did, for a graph to follow. The dictionaries are by node type."""

    newcomers: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    touched: list[tuple[str, np.ndarray]] = field(default_factory=list)  # births may have moved
    described: dict[str, np.ndarray] = field(default_factory=dict)  # new rows of `values`
    described_items: list[np.ndarray] = field(default_factory=list)  # the items that got those
    edges: dict[str, tuple[Arrays, Arrays]] = field(default_factory=dict)  # before, and after
    timed: dict[str, tuple[Arrays, Arrays]] = field(default_factory=dict)  # edges gone, and come
    posted: dict[str, Arrays] = field(default_factory=dict)  # rows of relation tables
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

    def add(self, changes: Sequence[Rows]) -> Delta:
        """An event takes the place of an earlier one with its "origin". Raises NoRoomError."""
        delta = Delta()
        for kind in dict.fromkeys(rows.kind for rows in changes):
            rows = Rows.joined([rows for rows in changes if rows.kind == kind])
            keys = rows["key"].to_pylist() if kind else rows["origin"].tolist()
            if len(latest := {key: at for at, key in enumerate(keys)}) < len(rows):
                rows = rows.take(np.array(list(latest.values())))
            if kind:
                (self._post if is_relation(kind) else self._describe)(rows, delta)
                continue
            if not (shown := is_empty(rows["event"])).all():
                self._add_lines(rows.take(~shown), delta)
            if shown.any():
                self._add_impressions(rows.take(shown), delta)
        return delta

    def add_table(self, table: Table) -> Delta:
        """Like `add`, for events that come from no store, and are all new."""
        origins = -1 - len(self._rows) - np.arange(len(table))
        return self.add([decode_rows(table, self.view) | {"origin": origins}])

    def restated(self, rows: Rows) -> Iterator[tuple[Relation, Arrays]]:
        """For each relation that these rows state, the edges that would go or come."""
        if is_relation(rows.kind):
            relation = self._relation_of(rows)
            ends = zip(("source", "target"), relation.types, strict=True)
            yield relation, {end: self.view.entities[kind].find(rows[end]) for end, kind in ends}
            return
        live = self.entities[str(rows.kind)]
        nodes = live.view.find(rows["id"])
        for relation in self._columns[str(rows.kind)]:
            old = live.edges(relation.name, np.unique(nodes))
            which, values = _listed(rows[f"{FIELD}{relation.column}"])
            new = paired(nodes[which], self.entities[relation.types[1]].view.find(values))
            pairs = np.divmod(np.setxor1d(paired(old["source"], old["target"]), new), 2**32)
            yield relation, dict(zip(("source", "target"), pairs, strict=True))

    def to_dataset(self, deltas: Sequence[Delta]) -> tuple[Dataset, np.ndarray]:
        """Given what every `add` did: the data set to store, and its `merged`."""
        entities, relations = {}, {relation.name: relation for relation in self.view.relations}
        for name, live in self.entities.items():
            entities[name], columns = live.to_stored(self._columns[name])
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
            added = [
                lines for delta in deltas for lines in delta.lines if lines.name == relation.name
            ]
            edges = stacked(*map(lines_of, (relation, *added)))
            relations[relation.name] = with_lines(relation, edges)
        for name in {name for delta in deltas for name in delta.posted}:
            old, posted = relations[name], [d.posted[name] for d in deltas if name in d.posted]
            edges = distinct_edges(stacked(*posted, vars(old)), old.is_symmetric)
            relations[name] = replace(old, **edges)  # type: ignore[arg-type]
        stored = replace(self.view, log=log, entities=entities, relations=(*relations.values(),))
        stored, origin = reconciled(stored)
        if origin is not None:
            merged = np.c_[merged[:, 0], np.searchsorted(origin, merged[:, 1], "right") - 1]
        return stored, merged

    def _number(self, kind: str, ids: pa.Array, delta: Delta) -> np.ndarray:
        nodes, new = self.entities[kind].number(ids)
        delta.newcomers[kind] |= new
        delta.touched.append((kind, nodes))
        return nodes

    def _ends(self, events: Rows, delta: Delta) -> list[np.ndarray]:
        """The user, the item and the time of each event."""
        ends = {role: np.full(len(events), NOBODY, np.int32) for role in (USER, ITEM)}
        for role in self.view.settings.roots:
            ends[role] = self._number(role, events[role], delta)
        return [*ends.values(), events["time"]]

    def _add_lines(self, lines: Rows, delta: Delta) -> None:
        """Adds the lines of a log of events that are not impressions."""
        assert self._attribution
        ends, kinds = self._ends(lines, delta), np.array(lines["event"].to_pylist())
        for kind in np.unique(kinds).tolist():
            columns = [*ends, lines["request"]] if kind in self.view.codecs.of_requests else ends
            come = event_relation(kind, *(end[kinds == kind] for end in columns))
            delta.lines.append(come)
            delta.timed[come.name] = picked(edges_of(come), np.zeros(0, int)), edges_of(come)
        delta.positives = self._attribution.follow(delta.lines)

    def _add_impressions(self, rows: Rows, delta: Delta) -> None:
        dataset, origins = self.view, rows["origin"].tolist()
        user, item, time = self._ends(rows, delta)
        events = Log(
            time,
            user,
            item,
            encode_fields(rows, dataset.context),
            **encode_feedback(rows, dataset),
            part=np.full(len(rows), UNSCORED, np.int8),
            is_edge=np.ones(len(rows), bool),
            request=rows.columns.get("request"),
        )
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
            *(target_relations(rows_of, data) for rows_of in (before, events)), strict=True
        ):
            delta.timed[come.name] = edges_of(gone), edges_of(come)

    def _relation_of(self, rows: Rows) -> Relation:
        return next(edges for edges in self.view.relations if RELATION + edges.name == rows.kind)

    def _post(self, rows: Rows, delta: Delta) -> None:
        relation = self._relation_of(rows)
        ends = zip(("source", "target"), relation.types, strict=True)
        edges = {end: self._number(kind, rows[end], delta).astype(np.int32) for end, kind in ends}
        edges |= {name: rows[name] for name in ("time", "weight") if name in rows}
        delta.posted[relation.name] = distinct_edges(edges, relation.is_symmetric)

    def _describe(self, records: Rows, delta: Delta) -> None:
        kind = str(records.kind)
        live, nodes = self.entities[kind], self._number(kind, records["id"], delta)
        distinct = np.unique(nodes)
        delta.described_items += [distinct] * (kind == ITEM)
        before = {name: live.edges(name, distinct) for name in live.stated}
        rows = delta.described[kind] = live.describe(nodes, records)
        for relation in self._columns[kind]:
            which, values = _listed(records[f"{FIELD}{relation.column}"])
            target = self._number(relation.types[1], values, delta)
            first = np.unique(paired(which, target), return_index=True)[1]
            live.stated[relation.name].append({"list": rows[which[first]], "target": target[first]})
            delta.edges[relation.name] = before[relation.name], live.edges(relation.name, distinct)


def _listed(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each value in a column of categories or of lists, and its row."""
    if pa.types.is_large_list(column.type):
        return pc.list_parent_indices(column).to_numpy(), column.flatten()
    return np.flatnonzero(filled := ~is_empty(column)), column.filter(filled)
