"""Fills batches with what a model reads."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from gmtctr.batches.batch import Batch, Inputs, Reads
from gmtctr.batches.gather import IdDropout, gather
from gmtctr.batches.kept import KeptBatches
from gmtctr.batches.neighbourhoods import NeighbourhoodLoader
from gmtctr.batches.pages import Pages, page_keys, page_offsets
from gmtctr.batches.sequences import SequenceLoader
from gmtctr.batches.unseen_ids import with_id_codes
from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import TRAIN, Dataset, Impressions
from gmtctr.data.fields import NUMERIC_BOUND, Field
from gmtctr.data.schema import ITEM, USER
from gmtctr.features.counters import RowCounters
from gmtctr.features.page import relative_names, relative_to_page
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.sampling.sampler import roots_of
from gmtctr.graph.store.edges import CLICK, NON_CLICK, link_of
from gmtctr.graph.store.graph import GraphView
from gmtctr.graph.store.history import Context

_FIRST_TRAINING_DRAW = 1_000  # scoring uses the draws below
_BATCH = 512  # rows that are scored at a time
_RUNS, _RUN = 512, 8  # a sample of counters has so many runs of so many adjacent training rows


def in_batches(rows: np.ndarray, size: int = _BATCH) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class Loader:
    """Not for several threads at once. `view` is needed when `reads.graph` is true."""

    def __init__(self, dataset: Dataset, view: GraphView | None, reads: Reads, seed: int) -> None:
        self.dataset, self.reads, self.view, self._seed = dataset, reads, view, seed
        self._counters, self._neighbourhoods, self._sequences = None, None, None
        self._fold_loaders: dict[int, Loader] = {}
        self.stored: np.ndarray | None = None  # `counters_of` every row of the log
        self.kept: KeptBatches | None = None  # those of the log that `scoring` has filled
        if view and reads.history:
            self._counters = RowCounters(dataset, view.graph, reads.blocks)
        names = self._counters.names if self._counters else []
        self.counter_count = len(names)
        if reads.page:
            compared = [f for f in dataset.fields if f.kind == "numeric" and f.owner != USER]
            names = names + relative_names([*(field.name for field in compared), *names])
        if view and reads.neighbourhood:
            self._neighbourhoods = NeighbourhoodLoader(dataset, view.graph, view.recipe, reads)
            self.inputs = Inputs(
                dataset.context.fields,
                self._neighbourhoods.fields,
                self._neighbourhoods.width,
                len(names),
                view.graph.history.signal.shape[1] - 1,
                _relations(view),
                timed=dataset.settings.timed,
            )
            return
        # Other models read counters as further numeric fields.
        fields = (*dataset.fields, *(Field(name, "numeric", "history") for name in names))
        self.inputs = Inputs(fields)
        if view and reads.sequence:
            self._sequences = SequenceLoader(dataset, view.graph, reads.sequence)
            others = tuple(field for field in fields if field.owner != ITEM)
            self.inputs = Inputs(others, item_fields=self._sequences.fields)

    def batches_of(self, table: Impressions, rows: np.ndarray) -> list[np.ndarray]:
        """The rows in parts that `scoring` takes: in their order, unless the model reads pages."""
        return Pages.of(table, rows).in_batches(_BATCH) if self.reads.page else in_batches(rows)

    def folds_of(self, rows: np.ndarray) -> np.ndarray:
        """The fold of each of these rows of the log. Only an untimed log has more than one."""
        ends = [fold.end for fold in self.view.folds] if self.view else []
        return np.searchsorted(ends, self.dataset.log.time[rows], side="right")

    def for_rows(self, rows: np.ndarray) -> "Loader":
        """The loader of the last fold among these rows of the log. Other folds' rows see less."""
        if not (self.view and self.view.folds):
            return self
        if (fold := self.folds_of(rows).max()) == len(self.view.folds):
            return self
        if fold not in self._fold_loaders:
            self._fold_loaders[fold] = self.another(self.view.folds[fold].view)
        self._fold_loaders[fold].stored = self.stored
        return self._fold_loaders[fold]

    def another(self, view: GraphView | None = None) -> "Loader":
        """A loader like this one, with working memory of its own."""
        other = Loader(self.dataset, view or self.view, self.reads, self._seed)
        other.stored, other.kept = self.stored, None if view else self.kept
        return other

    def counters_of(self, rows: np.ndarray) -> np.ndarray:
        """(rows, counters) for these rows of the log, each from the graph of its own fold."""
        log, folds = self.dataset.log, self.folds_of(rows)
        found = np.zeros((len(rows), self.counter_count), np.float32)
        for fold in np.unique(folds):
            if (loader := self.for_rows(in_fold := rows[folds == fold]))._counters:
                context = Context.of(log.context, in_fold)
                found[folds == fold] = loader._counters(loader.roots(log, in_fold), context)
        return found

    def scoring(self, impressions: Impressions, rows: np.ndarray, draw: int = 0) -> Batch:
        """If the model reads pages, the rows of each must be adjacent."""
        draws = np.full(len(rows), draw)
        fill = partial(self._fill, impressions, rows, draws, None, self.reads.page)
        kept = self.kept if impressions is self.dataset.log else None
        batch = kept.get((draw, rows.tobytes()), fill) if kept else fill()
        for role, codes in impressions.id_codes.items():
            batch = with_id_codes(batch, self.inputs.fields, role, torch.from_numpy(codes[rows]))
        return batch

    def training(self, rows: np.ndarray, epoch: int, dropout: IdDropout | None) -> Batch:
        """The log's `rows`, which are in random order, then further draws for the first of them.

        If the log has pages, or the model reads them, the rows of each must be adjacent.
        """
        reads, log = self.reads, self.dataset.log
        again = np.ceil(reads.redraw_share * len(rows))
        if again and self.by_page:
            ends = page_offsets(*page_keys(log, rows))[1:]
            again = ends[np.argmin(abs(ends - again))]
        draws = [np.arange(len(rows))] + [np.arange(int(again))] * (reads.draws - 1)
        source = np.concatenate(draws)
        draw = np.repeat(np.arange(reads.draws), [len(drawn) for drawn in draws])
        rows, draw = rows[source], _FIRST_TRAINING_DRAW + epoch * reads.draws + draw
        batch = self.for_rows(rows)._fill(log, rows, draw, dropout, self.by_page)
        batch = self.with_position(batch, rows)
        outcomes = None
        if self.view and self.inputs.outcomes:
            outcomes = torch.from_numpy(self.view.graph.history.row_signal[rows, 1:])
        return replace(
            batch,
            label=torch.from_numpy(log.label[rows]).float(),
            targets=None if log.targets is None else torch.from_numpy(log.targets[rows]).float(),
            offset=None if log.offset is None else torch.from_numpy(log.offset[rows]),
            outcomes=outcomes,
            source=torch.from_numpy(source),
        )

    def sample(self) -> Batch:
        """A small training batch, on which a network can be sized and its kernels compiled."""
        return self.training(self.dataset.log.rows_of(TRAIN)[-2:], 0, None)

    def sample_counters(self) -> torch.Tensor:
        """(rows, counters) for rows from all over the training part, as training sees them."""
        log, train = self.dataset.log, self.dataset.log.rows_of(TRAIN)
        at = np.arange(_RUNS)[:, None] * len(train) // _RUNS + np.arange(_RUN)
        found = self.counters_of(rows := train[np.unique(at[at < len(train)])])
        if self.reads.page:
            found = self._with_page(log, rows, found, page_offsets(*page_keys(log, rows)))
        return torch.from_numpy(found)

    @property
    def by_page(self) -> bool:
        """Whether training batches hold whole pages."""
        return self.reads.page or self.dataset.log.page is not None

    def with_position(self, batch: Batch, rows: np.ndarray) -> Batch:
        """The batch of these rows of the log, with the slots in which they were shown."""
        if (position := self.dataset.log.position) is None:
            return batch
        return replace(batch, position=torch.from_numpy(position[rows]).long())

    def seeing(self, **changes: Any) -> Self:
        """A loader with these changes to its visibility. It shares this one's working memory."""
        assert self.view
        other = copy(self)
        other.stored = other.kept = None
        other.view = replace(self.view, visibility=replace(self.view.visibility, **changes))
        return other

    def silence(self, times: np.ndarray) -> np.ndarray:
        """For rows at these times, how long before the horizon the last visible impression came."""
        if not (self.view and (history := self.view.graph.history).log_size[0]):
            return np.zeros(len(times), np.int64)
        horizon, shown = (
            self.view.visibility.horizons(times),
            history.log_time[: history.log_size[0]],
        )
        return (horizon - shown[(shown.searchsorted(horizon) - 1).clip(0)]).clip(0)

    def roots(self, table: Impressions, rows: np.ndarray, draw: np.ndarray | int = 0) -> Roots:
        assert self.view
        user, item, time = table.user[rows], table.item[rows], table.as_of[rows]
        return roots_of(self.view.graph, self.view.visibility, user, item, time, self._seed, draw)

    def _fill(
        self,
        table: Impressions,
        rows: np.ndarray,
        draw: np.ndarray,
        dropout: IdDropout | None,
        by_page: bool,
    ) -> Batch:
        counters, neighbourhoods, sequences = None, None, None
        if self.view:
            roots, context = self.roots(table, rows, draw), Context.of(table.context, rows)
            if self.stored is not None and table is self.dataset.log:
                counters = self.stored.take(rows, axis=0)
            elif self._counters:
                counters = self._counters(roots, context)
        pages = page_offsets(*page_keys(table, rows), draw) if by_page else None
        if self.reads.page and pages is not None:
            counters = self._with_page(table, rows, counters, pages)

        # The order of these calls decides which random numbers dropout gives to each.
        if self._sequences:
            sequences = self._sequences(roots, dropout)
        roles = [] if self._neighbourhoods else [USER] if sequences else self.dataset.settings.roots
        parts = [*(self._values(table, rows, role) for role in roles), (table.context, rows)]
        fields = gather(parts, self.inputs.fields, dropout)
        numbers = None if counters is None else torch.from_numpy(counters)
        if self._neighbourhoods:
            neighbourhoods = self._neighbourhoods(roots, context, dropout)
        elif numbers is not None:
            bounded, numbers = NUMERIC_BOUND * torch.tanh(numbers / 2), None
            fields = replace(fields, numbers=torch.cat([fields.numbers, bounded], dim=1))
        return Batch(
            fields,
            counters=numbers,
            neighbourhoods=neighbourhoods,
            sequences=sequences,
            pages=None if pages is None else torch.from_numpy(pages),
        )

    def _values(
        self, table: Impressions, rows: np.ndarray, role: str
    ) -> tuple[FieldArrays, np.ndarray]:
        """The fields of all users or all items, and the line of them that each row may read."""
        entities = self.dataset.entities[role]
        return entities.values, entities.rows_at(getattr(table, role)[rows], table.as_of[rows])

    def _with_page(
        self, table: Impressions, rows: np.ndarray, counters: np.ndarray | None, pages: np.ndarray
    ) -> np.ndarray:
        """The counters, then how they and the numbers of the item and the context compare."""
        parts = [] if counters is None else [counters]
        items = [self._values(table, rows, ITEM)] if ITEM in self.dataset.settings.roots else []
        numbers = [values.numbers[at] for values, at in (*items, (table.context, rows))]
        return np.hstack(
            [*parts, relative_to_page(np.hstack(numbers + parts), pages, self.reads.tolerance)]
        )


def _relations(view: GraphView) -> tuple[tuple[int, int, int], ...]:
    graph, logged = view.graph, [CLICK, NON_CLICK] if view.recipe.non_clicks else [CLICK]
    found = {
        (graph.type_of(channel), link, int(graph.edges.target[channel]))
        for channel, relation in enumerate(graph.edges.relation.tolist())
        for link in ([link_of(relation)] if relation else logged)
    }
    if graph.timeline:  # from an item to its nearest items
        found.add((1, link_of(len(graph.relations)), 1))
    return tuple(sorted(found))
