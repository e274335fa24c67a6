"""The training loop that every neural model shares."""

import logging
import math
import time
from collections.abc import Iterator
from copy import deepcopy
from itertools import islice

import numpy as np
import torch

from gmtctr.batches.gather import Forgetting
from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import TRAIN, VALID
from gmtctr.errors import InputError
from gmtctr.metrics import auc, log_loss
from gmtctr.models.base import Network
from gmtctr.runs.scorers import NetworkScorer, in_batches, score_rows
from gmtctr.training.board import Watch, unwatched
from gmtctr.training.fit import Fit, progress_bar
from gmtctr.training.settings import TrainerSettings
from gmtctr.training.stepper import Stepper

log = logging.getLogger(__name__)

_MIN_STEPS_BETWEEN_VALIDATIONS = 40  # fewer show only noise, and would stop a small log early
_MIN_STEPS_PER_EPOCH = 32  # a log too small for that gets smaller batches


def _epochs(
    rows: np.ndarray, size: int, epochs: int, seed: int
) -> Iterator[tuple[int, np.ndarray]]:
    for epoch in range(epochs):
        order = np.random.default_rng([seed, epoch]).permutation(rows)
        yield from ((epoch, part) for part in in_batches(order, size))


def fit_network(
    network: Network,
    loader: Loader,
    settings: TrainerSettings,
    seed: int,
    device: torch.device,
    watch: Watch = unwatched,
) -> Fit:
    """Train until validation stops improving, and leave `network` with the best weights."""
    data = loader.dataset.log
    train, valid = data.rows_of(TRAIN), data.rows_of(VALID)
    size = min(settings.batch_size, max(len(train) // _MIN_STEPS_PER_EPOCH, 16))
    per_epoch = math.ceil(len(train) / size)
    steps = min(per_epoch * settings.max_epochs, settings.max_steps or math.inf)
    interval = max(per_epoch // settings.validations_per_epoch, _MIN_STEPS_BETWEEN_VALIDATIONS)
    weights = np.exp(np.linspace(-settings.recency, 0, len(train), dtype=np.float32))
    weights /= weights.mean()

    stepper = Stepper(network.to(device), settings, len(train))
    stepper.warm_up(loader.training(train[-2:], 0, None).to(device))
    best, best_state, stalls, curve = -math.inf, {}, 0, []
    rows_done, seconds = 0, 0.0
    with progress_bar() as bar:
        task = bar.add_task("", total=len(train), rate=0)
        for epoch, rows in islice(_epochs(train, size, settings.max_epochs, seed), int(steps)):
            started = time.perf_counter()
            random = np.random.default_rng([seed, epoch, stepper.steps])
            forgetting = Forgetting(random, settings.id_dropout, settings.value_dropout)
            weight = None
            if settings.recency and loader.dataset.settings.timed:
                weight = torch.from_numpy(weights[np.searchsorted(train, rows)]).to(device)
            stepper.step(loader.training(rows, epoch, forgetting).to(device), weight)
            rows_done, seconds = rows_done + len(rows), seconds + time.perf_counter() - started
            if (stepper.steps - 1) % per_epoch == 0:
                bar.reset(task, description=f"epoch {epoch + 1}")
            bar.update(task, advance=len(rows), rate=rows_done / seconds)
            if stepper.steps % interval and stepper.steps < steps:
                continue

            scorer = NetworkScorer(stepper.averaged)
            scores = score_rows(scorer, loader, data, valid, draws=1)
            area, loss = auc(data.label[valid], scores), log_loss(data.label[valid], scores)
            if not math.isfinite(loss):
                raise InputError(
                    f"Scores are not finite at step {stepper.steps}. Lower trainer.learning_rate."
                )
            curve.append({"epoch": rows_done / len(train), "auc": area, "logloss": loss})
            log.info(
                f"  epoch {rows_done / len(train):5.2f}  valid AUC {area or math.nan:.4f}  "
                f"log loss {loss:.4f}  {rows_done / seconds:,.0f} rows/s"
            )
            speed = rows_done / seconds
            watch(stepper.steps, {"valid/auc": area, "valid/logloss": loss, "rows/second": speed})
            merit = area if settings.monitor == "auc" and area is not None else -loss
            if merit > best:
                best, best_state, stalls = merit, deepcopy(scorer.network.state_dict()), 0
                continue
            if (stalls := stalls + 1) >= settings.patience:
                break
            stepper.decay_rate(settings.rate_decay)
    network.load_state_dict(best_state)
    return Fit(NetworkScorer(network), rows_done, seconds, curve)
