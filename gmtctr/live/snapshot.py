"""A data set with its graph, in the form in which they are stored, and how both grow."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.dataset import EVENT, NOBODY, TRAIN, Dataset
from gmtctr.data.identity import are_forgotten
from gmtctr.data.labels.events import edges_of, lines_of, with_lines
from gmtctr.data.labels.history import latest_news, reconciled
from gmtctr.data.rows import Rows
from gmtctr.data.schema import ITEM, USER
from gmtctr.data.times import LATEST
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.store.build import build_graph
from gmtctr.graph.store.graph import Graph
from gmtctr.io.cells import LIST_MARK, TEXT, is_in
from gmtctr.io.chunks import Arrays
from gmtctr.live.dataset import Delta, LiveData
from gmtctr.live.feed import EventFeed
from gmtctr.live.lists import NoRoomError, picked
from gmtctr.storage import map_arrays


@dataclass(frozen=True, eq=False)
class Snapshot:
    dataset: Dataset
    graph: Graph | None  # None for a model that reads no history
    recipe: GraphSettings
    last: int = 0  # the number of the last change that it holds
    merged: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))  # see `LiveData`
    end: int = LATEST  # in a rehearsal, labels from this time on are yet to arrive

    @cached_property
    def newest(self) -> int:
        """The time of the last event, or of the last row of an untimed log."""
        dataset, log = self.dataset, self.dataset.log
        is_last = log.is_edge[-1] and log.time[-1] < self.end
        if not dataset.settings.timed or (is_last and not dataset.settings.has_late_labels):
            return int(log.time[-1])
        lines = dataset.event_relations if dataset.settings.event else []
        return max(latest_news(log, lines, dataset.settings, self.end), int(log.time[0]))

    def newest_before(self, horizon: int) -> int:
        """Like `newest`, but events from the `horizon` on are misdated, and do not count."""
        return self.newest if self.newest < horizon else replace(self, end=horizon).newest

    def grown(self, add: Callable[[LiveData], list[Delta]], folder: Path | None = None) -> Self:
        """The snapshot after `add`, which is called again if it runs out of room.

        Long arrays of the new graph are written in `folder`, if there is one.
        """
        dataset, merged = self._settled(add)
        return replace(self._rebuilt(dataset, folder), merged=merged)

    def with_changes(self, feed: EventFeed, last: int, folder: Path | None = None) -> Self:
        """The snapshot with the changes up to the number `last`."""
        if last == self.last:
            return self
        grown = self.grown(lambda data: [*map(data.add, feed.between(self.last, last))], folder)
        return replace(grown, last=last)

    def merged_in(self, folder: Path, last: int) -> Self:
        """The merge in `folder`, which holds the changes up to `last`."""
        dataset, merged = Dataset.load(folder / "data"), map_arrays(folder)["events"]
        graph = self.graph and Graph.load(folder / "graph")
        return replace(self, dataset=dataset, graph=graph, last=last, merged=merged)

    def ended(self, until: int) -> Self:
        """The snapshot as if the log's rows from `until` on had not come yet."""
        log = self.dataset.log
        ended = self._without(log.time >= until, lambda _, edges: edges["time"] >= until)
        return replace(ended, end=until)

    def without(self, rows: np.ndarray, lines: Rows | None, forgotten: Sequence[int]) -> Self:
        """The snapshot as if these impressions, these other lines and these users had never come.

        `rows` are places in `merged`, and `forgotten` are hashes.
        """
        if not (len(rows) or lines or forgotten):
            return self
        dataset, gone = self.dataset, np.zeros(len(self.dataset.log), bool)
        gone[self.merged[rows, 1]] = True
        if forgotten:
            users = are_forgotten(dataset.entities[USER].ids, forgotten)
            dataset, gone = _without_users(dataset, users), gone | users[dataset.log.user]

        def among_lines(name: str, edges: Arrays) -> np.ndarray:
            if not lines:
                return np.zeros(len(edges["time"]), bool)
            of_kind = lines.take(is_in(lines["event"], [name.removeprefix(EVENT)]))
            ends = (dataset.entities[role].find(of_kind[role]) for role in (USER, ITEM))
            left = Counter(zip(*ends, times := of_kind["time"], strict=True))
            found = np.zeros(len(edges["time"]), bool)
            for at in np.flatnonzero(np.isin(edges["time"], times)):  # each line is one edge
                edge = tuple(column[at] for column in edges.values())
                found[at], left[edge] = left[edge] > 0, left[edge] - 1
            return found

        return replace(self, dataset=dataset)._without(gone, among_lines)

    def _without(self, gone: np.ndarray, lines: Callable[[str, Arrays], np.ndarray]) -> Self:
        """`lines` says which edges of a kind of event go too."""
        log, entities = self.dataset.log, dict(self.dataset.entities)
        gone, kept = log.is_edge & gone, log.is_edge & ~gone
        for role in self.dataset.settings.roots:
            birth, node = entities[role].birth.copy(), getattr(log, role)[gone]
            birth[node[birth[node] == log.time[gone]]] = LATEST
            np.minimum.at(birth, getattr(log, role)[kept], log.time[kept])
            birth[NOBODY] = LATEST
            entities[role] = replace(entities[role], birth=birth)
        relations = {relation.name: relation for relation in self.dataset.relations}
        for relation in self.dataset.event_relations:
            stay = ~lines(relation.name, edges_of(relation))
            relations[relation.name] = with_lines(relation, picked(lines_of(relation), stay))
        log = replace(log, is_edge=kept)
        dataset, source = reconciled(
            replace(self.dataset, log=log, entities=entities, relations=(*relations.values(),))
        )
        merged = self.merged if source is None else _following_copies(self.merged, source)
        return replace(self._rebuilt(dataset), merged=merged)

    def _settled(self, add: Callable[[LiveData], list[Delta]]) -> tuple[Dataset, np.ndarray]:
        for doubling in count():
            with suppress(NoRoomError):
                data = LiveData(self.dataset, self.merged, 2**doubling)
                dataset, merged = data.to_dataset(deltas := add(data))
                break
        log, rows = self.dataset.log, np.unique(np.r_[*(d.rows for d in deltas), 0:0])
        rows = rows[rows < len(log)]
        # The scale of the graph's signals comes from the training rows, so those that were
        # replaced stay in the log, though not as edges.
        if len(rows := rows[log.part[rows] == TRAIN]):
            kept = replace(log.take(rows), is_edge=np.zeros(len(rows), bool))
            order = np.argsort(np.r_[dataset.log.time, kept.time], kind="stable")
            dataset = replace(dataset, log=dataset.log.followed_by(kept, order))
            merged = np.c_[merged[:, 0], np.argsort(order)[merged[:, 1]]]
        return dataset, merged[np.argsort(merged[:, 0])]

    def _rebuilt(self, dataset: Dataset, folder: Path | None = None) -> Self:
        if not self.graph:
            return replace(self, dataset=dataset)
        # The relations and the node vectors stay those of training.
        recipe = self.recipe.model_copy(update={"relations": self.graph.relations, "rank": 0})
        graph = replace(build_graph(dataset, recipe, folder), spectra=self.graph.spectra)
        return replace(self, dataset=dataset, graph=graph.read_only())


def _following_copies(merged: np.ndarray, source: np.ndarray) -> np.ndarray:
    """`merged` for a log with the old row `source` behind each row. An edge is its last copy."""
    return np.c_[merged[:, 0], np.searchsorted(source, merged[:, 1], side="right") - 1]


def _without_users(dataset: Dataset, users: np.ndarray) -> Dataset:
    """The users in this mask lose their relations, and get an ID that no row can name."""
    relations = []
    for relation in dataset.relations:
        names = "source", "target", "time", "since", "weight", "request"
        edges = {name: getattr(relation, name) for name in names}
        kept = np.ones(len(relation.source), bool)
        for end, kind in zip(edges.values(), relation.types, strict=False):
            kept &= ~users[end] if kind == USER else True
        relations.append(
            replace(
                relation, **{n: column[kept] for n, column in edges.items() if column is not None}
            )
        )
    nodes = dataset.entities[USER]
    nodes = replace(nodes, ids=pc.if_else(users, pa.scalar(LIST_MARK, TEXT), nodes.ids))
    return replace(dataset, entities=dataset.entities | {USER: nodes}, relations=tuple(relations))
