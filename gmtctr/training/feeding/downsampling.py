"""Down-sampling of negatives."""

import math

import numpy as np


def thinned(
    rows: np.ndarray, label: np.ndarray, rate: float, random: np.random.Generator
) -> np.ndarray:
    """Every click among `rows`, and that share of the others: the same number each time."""
    if rate == 1:
        return rows
    clicked = label[rows] == 1
    negatives = len(rows) - int(clicked.sum())
    drawn = np.zeros(negatives, bool)
    drawn[: math.ceil(rate * negatives)] = True
    random.shuffle(drawn)
    kept = clicked.copy()
    kept[~clicked] = drawn
    return rows[kept]
