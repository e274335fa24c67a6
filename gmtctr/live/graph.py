"""A graph that follows a live data set in place, and stays equal to one built from it anew."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from gmtctr.data.dataset import Relation
from gmtctr.data.lookup import paired
from gmtctr.data.schema import ITEM
from gmtctr.data.times import EARLIEST, LATEST
from gmtctr.graph.hashing import hash_ids
from gmtctr.graph.recipe import NEAREST, GraphSettings
from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.traits import build_traits, first_states
from gmtctr.io.chunks import Arrays
from gmtctr.live.dataset import Delta, LiveData
from gmtctr.live.edges import LiveEdges
from gmtctr.live.history import LiveHistory
from gmtctr.live.lists import Lists, picked
from gmtctr.live.rows import LiveRows
from gmtctr.live.timeline import LiveTimeline


class LiveGraph:
    """A copy of the `stored` graph, with room. `view` shows each change at once."""

    def __init__(self, stored: Graph, data: LiveData, recipe: GraphSettings, room: int) -> None:
        self._data, self._recipe, self._types = data, recipe, stored.types
        by_name = {relation.name: relation for relation in data.view.relations}
        listed = (by_name[name] for name in stored.relations if name != NEAREST)
        self._relations = dict(enumerate(listed, 1))
        sizes = [len(data.view.entities[name]) for name in stored.types]
        first, old = np.r_[0, np.cumsum(sizes)], stored.nodes
        self._first = dict(zip(stored.types, first.tolist(), strict=False))
        renumber = (np.arange(len(old.type)) + (first - old.first)[old.type]).astype(np.int32)
        kinds = np.repeat(np.arange(len(sizes), dtype=old.type.dtype), sizes)
        self._nodes = nodes = Nodes(
            kinds, np.zeros(first[-1], int), np.full(first[-1], LATEST), first
        )
        nodes.hash[renumber], nodes.birth[renumber] = old.hash, old.birth

        self.rows = LiveRows(data.view, nodes, stored.history, room)
        self._edges = LiveEdges(stored, nodes, renumber, self.rows, room)
        self._history = LiveHistory(stored.history, nodes, renumber, self.rows, room)
        traits = build_traits(data.view, stored.types, recipe.similarity.groups)
        self._scale = traits.scale
        self._traits = lists = Lists(
            np.diff(traits.start), room, axis=traits.axis, value=traits.value
        )
        self._timeline = stored.timeline and LiveTimeline(
            stored.timeline, data.view.entities[ITEM], nodes, self._history.view
        )
        self.view = replace(
            stored,
            nodes=nodes,
            edges=self._edges.view,
            history=self._history.view,
            timeline=self._timeline.view if self._timeline else None,
            traits=traits._replace(
                start=lists.bounds, to_end=len(lists), axis=lists["axis"], value=lists["value"]
            ),
        ).read_only()

    def follow(self, delta: Delta) -> None:
        """Raises NoRoomError."""
        for kind, first in self._first.items():
            if new := delta.newcomers[kind]:
                nodes = np.array(list(new.values()))
                self._nodes.hash[first + nodes] = hash_ids(kind, pa.array(list(new)))
                self._nodes.birth[first + nodes] = self._data.view.entities[kind].birth[nodes]
        for number, relation in self._relations.items():
            if relation.name in delta.edges:
                self._restate(number, *delta.edges[relation.name])
            if relation.name in delta.timed:
                gone, come = (self._wide(relation, edges) for edges in delta.timed[relation.name])
                self._edges.retime(number, gone, come)
            if relation.name in delta.posted:
                posted = self._wide(relation, delta.posted[relation.name])
                self._edges.post(number, posted)
                pairs = posted | {"since": np.full(len(posted["source"]), EARLIEST)}
                self._regroup(relation, pairs, pairs)
        self._move_births(delta)
        if delta.described:
            self._describe(delta.described)
        if delta.positives and len(rows := delta.positives["row"]):
            were = self.rows.label_times(rows)
            self.rows.turn_positive(rows, delta.positives["label_time"])
            self._file(rows, np.ones(len(rows), np.int8), were)
        if events := delta.events:
            were = self.rows.label_times(delta.rows)
            self.rows.write(delta.rows, events)
            self._file(delta.rows, events.label, were)
        if self._timeline:
            self._timeline.follow([events.item] if events else [], delta.described_items)

    def entries_behind(self, relation: Relation, pairs: Arrays) -> int:
        """How many entries of histories are sorted again if these edges change."""
        if relation.name not in (name for name, _ in self.view.groupings):
            return 0
        history, ends = self.view.history, self._wide(relation, pairs)
        members = ends["source" if self._types.index(relation.types[0]) < 2 else "target"]
        has_past = history.start[members + history.to_end] > history.start[members]
        nodes = np.unique([ends["source"][has_past], ends["target"][has_past]])
        return int((history.start[nodes + history.to_end] - history.start[nodes]).sum())

    def _file(self, rows: np.ndarray, label: np.ndarray, were: np.ndarray) -> None:
        """Put log rows in place of what they were. `were` are their label times before."""
        self._edges.log(rows, label, were, self._recipe.non_clicks)
        self._history.log(rows, were)

    def _restate(self, number: int, before: Arrays, after: Arrays) -> None:
        """Some entities' column, as it was and as it is."""
        relation, edges = self._relations[number], self._edges
        gone, come = (
            self._wide(relation, _new_in(*both)) for both in [(before, after), (after, before)]
        )
        edges.replace(edges.entries(number, gone), edges.entries(number, come))
        self._regroup(relation, gone, come)

    def _regroup(self, relation: Relation, gone: Arrays, come: Arrays) -> None:
        names = [name for name, _ in self.view.groupings]
        if relation.name in names:
            of_members = self._types.index(relation.types[0]) < 2
            member, group = ("source", "target") if of_members else ("target", "source")

            def memberships(pairs: Arrays) -> Arrays:
                grouping = np.full(len(pairs[member]), names.index(relation.name))
                known = {"grouping": grouping, "group_since": pairs["since"]}
                return {"list": pairs[member], "group": pairs[group], **known}

            self._history.regroup(memberships(gone), memberships(come))

    def _move_births(self, delta: Delta) -> None:
        """An edge with no time is filed under the birth of the node that it leads to."""
        touched = [(kind, nodes) for kind, nodes in delta.touched if kind in self._first]
        if not touched:
            return
        node = np.concatenate([self._first[kind] + nodes for kind, nodes in touched])
        birth = np.concatenate([self._data.view.entities[kind].birth[at] for kind, at in touched])
        if not len(moved := np.unique(node[birth != self._nodes.birth[node]])):
            return
        untimed = [number for number, relation in self._relations.items() if relation.time is None]
        pairs = {number: self._pairs_with(number, moved) for number in untimed}
        gone = {number: self._edges.entries(number, pairs[number]) for number in untimed}
        self._nodes.birth[node] = birth
        for number in untimed:
            self._edges.replace(gone[number], self._edges.entries(number, pairs[number]))

    def _pairs_with(self, number: int, nodes: np.ndarray) -> Arrays:
        relation, pairs = self._relations[number], self._edges.pairs_with(number, nodes)
        if relation.since is None:
            return pairs | {"since": np.full(len(pairs["source"]), EARLIEST)}
        kind = relation.types[0]
        sources = np.unique(pairs["source"]) - self._first[kind]
        stated = self._wide(relation, self._data.entities[kind].edges(relation.name, sources))
        return picked(stated, np.searchsorted(_keys(stated), _keys(pairs)))

    def _describe(self, described: dict[str, np.ndarray]) -> None:
        """Build the traits of a data set that has only the new rows of `values`."""
        dataset, none = self._data.view, np.zeros(0, int)
        rows = {kind: described.get(kind, none) for kind in self._types}
        entities, relations = dict(dataset.entities), []
        for kind, new in rows.items():
            entities[kind] = replace(entities[kind], values=entities[kind].values.take(new))
        for old in dataset.relations:
            if old.column and old.types[0] in rows:
                stated = self._data.entities[old.types[0]].stated[old.name]
                which, at = stated.positions(rows[old.types[0]])
                relations.append(
                    Relation(old.name, old.types, old.column, which, stated["target"][at])
                )
        small = replace(dataset, entities=entities, relations=tuple(relations))
        traits = build_traits(small, self._types, self._recipe.similarity.groups)
        firsts = first_states(dataset, self._types)
        states = np.concatenate([firsts[t] + new for t, new in enumerate(rows.values())])
        self._traits.take_out(states)
        lists = np.repeat(states, np.diff(traits.start))
        self._traits.append({"list": lists, "axis": traits.axis, "value": traits.value})
        self._scale[states] = traits.scale

    def _wide(self, relation: Relation, pairs: Arrays) -> Arrays:
        """In graph-wide node numbers."""
        near, far = (self._first[kind] for kind in relation.types)
        return pairs | {"source": near + pairs["source"], "target": far + pairs["target"]}


def _keys(pairs: Arrays) -> np.ndarray:
    return paired(pairs["source"], pairs["target"])


def _new_in(pairs: Arrays, others: Arrays) -> Arrays:
    """The pairs that `others` lack, or have since another time."""
    _, here, there = np.intersect1d(_keys(pairs), _keys(others), return_indices=True)
    same = here[pairs["since"][here] == others["since"][there]]
    return picked(pairs, np.delete(np.arange(len(pairs["since"])), same))
