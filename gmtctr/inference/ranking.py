"""The order that their scores give to the candidates of one request."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError, suggest
from gmtctr.inference.requests import RankRequest
from gmtctr.inference.scorer import Scorer
from gmtctr.io.names import plain_name


class Ranking:
    """One request's candidates, checked. The arguments are those of `Predictor.rank`."""

    def __init__(
        self, data: DataSettings, user: object, items: Iterable[object],
        context: Mapping[str, Any] | None, top: int | None, weights: Mapping[str, float] | None,
        value: str | None,
    ) -> None:  # fmt: skip
        if top is not None and not (pd.api.types.is_integer(top) and top > 0):
            raise InputError("top must be a whole number, from 1 up.")
        self._data, self._top, self._has_utility = data, top, not (weights is value is None)
        self.request = RankRequest(data, user, items, {} if context is None else context)
        self._mix = weights_of(weights, data.target_names)
        self._values = 1 if value is None else self._numbers(str(value))

    def _numbers(self, name: str) -> np.ndarray:
        """The number that each item has under this name, such as its bid."""
        cells = self.request.cells(name)
        for row, cell in enumerate(cells):
            if not _is_number(cell):
                raise InputError(
                    f"items, row {row + 1}: '{name}' must be a finite number, below 1e100."
                )
        return np.array(cells, float)

    def ordered(self, scores: np.ndarray) -> dict[str, Any]:
        """The columns of the answer: a list of items, and arrays."""
        utility = scores @ self._mix * self._values
        best = np.argsort(-utility, kind="stable")[: self._top]
        ranked: dict[str, Any] = {"item": [self.request.ids[k] for k in best.tolist()]}
        ranked |= dict(zip(self._data.score_columns(), scores[best].T, strict=True))
        return ranked | ({"utility": utility[best]} if self._has_utility else {})


def rank(scorer: Scorer, rankings: Sequence[Ranking]) -> list[dict[str, Any]]:
    """The requests share a batch, most of whose cost does not grow with its rows."""
    scores = scorer.score_requests([ranking.request for ranking in rankings])
    return list(map(Ranking.ordered, rankings, scores))


def weights_of(weights: Mapping[str, float] | None, names: Sequence[str]) -> np.ndarray:
    """The weight of each of the targets `names`. With no `weights`, only the first counts."""
    if weights is None:
        return np.eye(len(names))[0]
    if not isinstance(weights, Mapping) or not weights:
        raise InputError(f"weights must map targets to numbers, as in {{'{names[0]}': 1}}.")
    found, plain = np.zeros(len(names)), list(map(plain_name, names))
    for name, weight in weights.items():
        if plain_name(str(name)) not in plain:
            raise InputError(f"weights: no target '{name}'. {suggest(str(name), names)}")
        if not _is_number(weight):
            raise InputError(f"weights: that of '{name}' must be a finite number, below 1e100.")
        found[plain.index(plain_name(str(name)))] = weight
    return found


def _is_number(value: object) -> bool:
    """Whether it is a number small enough that a product of two stays finite."""
    return isinstance(value, Real) and not isinstance(value, bool) and -1e100 < value < 1e100  # type: ignore[operator]
