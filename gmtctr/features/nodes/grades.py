"""The first outcomes of a node's latest log edge to a root, in soft buckets.

Buckets let a model tell that no watch time at all is more than just a little watch time.
"""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.data.fields import NUMERIC_BOUND
from gmtctr.features.block import NODE_BLOCKS, Block, Drawn, Source, Subjects, declare
from gmtctr.graph.store.history import signals_of_row

_OUTCOMES, _GRADES = 2, 8


@declare(NODE_BLOCKS)
def grades(source: Source) -> Block:
    outcomes = source.per_signal("grade")[1 : 1 + _OUTCOMES]
    return Block(_fill, first=[f"{name}.{grade}" for name in outcomes for grade in range(_GRADES)])


@kernel
def _fill(subjects: Subjects, drawn: Drawn, out: np.ndarray, first: int) -> None:
    history = subjects.history
    for k, logged in enumerate(drawn.logged):
        if logged >= 0:
            signals = signals_of_row(history, logged, subjects.roots.horizon[subjects.row[k]])
            for s in range(min(history.signal.shape[1] - 1, _OUTCOMES)):
                share = min(max(signals[1 + s] / (2 * NUMERIC_BOUND) + 0.5, 0), 1)
                step = min(int(share * (_GRADES - 1)), _GRADES - 2)
                above, at = share * (_GRADES - 1) - step, first + s * _GRADES + step
                out[k, at], out[k, at + 1] = 2 - 2 * above, 2 * above
