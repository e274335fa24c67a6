"""The settings of a target, and the rule that its window gives."""

import numpy as np

from gmtctr.data.times import LATEST, Duration, parse_duration
from gmtctr.io.chunks import in_chunks
from gmtctr.io.settings import Names
from gmtctr.settings import Settings


class TargetSettings(Settings):
    """A further label. `DataSettings.all_targets` describes the first one in this form too."""

    name: str  # what its figures and its column score_NAME are called
    label: str | None = None  # its column; by default, the one that it is named after
    positive: Names = ()  # or, in a log of events, the kinds of event that make it 1
    threshold: float | None = None  # the value from which it is 1
    label_time: str | None = None  # the column that says when it came about
    window: Duration | None = None  # by default, data.window
    given: str | None = None  # the label or earlier target that must be 1 for this one to be


def window_end(target: TargetSettings, time: np.ndarray) -> np.ndarray:
    """The last moment at which the label of an impression at each time can turn positive."""
    if target.window is None:
        return np.broadcast_to(LATEST, len(time))
    length = parse_duration(target.window)
    return in_chunks(lambda part: part + length, time)
