"""What each column and each feature block adds to a score, as the JSON file has it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from gmtctr.batches.loader import Loader
from gmtctr.reporting.explain.candidates import ExplainedRows
from gmtctr.reporting.explain.mixing import Mixer
from gmtctr.reporting.explain.parts import Parts, ScorePart
from gmtctr.reporting.explain.shapley import ShapleySplitter
from gmtctr.reporting.explain.trees import TreeSplitter
from gmtctr.reporting.explain.values import one_line
from gmtctr.runs.fitted import FittedModel, FittedNetwork, FittedTrees

_STALE = ScorePart("other", "history", "stale", "Allowing for the time since the newest event")


class ContributionExplainer:
    def __init__(self, model: FittedModel, loader: Loader, parts: Parts) -> None:
        self._loader, self._parts, self._calibration = loader, parts, model.calibration
        self._targets = loader.dataset.settings.target_names
        self._splitter: ShapleySplitter | TreeSplitter
        if isinstance(model, FittedTrees):
            self._splitter = TreeSplitter(model, loader, parts)
        else:
            assert isinstance(model, FittedNetwork)
            self._splitter = ShapleySplitter(model, loader, parts)
        self.method = self._splitter.METHOD

    def average(self, candidates: ExplainedRows) -> dict[str, Any]:
        rows, sizes = self._splitter.sizes(candidates)
        parts = [
            _named(part) | {"size": self.by_target(size)}
            for part, size in zip(self._parts.all, sizes, strict=True)
        ]
        return {"rows": rows, "parts": self._largest_first(parts, "size")}

    def row(self, candidates: ExplainedRows, row: int, given: Mapping[str, str]) -> dict[str, Any]:
        baseline, effects = self._splitter.split(candidates, row)
        page = candidates.page_of(row)
        mixer = Mixer(
            self._loader.scoring(candidates.table, page), self._loader.inputs, self._parts
        )
        values = self._parts.values(mixer.copies(torch.from_numpy(page == row).nonzero()[0]), given)
        table, dataset = candidates.table, self._loader.dataset
        texts = {
            (role, column): one_line(text or "")
            for role in dataset.settings.roots
            for column, text in dataset.entities[role]
            .text(getattr(table, role)[row], table.as_of[row])
            .items()
        }
        if self._parts.page is not None:
            values[self._parts.page] = f"{len(page) - 1} other{'s' * (len(page) != 2)}"
        parts = []
        for part, effect in zip(self._parts.all, self._parts.totals(effects), strict=True):
            counters = [
                self._counter(k, values[k], effects[k]) for k in part.inputs if part.kind == "block"
            ]
            value = "" if counters else values.get(part.inputs[0], "")
            if part.kind == "column":
                value = texts.get((part.owner, part.name), value)
            if self._splitter.splits_blocks:
                counters = self._largest_first(counters, "effect")
            entry = {"value": value, "effect": self.by_target(effect), "counters": counters}
            parts.append(_named(part) | entry)
        fresh, silence = baseline + effects.sum(0), self._loader.silence(table.as_of[[row]])
        if (change := self._calibration.after_silence(fresh[None], silence)[0] - fresh).any():
            entry = {"value": "", "effect": self.by_target(change), "counters": []}
            parts.append(_named(_STALE) | entry)
        return {"baseline": self.by_target(baseline), "parts": self._largest_first(parts, "effect")}

    def by_target(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self._targets, values.round(9).tolist(), strict=True))

    def _counter(self, number: int, value: str, effect: np.ndarray) -> dict[str, Any]:
        counter = self._parts.counter_of[number]
        by_target = self.by_target(effect) if self._splitter.splits_blocks else None
        return {"name": counter.name, "label": counter.label, "value": value, "effect": by_target}

    def _largest_first(self, lines: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
        return sorted(lines, key=lambda line: -abs(line[key][self._targets[0]]))


def _named(part: ScorePart) -> dict[str, Any]:
    return {"kind": part.kind, "owner": part.owner, "name": part.name, "label": part.label}
