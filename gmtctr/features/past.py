"""Row blocks in plain NumPy. They are given a copy of the visible past, so they cannot leak."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.errors import InputError
from gmtctr.features.block import ROW_BLOCKS, Block, Subjects
from gmtctr.graph.store.history import is_click, is_named


class Past(NamedTuple):
    """The latest impressions of each row's user, or of its item, that the row may see.

    Every array has the shape (rows, length), with the latest impression first and zeros as padding.
    """

    shown: np.ndarray  # true for an impression, and false for padding
    clicked: np.ndarray  # false while the click has not arrived
    same_pair: np.ndarray  # true if the impression had both the row's user and the row's item
    age: np.ndarray  # seconds before the row; always 0 in a log with no times


Compute = Callable[[Past], np.ndarray]


def row_block(name: str, columns: Sequence[str], length: int) -> Callable[[Compute], Compute]:
    """Offer a function from a `Past` to an array (rows, columns) as a name in `features.blocks`."""

    def decorate(compute: Compute) -> Compute:
        def fill(subjects: Subjects, out: np.ndarray, first: int) -> None:
            past = Past(*(np.zeros((len(out), length), kind) for kind in (bool, bool, bool, float)))
            _copy_past(subjects, past)
            values, shape = np.asarray(compute(past), np.float32), (len(out), len(columns))
            if values.shape != shape:
                raise InputError(f"Block '{name}' must return shape {shape}, not {values.shape}.")
            if not np.isfinite(values).all():
                raise InputError(f"Block '{name}' gave NaN or infinity. Allow for an empty past.")
            out[:, first : first + len(columns)] = values

        block = Block(fill, first=[f"{name}.{column}" for column in columns])
        ROW_BLOCKS.add(name, lambda source: block, compute.__module__)
        return compute

    return decorate


@kernel
def _copy_past(subjects: Subjects, past: Past) -> None:
    history, roots = subjects.history, subjects.roots
    for k, row in enumerate(subjects.row):
        opposite, horizon = roots.node[row, 1 - subjects.slot[k]], roots.horizon[row]
        for back in range(min(past.shown.shape[1], subjects.end[k] - subjects.start[k])):
            at = subjects.end[k] - 1 - back
            past.shown[k, back], past.clicked[k, back] = True, is_click(history, at, horizon)
            past.same_pair[k, back] = history.other[at] == opposite and is_named(history, opposite)
            if history.scale[0]:
                past.age[k, back] = (roots.time[row] - history.time[at]) / 1e6
