"""Finds the latest visible clicks of each user in the graph's history."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.graph.store.history import (
    History,
    is_click,
    is_named,
    non_clicks_before,
    visible_history,
)


@kernel
def latest_clicks(history: History, user: np.ndarray, horizon: np.ndarray, out: np.ndarray) -> None:
    """Fill each row of `out`, from its end, with the entries of a user's clicks on named items."""
    for row in range(len(out)):
        (start, at), left = visible_history(history, user[row], horizon[row]), out.shape[1]
        while at > start and left:
            if not is_click(history, at - 1, horizon[row]):
                at -= non_clicks_before(history, start, at)
                continue
            at -= 1
            if is_named(history, history.other[at]):
                left -= 1
                out[row, left] = at
