"""What a feature block is: a name, named columns, and a kernel that fills them.

Runs store the names of their blocks, so a released block must never change its columns or their
values. Add another block instead.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.data.dataset import Dataset
from gmtctr.graph.sampling.neighbourhood import Subgraphs
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import (
    Context,
    History,
    Seen,
    prefetch_start,
    prefetch_times,
    seen_at,
)
from gmtctr.registry import Registry

WINDOW = 200  # so many of a node's latest impressions are read one by one; running sums cover all
_RECENT = 2048  # slots of the table in which twins are looked for; a collision only loses a twin


class Source(NamedTuple):
    """What a block is built for."""

    dataset: Dataset
    graph: Graph
    side: int = 0  # a row block is built twice: 0 for the user, and 1 for the item

    def per_signal(self, *names: str) -> list[str]:
        return [f"{name}.{s}" for name in names for s in range(self.graph.history.signal.shape[1])]

    def duration(self, place: float) -> float:
        """Microseconds, on a log scale from a short gap (0) to the span of training (1).

        It is 0 in a log with no times.
        """
        short, span = self.graph.history.scale
        return float(short * (span / short) ** place) if short else 0.0

    def context(self, kind: str) -> list[str]:
        """The names of the "categorical" or the "numeric" columns of a `Context`."""
        kept = self.graph.history.numbers if kind == "numeric" else self.graph.history.categories
        return [f.name for f in self.dataset.context.fields if f.kind == kind][: kept.shape[1]]


class Block:
    """A kernel, and the names of the columns that it fills, in groups.

    A row block is called as `fill(subjects, out, ...)`, and a node block as
    `fill(subjects, drawn, out, ...)`, where `out` has a line of zeros for each subject. The first
    column of each group is passed under the group's name, so a kernel knows no order of columns.

    A kernel may spare work by copying from a subject's twin (see `Subjects`). It need not.
    """

    def __init__(self, fill: Callable[..., None], **groups: list[str]) -> None:
        self.fill, self.groups = fill, groups


NO_COLUMNS = Block(lambda *arguments: None)  # for a side or a log that a block says nothing about
Builder = Callable[[Source], Block]
ROW_BLOCKS: Registry[Builder] = Registry(
    "block", "features.blocks", package="gmtctr.features.rows", group="gmtctr.blocks"
)
NODE_BLOCKS: Registry[Builder] = Registry("block", "model.node_features", "gmtctr.features.nodes")


def declare(registry: Registry[Builder]) -> Callable[[Builder], Builder]:
    """Register a function that builds a block. The function's name is the block's name."""

    def decorate(build: Builder) -> Builder:
        registry.add(build.__name__, build, build.__module__)
        return build

    return decorate


class Layout:
    """Blocks side by side, from column `first` on."""

    def __init__(self, blocks: Iterable[Block], first: int = 0) -> None:
        self.names: list[str] = []
        self._calls = []
        for block in blocks:
            starts = {}
            for group, names in block.groups.items():
                starts[group] = first + len(self.names)
                self.names += names
            self._calls.append((block.fill, starts))

    def fill(self, *arguments: object) -> None:
        for fill, starts in self._calls:
            fill(*arguments, **starts)


class Subjects(NamedTuple):
    """The nodes that a block describes, each as of one row of the batch.

    A subject's *twin* is an earlier subject with the same node, time and horizon, which is a root
    if this one is. The rest of their rows may differ. A page's user has a twin in the row above.
    """

    history: History
    roots: Roots  # per row, as is the context
    context: Context
    row: np.ndarray  # per subject, as are the rest
    slot: np.ndarray  # 0 for the row's user, 1 for its item, and more for their neighbours
    node: np.ndarray
    start: np.ndarray  # the entries `start:end` of the history are those that the row may see
    end: np.ndarray
    arrival_start: np.ndarray  # as in `Seen`, which `seen_of` gives
    arrival_end: np.ndarray
    twin: np.ndarray  # or -1


class Drawn(NamedTuple):
    """How the subjects of a node block were drawn."""

    found: Subgraphs
    logged: np.ndarray  # per subject: the log row of its latest visible edge to a root, or -1


def subjects_of(
    history: History, roots: Roots, context: Context, nodes: np.ndarray, places: np.ndarray
) -> Subjects:
    """The subjects at `places`, which are flat indices into the (rows, slots) of `nodes`."""
    subjects = Subjects(history, roots, context, *np.empty((8, len(places)), np.int64))
    subjects.node[:] = nodes.take(places)
    _find_twins(subjects, places, nodes.shape[1], np.full(_RECENT, -1, np.int32))
    _find_visible(subjects)
    return subjects


@accessor
def copy_columns(out: np.ndarray, source: int, target: int, first: int, count: int) -> None:
    """Copy `count` columns, from `first` on, from one subject's line to another's."""
    for column in range(np.uint64(first), np.uint64(first + count)):
        out[np.uint64(target), column] = out[np.uint64(source), column]


@accessor
def ahead(k: int, count: int, steps: int) -> int:
    """The subject whose memory to ask for while working on subject `k` of `count`."""
    return min(k + steps, count - 1)


@accessor
def seen_of(subjects: Subjects, k: int) -> Seen:
    """What its row may see of subject `k`."""
    arrivals = subjects.arrival_start[k], subjects.arrival_end[k]
    horizon = subjects.roots.horizon[subjects.row[k]]
    return Seen(subjects.start[k], subjects.end[k], arrivals[0], arrivals[1], horizon)


@kernel
def _find_twins(subjects: Subjects, places: np.ndarray, slots: int, recent: np.ndarray) -> None:
    """Fill each subject's row and slot too. `recent` holds the latest subject of each node."""
    roots = subjects.roots
    for k, node in enumerate(subjects.node):
        row = np.int64(np.uint32(places[k]) // np.uint32(slots))
        subjects.row[k], subjects.slot[k] = row, places[k] - row * slots
        twin, recent[node % _RECENT] = recent[node % _RECENT], k
        is_twin = (
            twin >= 0
            and roots.time[subjects.row[twin]] == roots.time[row]
            and roots.horizon[subjects.row[twin]] == roots.horizon[row]
            and subjects.node[twin] == node
            and (subjects.slot[twin] < 2) == (subjects.slot[k] < 2)
        )
        subjects.twin[k] = twin if is_twin else -1


@kernel
def _find_visible(subjects: Subjects) -> None:
    history, node = subjects.history, subjects.node
    for k, twin in enumerate(subjects.twin):
        prefetch_start(history, node[ahead(k, len(node), 8)])
        if subjects.twin[ahead(k, len(node), 4)] < 0:
            prefetch_times(history, node[ahead(k, len(node), 4)])
        if twin >= 0:
            seen = seen_of(subjects, twin)
        else:
            seen = seen_at(history, node[k], subjects.roots.horizon[subjects.row[k]])
        subjects.start[k], subjects.end[k] = seen.start, seen.end
        subjects.arrival_start[k], subjects.arrival_end[k] = seen.arrival_start, seen.arrival_end
