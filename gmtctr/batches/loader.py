"""Fills batches with what a model reads."""

from dataclasses import replace

import numpy as np
import torch

from gmtctr.batches.batch import Batch, Inputs, Reads
from gmtctr.batches.gather import IdDropout, gather
from gmtctr.batches.neighbourhoods import NeighbourhoodLoader
from gmtctr.batches.sequences import SequenceLoader
from gmtctr.batches.strangers import with_id_codes
from gmtctr.data.dataset import Dataset, Impressions
from gmtctr.data.fields import NUMERIC_BOUND, Field
from gmtctr.data.schema import ITEM, USER
from gmtctr.features.counters import RowCounters
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.sampling.sampler import roots_of
from gmtctr.graph.store.edges import CLICK, NON_CLICK, link_of
from gmtctr.graph.store.graph import GraphView
from gmtctr.graph.store.history import Context

_FIRST_TRAINING_DRAW = 1_000  # scoring uses the draws below


class Loader:
    """Not for several threads at once. `view` is needed when `reads.graph` is true."""

    def __init__(self, dataset: Dataset, view: GraphView | None, reads: Reads, seed: int) -> None:
        self.dataset, self.reads, self.view, self._seed = dataset, reads, view, seed
        self._counters, self._neighbourhoods, self._sequences = None, None, None
        if view and reads.history:
            self._counters = RowCounters(dataset, view.graph, reads.blocks)
        names = self._counters.names if self._counters else []
        if view and reads.neighbourhood:
            self._neighbourhoods = NeighbourhoodLoader(dataset, view.graph, view.recipe, reads)
            self.inputs = Inputs(
                dataset.context.fields,
                self._neighbourhoods.fields,
                self._neighbourhoods.width,
                len(names),
                view.graph.history.signal.shape[1] - 1,
                _relations(view),
            )
            return
        # Other models read counters as further numeric fields.
        fields = (*dataset.fields, *(Field(name, "numeric", "history") for name in names))
        self.inputs = Inputs(fields)
        if view and reads.sequence:
            self._sequences = SequenceLoader(dataset, view.graph, reads.sequence)
            others = tuple(field for field in fields if field.owner != ITEM)
            self.inputs = Inputs(others, item_fields=self._sequences.fields)

    def scoring(self, impressions: Impressions, rows: np.ndarray, draw: int = 0) -> Batch:
        batch = self._fill(impressions, rows, np.full(len(rows), draw), None)
        for role, codes in impressions.id_codes.items():
            batch = with_id_codes(batch, self.inputs.fields, role, torch.from_numpy(codes[rows]))
        return batch

    def training(self, rows: np.ndarray, epoch: int, dropout: IdDropout | None) -> Batch:
        """The log's `rows`, which are in random order, then further draws for the first of them."""
        reads, log = self.reads, self.dataset.log
        again = np.arange(int(np.ceil(reads.redraw_share * len(rows))))
        draws = [np.arange(len(rows))] + [again] * (reads.draws - 1)
        source = np.concatenate(draws)
        draw = np.repeat(np.arange(reads.draws), [len(drawn) for drawn in draws])
        rows = rows[source]
        batch = self._fill(log, rows, _FIRST_TRAINING_DRAW + epoch * reads.draws + draw, dropout)
        outcomes = None
        if self.view and self.inputs.outcomes:
            outcomes = torch.from_numpy(self.view.graph.history.row_signal[rows, 1:])
        label = torch.from_numpy(log.label[rows]).float()
        return replace(batch, label=label, outcomes=outcomes, source=torch.from_numpy(source))

    def roots(self, table: Impressions, rows: np.ndarray, draw: np.ndarray | int = 0) -> Roots:
        assert self.view
        user, item, time = table.user[rows], table.item[rows], table.time[rows]
        return roots_of(self.view.graph, self.view.visibility, user, item, time, self._seed, draw)

    def _fill(
        self, table: Impressions, rows: np.ndarray, draw: np.ndarray, dropout: IdDropout | None
    ) -> Batch:
        parts, counters, sequences = [(table.context, rows)], None, None
        if self.view:
            roots = self.roots(table, rows, draw)
            context = Context.of(table.context, rows)
            if self._counters:
                counters = torch.from_numpy(self._counters(roots, context))
            if self._neighbourhoods:
                return Batch(
                    gather(parts, self.inputs.fields, dropout),
                    counters=counters,
                    neighbourhoods=self._neighbourhoods(roots, context, dropout),
                )
            if self._sequences:
                sequences = self._sequences(roots, dropout)
        roles = [USER] if sequences else list(self.dataset.settings.roots)
        entities, time = self.dataset.entities, table.time[rows]
        owners = [
            (entities[r].values, entities[r].rows_at(getattr(table, r)[rows], time)) for r in roles
        ]
        fields = gather(owners + parts, self.inputs.fields, dropout)
        if counters is not None:
            bounded = NUMERIC_BOUND * torch.tanh(counters / 2)
            fields = replace(fields, numbers=torch.cat([fields.numbers, bounded], dim=1))
        return Batch(fields, sequences=sequences)


def _relations(view: GraphView) -> tuple[tuple[int, int, int], ...]:
    graph, logged = view.graph, [CLICK, NON_CLICK] if view.recipe.non_clicks else [CLICK]
    found = {
        (graph.type_of(channel), link, int(graph.edges.target[channel]))
        for channel, relation in enumerate(graph.edges.relation.tolist())
        for link in ([link_of(relation)] if relation else logged)
    }
    return tuple(sorted(found))
