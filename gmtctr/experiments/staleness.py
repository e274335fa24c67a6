"""What becomes of a model's scores when no new events reach it."""

from dataclasses import replace

import numpy as np

from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import TEST, TRAIN, VALID
from gmtctr.data.times import LATEST
from gmtctr.runs.calibration import Calibration, platt
from gmtctr.runs.fitted import FittedModel, score_rows
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.distributed.scoring import score_together

_ROWS = 1000  # about as many are scored for each silence
_SILENCES = (0.003, 0.02, 0.1, 1)  # as shares of the log's span
_HIDDEN = 0.1  # no more of the log is hidden; for a longer silence, the rows come later


def can_go_stale(loader: Loader) -> bool:
    view = loader.view
    return bool(view and view.visibility.mode == "rolling" and loader.dataset.codecs.pause < LATEST)


def stale_calibration(model: FittedModel, loader: Loader) -> Calibration:
    """Fits the scores that rows get from an old history to those that they get from a fresh one."""
    assert loader.view
    dataset, log, delay = loader.dataset, loader.dataset.log, loader.view.visibility.delay
    rows = log.rows_of(VALID if dataset.settings.split.hold_out else TRAIN)
    rows = rows[-(len(log) // 10 + 1) :]
    unit = np.unique(log.as_of[rows] if loader.reads.page else rows, return_inverse=True)[1]
    rows = rows[np.random.default_rng(0).random(unit.max() + 1)[unit] < _ROWS / len(rows)]
    if not len(rows):
        return model.calibration
    sample, each, span = log.take(rows), np.arange(len(rows)), log.time[-1] - log.time[0]
    fresh = score_rows(model, loader, sample, each).T
    knots = [(float(dataset.codecs.pause), *(0.0, 1.0) * len(fresh))]
    for silence in (int(share * span) for share in _SILENCES):
        if silence > dataset.codecs.pause:
            later = sample.as_of + max(silence - int(_HIDDEN * span), 0)
            late = replace(sample, time=later, page_time=None)
            stale = score_rows(model, loader.seeing(delay=delay + silence), late, each).T
            fits = (platt(*pair, None, fit_slope=True) for pair in zip(fresh, stale, strict=True))
            knots.append((float(silence), *(number for fit in fits for number in fit)))
    return replace(model.calibration, stale=tuple(knots))


def scores_without_events(model: FittedModel, loader: Loader, group: ProcessGroup) -> np.ndarray:
    """The scores of the test rows, if history had stopped at the first of them."""
    log = loader.dataset.log
    times = log.as_of[rows := log.rows_of(TEST)]
    scores = score_together(model, loader.seeing(until=int(times.min())), rows, group)
    return model.calibration.after_silence(scores, times - times.min())
