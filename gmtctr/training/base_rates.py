"""What a head takes from the targets' rates, and how scores are brought to the validation rate."""

import math

import numpy as np
import torch
from scipy.special import entr, logit

from gmtctr.data.dataset import POSITIONS, TRAIN, VALID, Dataset
from gmtctr.models.heads import HeadSettings, TargetHead
from gmtctr.runs.calibration import ENOUGH, Calibration, platt

_MOST_BALANCE = 5


def start_head(head: TargetHead, dataset: Dataset, base_rate: bool, negative_rate: float) -> None:
    """Tell a head the rates in training, which uses `negative_rate` of the negatives."""
    data, train = dataset.log, dataset.log.part == TRAIN
    for target, given in enumerate(head.given if base_rate else ()):
        label = data.labels_of(target)
        known = train & (label >= 0)
        if given is not None:  # the head multiplies by that target's probability
            known &= data.labels_of(given) == 1
        weight = None if data.weight is None else data.weight[known]
        counts = np.bincount(label[known], weight, minlength=2) + 0.5
        head.base[target] = logit(counts[1] / counts.sum()) - math.log(negative_rate)
    if data.position is not None:
        shown = np.bincount(data.position[train] + 1, minlength=POSITIONS + 1)
        head.slot_shares.copy_(torch.from_numpy(shown / shown.sum()))


def target_weights(dataset: Dataset, settings: HeadSettings) -> list[float]:
    """The weight of each further target's loss.

    A rare target has a small loss, and so would hardly shape the layers that all targets share. Its
    weight is raised by the ratio of the label's entropy to its own.
    """
    entropy, train = [], dataset.log.part == TRAIN
    for target in range(len(dataset.settings.all_targets)):
        label = dataset.log.labels_of(target)
        counts = np.array([np.count_nonzero(train & (label == k)) + 0.5 for k in (0, 1)])
        entropy.append(entr(counts / counts.sum()).sum())
    most = _MOST_BALANCE if settings.balance else 1
    return [
        settings.weight * float(np.clip(entropy[0] / of_target, 1, most))
        for of_target in entropy[1:]
    ]


def calibrated(calibration: Calibration, dataset: Dataset, scores: np.ndarray) -> Calibration:
    """The map after it is fitted to the validation rows, to which it gave these `scores`."""
    data, rows = dataset.log, dataset.log.rows_of(VALID)
    for target, score in enumerate(scores.T):
        label = data.labels_of(target)[rows]
        known = label >= 0
        if np.bincount(label[known], minlength=2).min() >= ENOUGH:
            weight = None if data.weight is None else data.weight[rows[known]]
            # Labels carry the effect of the slot and scores do not, which would distort a slope.
            fitted = platt(label[known], score[known], weight, fit_slope=data.position is None)
            calibration = calibration.then(target, *fitted)
    return calibration
