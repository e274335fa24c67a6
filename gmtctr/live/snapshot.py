"""A data set with its graph, in the form in which they are stored, and how both grow."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np

from gmtctr.data.dataset import Dataset
from gmtctr.data.labels.events import edges_of, with_edges
from gmtctr.data.labels.history import latest_news, reconciled
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.store.build import build_graph
from gmtctr.graph.store.graph import Graph
from gmtctr.live.dataset import Delta, LiveData
from gmtctr.live.journal import Journal
from gmtctr.live.lists import NoRoomError, picked
from gmtctr.storage import map_arrays


@dataclass(frozen=True, eq=False)
class Snapshot:
    dataset: Dataset
    graph: Graph | None  # None for a model that reads no history
    recipe: GraphSettings
    last: int = 0  # the number of the last change of the journal that it holds
    merged: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))  # see `LiveData`
    end: int = LATEST  # in a rehearsal, labels from this time on are yet to arrive

    @cached_property
    def newest(self) -> int:
        """The time of the last event, or of the last row of an untimed log."""
        dataset, log = self.dataset, self.dataset.log
        if not dataset.settings.timed or (log.is_edge[-1] and not dataset.settings.has_late_labels):
            return int(log.time[-1])
        lines = dataset.event_relations if dataset.settings.event else []
        return max(latest_news(log, lines, dataset.settings, self.end), int(log.time[0]))

    def grown(self, add: Callable[[LiveData], list[Delta]], folder: Path | None = None) -> Self:
        """The snapshot after `add`, which is called again if it runs out of room.

        Long arrays of the new graph are written in `folder`, if there is one.
        """
        for doubling in count():
            with suppress(NoRoomError):
                data = LiveData(self.dataset, self.merged, 2**doubling)
                dataset, merged = data.settled(add(data))
                break
        return replace(self._rebuilt(dataset, folder), merged=merged)

    def with_journal(self, journal: Journal, last: int, folder: Path | None = None) -> Self:
        """The snapshot with the journal's changes up to the number `last`."""
        if last == self.last:
            return self
        grown = self.grown(lambda data: [*map(data.add, journal.between(self.last, last))], folder)
        return replace(grown, last=last)

    def or_merged(self, journal: Journal, last: int) -> Self:
        """The journal's merge up to `last`, unless it was deleted. Call while reading it."""
        folder = journal.folder / f"merged-{last}"
        if not folder.is_dir():
            return self
        try:
            dataset, merged = Dataset.load(folder / "data"), map_arrays(folder)["events"]
            graph = self.graph and Graph.load(folder / "graph")
        except (OSError, ValueError, KeyError, TypeError, EOFError):
            raise InputError(f"{folder} is damaged. Delete it: the journal has it all.") from None
        # A merge of format 1 has no codecs, and those recovered from it would follow its events.
        dataset = replace(dataset, codecs=self.dataset.codecs)
        return replace(self, dataset=dataset, graph=graph, last=last, merged=merged)

    def ended(self, until: int) -> Self:
        """The snapshot as if the log's rows from `until` on had not come yet."""
        log, entities = self.dataset.log, dict(self.dataset.entities)
        gone = log.is_edge & (log.time >= until)
        for role in self.dataset.settings.roots:
            birth, node = entities[role].birth.copy(), getattr(log, role)[gone]
            birth[node[birth[node] == log.time[gone]]] = LATEST
            entities[role] = replace(entities[role], birth=birth)
        log = replace(log, is_edge=log.is_edge & ~gone)
        relations = {relation.name: relation for relation in self.dataset.relations}
        for relation in self.dataset.event_relations:
            edges = edges_of(relation)
            relations[relation.name] = with_edges(relation, picked(edges, edges["time"] < until))
        dataset = replace(
            self.dataset, log=log, entities=entities, relations=(*relations.values(),)
        )
        return replace(self._rebuilt(reconciled(dataset)[0]), end=until)

    def _rebuilt(self, dataset: Dataset, folder: Path | None = None) -> Self:
        if not self.graph:
            return replace(self, dataset=dataset)
        # The relations stay those that were chosen in training.
        recipe = self.recipe.model_copy(update={"relations": self.graph.relations})
        return replace(
            self, dataset=dataset, graph=build_graph(dataset, recipe, folder).read_only()
        )
