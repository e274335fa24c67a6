"""A run's figures on the whole catalogue, which are stored request by request for reports."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from gmtctr.data.dataset import TEST, Log
from gmtctr.data.schema import ITEM
from gmtctr.errors import InputError
from gmtctr.inference.recommending.recommender import Recommender
from gmtctr.inference.recommending.requests import TOP, positives_in, requests_of
from gmtctr.inference.scorer import Scorer
from gmtctr.live.snapshot import Snapshot

MOST_REQUESTS, SOME_REQUESTS = 50_000, 2000  # that `evaluate` judges, and that training does


class NoRequestError(InputError):
    pass


def catalogue_figures(
    scorer: Scorer, state: Snapshot, log: Log, most: int, store: bool
) -> dict[str, Any]:
    """On the test rows of `log`. With `store`, the run keeps the figures of each request."""
    recommender = Recommender(scorer)
    requests = requests_of(state.dataset, log, positives_in(log, TEST), most)
    if (lines := recommender.judged(state, requests)).empty:
        raise NoRequestError("No test row is a positive on an item that is new to its user.")
    items, found = len(state.dataset.entities[ITEM]) - 1, {}
    for name in ("", "model_", "popular_"):
        found[name] = {figure: float(lines[name + figure].mean()) for figure in ("recall", "ndcg")}
        found[name]["coverage"] = len(np.unique(np.concatenate(lines.pop(f"{name}items")))) / items
    figures: dict[str, Any] = {"requests": len(lines), "top": TOP, **found[""]}
    figures["proposed_recall"] = float(lines["proposed_recall"].mean())
    figures |= {"model_alone": found["model_"], "popularity": found["popular_"]}
    if store:
        with suppress(OSError):  # A report then names the command that stores them.
            validation = {"valid_ndcg": recommender.blend().valid_ndcg}
            scorer.run.store_lists(lines, figures | validation)
    return figures


def judge_new_run(folder: Path) -> None:
    """Stores the figures on some requests, if there are any. A later `evaluate` judges more."""
    with closing(Scorer(folder)) as scorer, suppress(NoRequestError):
        scorer.need_graph()
        catalogue_figures(scorer, scorer.trained, scorer.dataset.log, SOME_REQUESTS, True)
