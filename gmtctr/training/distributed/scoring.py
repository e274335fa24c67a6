"""Scores held-out rows, each on one rank of a group."""

from collections.abc import Callable

import numpy as np

from gmtctr.batches.loader import Loader
from gmtctr.runs.fitted import FittedModel, score_rows
from gmtctr.training.distributed.process_group import ProcessGroup

_PIECE = 4096  # rows that a rank scores between two exchanges; whole batches


def score_together(
    model: FittedModel,
    loader: Loader,
    rows: np.ndarray,
    group: ProcessGroup,
    draws: int | None = None,
    between: Callable[[], object] = lambda: None,
) -> np.ndarray:
    """Every rank gets every score. `between` is called after each exchange."""
    scores = np.zeros(len(rows))
    for start in range(0, len(rows), _PIECE * group.size):
        span = slice(start, start + _PIECE * group.size)
        own = np.array_split(rows[span], group.size)[group.rank]
        place = np.array_split(scores[span], group.size)[group.rank]
        place[:] = score_rows(model, loader, loader.dataset.log, own, draws)
        group.sum(scores[span])
        between()
    return scores
