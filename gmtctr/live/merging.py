"""Merges a journal into a second data set and graph, so that opening need not replay all of it."""

import shutil
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock, Timeout

from gmtctr.data.dataset import Dataset
from gmtctr.errors import InputError
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.store.build import build_graph
from gmtctr.graph.store.graph import Graph
from gmtctr.live.dataset import LiveData
from gmtctr.live.journal import Journal
from gmtctr.live.lists import NoRoomError
from gmtctr.runs.folder import Run
from gmtctr.storage import map_arrays, save_arrays, staged

MERGE_AFTER = 50_000  # changes, or an eighth of the log if that is more


@dataclass(frozen=True)
class Base:
    """What the journal's later changes are applied to."""

    last: int  # the number of the last change that it holds
    dataset: Dataset
    graph: Graph | None
    merged: np.ndarray  # see `LiveData`

    @classmethod
    def of_run(cls, dataset: Dataset, graph: Graph | None) -> Self:
        return cls(0, dataset, graph, np.zeros((0, 2), int))

    @property
    def newest(self) -> int:
        """The time of the last event. An untimed log's last row stands for it."""
        log = self.dataset.log
        if log.is_edge[-1] or not self.dataset.settings.timed:
            return int(log.time[-1])
        return int(log.time.max(where=log.is_edge, initial=log.time[0]))

    def or_merged(self, journal: Journal, last: int) -> "Base":
        """The merge up to `last`, unless it was deleted. Call while reading the journal."""
        folder = journal.folder / f"merged-{last}"
        if not folder.is_dir():
            return self
        try:
            graph = self.graph and Graph.load(folder / "graph")
            return Base(last, Dataset.load(folder / "data"), graph, map_arrays(folder)["events"])
        except (OSError, ValueError, KeyError, TypeError, EOFError):
            raise InputError(f"{folder} is damaged. Delete it: the journal has it all.") from None


def rebuilt(
    dataset: Dataset, like: Graph, recipe: GraphSettings, folder: Path | None = None
) -> Graph:
    """The graph of a changed data set, with the relations that were chosen in training."""
    return build_graph(dataset, recipe.model_copy(update={"relations": like.relations}), folder)


def is_due(journal: Journal, rows: int) -> bool:
    """Whether the journal of a run with so many rows should be merged."""
    with journal.reading() as (last, merged):
        merged *= (journal.folder / f"merged-{merged}").is_dir()
        return journal.stored and last - merged > max(MERGE_AFTER, (rows + merged) // 8)


def merge(run: Run, own: Base, recipe: GraphSettings) -> None:
    """Unless another thread or process is at it. Scoring and adding can go on meanwhile."""
    journal = Journal(run.folder, run.data_key)
    with closing(journal), suppress(Timeout), FileLock(journal.folder / "merge.lock", timeout=0):
        if not is_due(journal, len(own.dataset.log)):
            return
        with journal.reading() as (last, merged):
            base = own.or_merged(journal, merged)
        _keep_only(journal.folder / f"merged-{merged}")
        for doubling in count():
            with suppress(NoRoomError):
                data = LiveData(base.dataset, base.merged, 2**doubling)
                deltas = [data.add(part) for part in journal.between(base.last, last)]
                dataset, events = data.settled(deltas)
                break
        with staged(journal.folder / f"merged-{last}") as draft:
            save_arrays(draft, {"events": events})
            dataset.save(draft / "data")
            if base.graph:
                rebuilt(dataset, base.graph, recipe, draft / "graph").save(draft / "graph")
        journal.note_merge(last)
        _keep_only(journal.folder / f"merged-{last}")


def _keep_only(folder: Path) -> None:
    """Delete earlier merges, and what a killed one left."""
    for other in folder.parent.glob("*merged-*"):
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
