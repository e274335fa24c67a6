"""Scores held-out rows, each on one rank of a team."""

from collections.abc import Callable

import numpy as np

from gmtctr.batches.loader import Loader
from gmtctr.runs.scorers import Scorer, score_rows
from gmtctr.training.team import Team

_PIECE = 4096  # rows that a rank scores between two exchanges; whole batches


def score_together(
    scorer: Scorer,
    loader: Loader,
    rows: np.ndarray,
    team: Team,
    draws: int | None = None,
    between: Callable[[], object] = lambda: None,
) -> np.ndarray:
    """Every rank gets every score. `between` is called after each exchange."""
    scores = np.zeros(len(rows))
    for start in range(0, len(rows), _PIECE * team.size):
        span = slice(start, start + _PIECE * team.size)
        own = np.array_split(rows[span], team.size)[team.rank]
        place = np.array_split(scores[span], team.size)[team.rank]
        place[:] = score_rows(scorer, loader, loader.dataset.log, own, draws)
        team.sum(scores[span])
        between()
    return scores
