"""Scores held-out rows, each on one rank of a group."""

from collections.abc import Callable

import numpy as np

from gmtctr.batches.loader import Loader
from gmtctr.batches.pool import LoaderPool
from gmtctr.runs.fitted import FittedModel, score_batches
from gmtctr.training.distributed.process_group import ProcessGroup

_PIECE = 8  # batches that a rank scores between two exchanges


def score_together(
    model: FittedModel,
    loader: Loader | LoaderPool,
    rows: np.ndarray,
    group: ProcessGroup,
    draws: int | None = None,
    between: Callable[[], object] = lambda: None,
    as_shown: bool = False,
) -> np.ndarray:
    """Every rank gets the scores of all these ascending rows of the log: (rows, targets).

    `between` is called after each exchange.
    """
    first = loader.loader if isinstance(loader, LoaderPool) else loader
    log, scores = first.dataset.log, np.zeros((len(rows), len(model.calibration.given)))
    batches = first.batches_of(log, rows)
    for start in range(0, len(batches), _PIECE * group.size):
        piece = batches[start : start + _PIECE * group.size]
        owner = np.repeat(np.arange(len(piece)) % group.size, [len(batch) for batch in piece])
        found = np.zeros((len(owner), scores.shape[1]))
        of_rank = piece[group.rank :: group.size]
        found[owner == group.rank] = score_batches(model, loader, log, of_rank, draws, as_shown)
        scores[np.searchsorted(rows, np.concatenate(piece))] = group.sum(found)
        between()
    return scores
