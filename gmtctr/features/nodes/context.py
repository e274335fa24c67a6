"""The context of a node's latest log edge to a root, and how it compares with the row's."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.data.fields import UNKNOWN
from gmtctr.features.block import NODE_BLOCKS, Block, Drawn, Source, Subjects, ahead, declare
from gmtctr.prefetch import prefetch

_COMMON = 6  # so many of a field's most frequent values are told apart


@declare(NODE_BLOCKS)
def context(source: Source) -> Block:
    parts = ["same", *(f"is{code}" for code in range(1, 1 + _COMMON))]
    return Block(
        _fill,
        codes=[f"{name}.{part}" for name in source.context("categorical") for part in parts],
        numbers=[f"{n}.{part}" for n in source.context("numeric") for part in ("value", "gap")],
    )


@kernel
def _fill(subjects: Subjects, drawn: Drawn, out: np.ndarray, codes: int, numbers: int) -> None:
    history, current = subjects.history, subjects.context
    for k, logged in enumerate(drawn.logged):
        prefetch(history.categories, drawn.logged[ahead(k, len(out), 8)])
        if logged >= 0:
            for c in range(current.categories.shape[1]):
                code, at = history.categories[logged, c], codes + c * (1 + _COMMON)
                if code != UNKNOWN:
                    out[k, at] = code == current.categories[subjects.row[k], c]
                    if code <= _COMMON:
                        out[k, at + code] = 1
            for c in range(current.numbers.shape[1]):
                value, at = history.numbers[logged, c], numbers + 2 * c
                out[k, at], out[k, at + 1] = value, abs(value - current.numbers[subjects.row[k], c])
