"""Whether a retrained run may take the place of the run in use."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from gmtctr.data.dataset import TRAIN, Dataset
from gmtctr.inference.judged import EvaluationRows
from gmtctr.reporting.figures import FIGURES
from gmtctr.reporting.same_rows import paired_table

MAX_CHANGE = 1.5  # the factor by which the click rate may change, by default
# These figures differ a little from night to night. A clear difference counts only beyond this
# share of the old run's log loss, and beyond this distance of calibration from 1.
_LOSS_MARGIN, _CALIBRATION_MARGIN = 0.01, 0.2


def difference_in_words(table: pd.DataFrame) -> str:
    """The last line of a `paired_table`."""
    line = table.iloc[-1]
    return (
        f"{FIGURES[line['metric']].compared_title} differs by {line['difference']:+.4f} "
        f"(95% interval {line['low']:+.4f} to {line['high']:+.4f})"
    )


def poor_probabilities(rows: EvaluationRows, scores: Mapping[str, np.ndarray]) -> Iterator[str]:
    """A sentence for each way in which the second run's are clearly worse than the first's."""
    for metric in ("logloss", "calibration"):
        table = paired_table(rows, scores, metric)
        margin = _LOSS_MARGIN * table["logloss"][0] if metric == "logloss" else _CALIBRATION_MARGIN
        if table["verdict"][1] == "worse" and table["difference"][1] > margin:
            yield f"Its {difference_in_words(table)}, which is clearly worse."


def sudden_change(old: Dataset, new: Dataset, max_change: float) -> Iterator[str]:
    """A sentence, if the newest rows of two runs have very different click rates.

    When clicks get lost on their way, the new run learns the lower rate, and the comparison on the
    newest rows then favours it.
    """
    before, after = (
        (d.all_targets[0], d.drop, d.negative_rate) for d in (old.settings, new.settings)
    )
    if before != after:
        return
    (was, error), (now, other_error) = _log_rate(old), _log_rate(new)
    if abs(now - was) > max(math.log(max_change), 3 * math.hypot(error, other_error)):
        yield (
            f"The rate of '{new.settings.target_names[0]}' has gone from {math.exp(was):.3g} to "
            f"{math.exp(now):.3g}. Check that no events were lost. If the change is real, retrain "
            f"with max_change={math.ceil(math.exp(abs(now - was)) + 0.5)} and another out=."
        )


def _log_rate(dataset: Dataset) -> tuple[float, float]:
    """The logarithm of the rate of positives in the held-out rows, and its standard error."""
    log = dataset.log
    labels = log.label[log.part > TRAIN]
    if not len(labels):  # a run from refit=
        labels = log.label[log.part == TRAIN][-len(log) // 5 :]
    clicks = labels.sum(dtype=float) + 0.5
    rate = clicks / (len(labels) + 1)
    return math.log(rate), math.sqrt((1 - rate) / clicks)
