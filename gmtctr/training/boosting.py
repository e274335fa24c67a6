"""Fits LightGBM, stopping on the validation rows."""

import math
import time
from typing import Any

import numpy as np
import torch

from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import TRAIN, VALID
from gmtctr.models.lightgbm import Trees, library
from gmtctr.runs.fitted import FittedTrees, in_batches
from gmtctr.training.downsampling import thinned
from gmtctr.training.fit import Fit
from gmtctr.training.tensorboard import Watch


def fit_trees(
    trees: Trees, loader: Loader, seed: int, negative_rate: float, watch: Watch, rounds: int | None
) -> Fit:
    """Given `rounds`, it needs no validation rows."""
    lightgbm, settings, log = library(), trees.settings, loader.dataset.log
    random = np.random.default_rng(seed)
    train, valid = (
        thinned(log.rows_of(part), log.label, negative_rate, random) for part in (TRAIN, VALID)
    )

    def matrix(rows: np.ndarray) -> np.ndarray:
        return np.vstack([trees.matrix(loader.scoring(log, part)) for part in in_batches(rows)])

    matrix(train[:1])  # so that compilation is not timed
    held_out = None if rounds else matrix(valid)
    started = time.perf_counter()
    fitted = lightgbm.Dataset(
        matrix(train), log.label[train], categorical_feature=trees.categorical_columns
    )
    stopping: dict[str, Any] = {}
    if not rounds:
        stopping["valid_sets"] = [fitted.create_valid(held_out, log.label[valid])]
        stopping["callbacks"] = [
            lambda at: watch(at.iteration + 1, {"valid/logloss": at.evaluation_result_list[0][2]}),
            lightgbm.early_stopping(settings.patience, verbose=False),
        ]
    booster = lightgbm.train(
        {
            "objective": "binary",
            "learning_rate": settings.learning_rate,
            "num_leaves": settings.leaves,
            "min_data_in_leaf": min(settings.min_rows_in_leaf, max(len(train) // 50, 1)),
            "feature_fraction": settings.feature_share,
            "cat_smooth": settings.category_smoothing,
            "cat_l2": settings.category_smoothing,
            "seed": seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": torch.get_num_threads(),
            "verbose": -1,
        },
        fitted,
        rounds or settings.trees,
        **stopping,
    )
    seconds, best = time.perf_counter() - started, [{"rounds": booster.current_iteration()}]
    return Fit(FittedTrees(trees, booster, math.log(negative_rate)), len(train), seconds, best)
