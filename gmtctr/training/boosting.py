"""Fits LightGBM, stopping on the validation rows."""

import math
import time
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import expit

from gmtctr.batches.loader import Loader, in_batches
from gmtctr.batches.pages import Pages, page_keys, page_offsets
from gmtctr.data.dataset import TRAIN, VALID, Log
from gmtctr.errors import InputError
from gmtctr.metrics import page_auc
from gmtctr.models.lightgbm import Trees, library
from gmtctr.runs.calibration import Calibration, platt
from gmtctr.runs.fitted import FittedTrees
from gmtctr.training.feeding.downsampling import thinned
from gmtctr.training.fit import Fit, Length
from gmtctr.training.tensorboard import Watch, unwatched

_BATCH, _SAMPLE = 512, 50_000  # rows


class _Part(NamedTuple):
    """Rows of the log, page after page if it has pages, with the matrix that the trees read."""

    rows: np.ndarray
    matrix: np.ndarray


def fit_trees(
    trees: Trees,
    loader: Loader,
    seed: int,
    negative_rate: float,
    watch: Watch,
    length: Length | None,
) -> Fit:
    """Given the `length` of an earlier run, it needs no validation rows."""
    log, data, random = loader.dataset.log, loader.dataset.settings, np.random.default_rng(seed)
    if trees.settings.objective == "lambdarank" and log.page is None:
        raise InputError("model.objective=lambdarank orders pages: add data.page=COLUMN.")
    train_rows, valid_rows = (
        thinned(log.rows_of(part), log.label, negative_rate, random) for part in (TRAIN, VALID)
    )
    _part(trees, loader, train_rows[:1])  # so that compilation is not timed
    valid = None if length else _part(trees, loader, valid_rows)
    started = time.perf_counter()
    train, boosters = _part(trees, loader, train_rows), []
    calibration = Calibration.neutral(data.given_targets)
    for target in range(len(data.given_targets)):
        rounds = [length["rounds"], *length.get("target_rounds", ())][target] if length else None
        watcher = unwatched if target else watch
        boosters.append(_boost(trees, log, target, train, valid, rounds, seed, watcher))
        calibration = calibration.then(
            target, *_to_log_odds(boosters[-1], trees, log, target, train)
        )
    first, *further = (booster.current_iteration() for booster in boosters)
    best = {"rounds": first} | ({"target_rounds": further} if further else {})
    model = FittedTrees(trees, boosters, calibration.then(0, math.log(negative_rate)))
    return Fit(model, len(train_rows), time.perf_counter() - started, [best])


def _part(trees: Trees, loader: Loader, rows: np.ndarray) -> _Part:
    log, folds, batches = loader.dataset.log, loader.folds_of(rows), []
    for in_fold in (rows[folds == fold] for fold in np.unique(folds)):
        batches += (
            Pages.of(log, in_fold).in_batches(_BATCH) if loader.by_page else in_batches(in_fold)
        )
    rows = np.concatenate(batches)
    matrix = [trees.matrix(loader.for_rows(b).scoring(log, b)) for b in batches]
    if log.position is not None:
        matrix = [np.c_[part, log.position[b]] for part, b in zip(matrix, batches, strict=True)]
    return _Part(rows, np.vstack(matrix))


def _boost(
    trees: Trees,
    log: Log,
    target: int,
    train: _Part,
    valid: _Part | None,
    rounds: int | None,
    seed: int,
    watch: Watch,
) -> Any:
    lightgbm, settings, label = library(), trees.settings, log.labels_of(target)

    def dataset(part: _Part, **options: Any) -> tuple[Any, np.ndarray]:
        known = label[part.rows] >= 0
        rows, matrix = part.rows[known], part.matrix if known.all() else part.matrix[known]
        if log.weight is not None:
            options["weight"] = log.weight[rows] / log.weight[train.rows].mean()
        if log.offset is not None:
            options["init_score"] = log.offset[rows]
        if settings.objective == "lambdarank":
            options["group"] = np.diff(page_offsets(*page_keys(log, rows)))
        columns = trees.categorical_columns
        return lightgbm.Dataset(matrix, label[rows], categorical_feature=columns, **options), rows

    parameters: dict[str, Any] = {
        "objective": settings.objective,
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.leaves,
        "min_data_in_leaf": min(settings.min_rows_in_leaf, max(len(train.rows) // 50, 1)),
        "feature_fraction": settings.feature_share,
        "cat_smooth": settings.category_smoothing,
        "cat_l2": settings.category_smoothing,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": torch.get_num_threads(),
        "verbose": -1,
    }
    if log.position is not None:  # the slot gets trees of its own, so that it only adds a term
        slot = train.matrix.shape[1] - 1
        parameters["interaction_constraints"] = [list(range(slot)), [slot]]
    fitted, _ = dataset(train)
    if valid is None or not (label[valid.rows] >= 0).any():
        return lightgbm.train(parameters, fitted, rounds or settings.patience)
    held_out, rows = dataset(valid, reference=fitted)
    name, page_metric = "logloss", None
    if log.page is not None:
        page, weight = log.page[rows], None if log.weight is None else log.weight[rows]
        if page_auc(label[rows], np.zeros(len(rows)), page, weight) is not None:
            name, parameters["metric"] = "page_auc", "None"

            def page_metric(score: np.ndarray, _: Any) -> tuple[str, float | None, bool]:
                return name, page_auc(label[rows], score, page, weight), True

    callbacks = [
        lambda at: watch(at.iteration + 1, {f"valid/{name}": at.evaluation_result_list[0][2]}),
        lightgbm.early_stopping(settings.patience, verbose=False),
    ]
    return lightgbm.train(
        parameters, fitted, settings.trees, [held_out], feval=page_metric, callbacks=callbacks
    )


def _to_log_odds(
    booster: Any, trees: Trees, log: Log, target: int, train: _Part
) -> tuple[float, float]:
    """The shift and the slope that turn a score in slot 0 into log-odds in an average slot."""
    shift, slope, ranks = 0.0, 1.0, trees.settings.objective == "lambdarank"
    if log.position is None and not ranks:
        return shift, slope
    sample = np.flatnonzero(log.labels_of(target)[train.rows] >= 0)
    sample = np.random.default_rng(0).permutation(sample)[:_SAMPLE]
    matrix, rows = train.matrix[sample], train.rows[sample]
    score = booster.predict(matrix, raw_score=True)
    if ranks:  # its scores have no scale of their own
        weight = None if log.weight is None else log.weight[rows]
        shift, slope = platt(log.labels_of(target)[rows], expit(score), weight, fit_slope=True)
    if log.position is not None:
        matrix[:, -1] = 0
        shift += slope * float(np.mean(score - booster.predict(matrix, raw_score=True)))
    return shift, slope
