"""Splits a network's score by sampled Shapley values (Štrumbelj and Kononenko, KAIS 2014).

A *walk* starts at a reference row, and replaces its inputs one at a time by those of the explained
row. Each input is credited with the change in score at its step, so every walk adds up exactly.
The counters of a block take their steps together, which makes the block's sum its Shapley value.
"""

import numpy as np
import torch

from gmtctr.batches.loader import Loader, in_batches
from gmtctr.data.dataset import TRAIN, VALID
from gmtctr.reporting.explain.candidates import ExplainedRows, pages_together
from gmtctr.reporting.explain.mixing import Mixer
from gmtctr.reporting.explain.parts import Parts
from gmtctr.runs.fitted import FittedNetwork, score_rows

WALKS, FEW_WALKS = 64, 16
_RECENT, _SCORED, _BATCH = 20_000, 512, 512  # rows


class ShapleySplitter:
    METHOD = "shapley"

    def __init__(self, model: FittedNetwork, loader: Loader, parts: Parts) -> None:
        self._model, self._loader, self._parts = model, loader, parts
        # A step of a model that reads pages scores a whole page, so it takes fewer.
        self.splits_blocks = parts.page is None
        log = loader.dataset.log
        rows = log.rows_of(VALID)
        if not len(rows):
            rows = (train := log.rows_of(TRAIN))[len(train) * 4 // 5 :]
        self._typical = ExplainedRows(log, np.array(rows[-_RECENT:]), loader.reads.page)
        sample = np.sort(self._typical.sample(_SCORED))
        self._by_score = sample[
            np.argsort(score_rows(model, loader, log, sample)[:, 0], stable=True)
        ]

    def references(self, count: int) -> np.ndarray:
        """Rows of the log at evenly spaced ranks of score, so that their mean score is typical."""
        return self._by_score[((np.arange(count) + 0.5) / count * len(self._by_score)).astype(int)]

    def split(self, candidates: ExplainedRows, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The baseline, (targets,); and each input's effect, (inputs, targets)."""
        walks = WALKS if self.splits_blocks else FEW_WALKS
        return self._split(candidates, row, walks, self.splits_blocks)

    def sizes(self, candidates: ExplainedRows) -> tuple[int, np.ndarray]:
        """How many rows were sampled, and each part's mean absolute effect: (parts, targets)."""
        random, page = np.random.default_rng(0), 1
        if self._parts.page is not None:
            page = len(candidates.page_of(candidates.rows[len(candidates.rows) // 2]))
        count = min(len(candidates.rows), int(np.clip(320 // page, 4, 50)))
        rows = random.choice(candidates.rows, count, replace=False)
        effects = [self._split(candidates, row, FEW_WALKS, False)[1] for row in rows]
        return count, abs(self._parts.totals(np.array(effects))).mean(0)

    def _split(
        self, candidates: ExplainedRows, row: int, walks: int, by_counter: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        steps, inputs = self._steps(walks, by_counter)
        references = [(self._typical, reference) for reference in self.references(walks)]
        table, offsets, places = pages_together([(candidates, row), *references])
        draws, baselines, effects = self._loader.reads.scoring_draws, [], []
        for draw in range(draws):  # the score is the mean over draws, which share out the walks
            of_draw = np.arange(draw % walks, walks, draws)
            pool = self._loader.scoring(table, np.arange(len(table)), draw)
            mixer = Mixer(pool, self._loader.inputs, self._parts)
            taken = steps[of_draw, None, :] < np.arange(len(inputs) + 1)[:, None]
            pages = np.where(taken, 0, 1 + of_draw[:, None, None]).reshape(-1, self._parts.size)
            scores = self._scores(mixer, pages, offsets, places).reshape(*taken.shape[:2], -1)
            changes = np.take_along_axis(
                np.diff(scores, axis=1), steps[of_draw][:, inputs, None], 1
            )
            baselines.append(scores[:, 0].mean(0))
            effects.append(changes.mean(0))
        by_input = np.zeros((self._parts.size, len(baselines[0])))
        by_input[inputs] = np.mean(effects, axis=0)
        return np.mean(baselines, axis=0), by_input

    def _steps(self, walks: int, by_counter: bool) -> tuple[np.ndarray, list[int]]:
        """The step of each input, (walks, inputs); and for each step, an input to credit with it.

        Every second walk reverses the one before, which cancels much of the error.
        """
        random, parts = np.random.default_rng(0), self._parts.all
        units = [[[k] for k in part.inputs] if by_counter else [part.inputs] for part in parts]
        steps = np.empty((walks, self._parts.size), int)
        for walk in range(0, walks, 2):
            shuffled = (units[p] for p in random.permutation(len(parts)))
            order = [group[k] for group in shuffled for k in random.permutation(len(group))]
            steps[walk, np.concatenate(order)] = np.repeat(range(len(order)), [*map(len, order)])
            steps[walk + 1] = len(order) - 1 - steps[walk]
        return steps, [unit[0] for group in units for unit in group]

    def _scores(
        self, mixer: Mixer, pages: np.ndarray, offsets: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """(rows, targets). Each input of a row comes from the chosen row of one of the `pages`."""
        score, source = self._model.probabilities, places[pages]
        if self._parts.page is None:
            return np.concatenate([score(mixer(torch.from_numpy(s))) for s in in_batches(source)])
        beside, scores = pages[:, self._parts.page], []
        for at in in_batches(np.arange(len(source)), max(_BATCH // np.diff(offsets).max(), 1)):
            members = [np.arange(offsets[page], offsets[page + 1]) for page in beside[at]]
            starts = np.cumsum([0, *map(len, members)])
            whole = np.tile(np.concatenate(members)[:, None], self._parts.size)
            places_of = starts[:-1] + (places - offsets[:-1])[beside[at]]
            whole[places_of] = source[at]
            scores.append(
                score(mixer(torch.from_numpy(whole), torch.from_numpy(starts)))[places_of]
            )
        return np.concatenate(scores)
