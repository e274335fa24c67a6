"""Splits the score of trees by LightGBM's own contributions, which are exact TreeSHAP values."""

from dataclasses import replace

import numpy as np
import torch

from gmtctr.batches.batch import Batch
from gmtctr.batches.loader import Loader
from gmtctr.data.fields import PADDING
from gmtctr.reporting.explain.candidates import ExplainedRows
from gmtctr.reporting.explain.mixing import mixed_fields
from gmtctr.reporting.explain.parts import Parts, ScorePart
from gmtctr.reporting.explain.values import field_columns, with_columns
from gmtctr.runs.fitted import FittedTrees

_AVERAGED = 500  # rows


class TreeSplitter:
    """If one target is capped by another, it adds a part for that to `parts`."""

    METHOD = "trees"
    splits_blocks = True

    def __init__(self, model: FittedTrees, loader: Loader, parts: Parts) -> None:
        self._model, self._loader, self._parts = model, loader, parts
        self._inputs = np.array(parts.fields)[self._fields_of_columns()]
        self._cap = None
        if any(given is not None for given in model.calibration.given):
            label = "Being held to the score of the target that must come first"
            self._cap = parts.add(ScorePart("other", "targets", "cap", label))

    def split(self, candidates: ExplainedRows, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The baseline, (targets,); and each input's effect, (inputs, targets)."""
        page = candidates.page_of(row)
        baseline, effects = self._split(self._loader.scoring(candidates.table, page), page == row)
        return baseline[0], effects[0]

    def sizes(self, candidates: ExplainedRows) -> tuple[int, np.ndarray]:
        """How many rows were sampled, and each part's mean absolute effect: (parts, targets)."""
        batches = candidates.in_batches(candidates.sample(_AVERAGED), _AVERAGED)
        filled = (self._loader.scoring(candidates.table, rows) for rows in batches)
        effects = np.concatenate([self._split(batch, slice(None))[1] for batch in filled])
        return len(effects), abs(self._parts.totals(effects)).mean(0)

    def _split(self, batch: Batch, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Contributions are in log-odds. One factor for each row makes probabilities of them."""
        model, matrix = self._model, self._model.trees.matrix(batch)[rows]
        width = matrix.shape[1]  # a further column is the slot, which is 0 for every row
        matrix = np.pad(matrix, ((0, 0), (0, model.boosters[0].num_feature() - width)))
        threads = torch.get_num_threads()
        found = [b.predict(matrix, pred_contrib=True, num_threads=threads) for b in model.boosters]
        logits = np.stack(found, axis=2)  # (rows, columns and then the expected value, targets)
        ends = torch.from_numpy(logits[:, width:].sum(1)), torch.from_numpy(logits.sum(1))
        uncapped = replace(model.calibration, given=(None,) * len(found))
        start, end = (uncapped(logits).numpy() for logits in ends)
        baseline, score = (model.calibration(logits).numpy() for logits in ends)

        distance = logits[:, :width].sum(1)
        tangent = np.array(uncapped.slope) * start * (1 - start)
        factor = np.divide(end - start, distance, out=tangent, where=abs(distance) > 1e-9)
        effects = np.zeros((len(matrix), self._parts.size, len(found)))
        np.add.at(effects.swapaxes(0, 1), self._inputs, logits[:, :width].swapaxes(0, 1) * factor)
        if self._cap is not None:
            effects[:, self._cap] = (score - end) - (baseline - start)
        return baseline, effects

    def _fields_of_columns(self) -> np.ndarray:
        """The field behind each column of the trees' matrix, found by filling one at a time."""
        fields, sample = self._loader.inputs.fields, self._loader.sample()
        codes = torch.arange(self._model.boosters[0].num_feature())
        empty_and_full = [
            torch.stack([torch.full_like(codes, PADDING), codes])
            if field.kind == "list"
            else torch.stack([torch.zeros_like(column[0]), torch.ones_like(column[0])])
            for field, column in zip(fields, field_columns(fields, sample.fields), strict=True)
        ]
        values = with_columns(fields, sample.fields, empty_and_full, 2)
        filled = torch.eye(len(fields) + 1, len(fields), dtype=torch.long)  # none in the last row
        matrix = self._model.trees.matrix(Batch(mixed_fields(fields, values, filled)))
        return (matrix[:-1] != matrix[-1]).argmax(0)
