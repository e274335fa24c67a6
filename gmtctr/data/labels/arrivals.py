"""The labels of some impressions with the times at which they arrive, however they were found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.fields import Column
from gmtctr.data.schema import DataSettings
from gmtctr.io.chunks import in_chunks, side_by_side
from gmtctr.io.names import plain_name


class Target(NamedTuple):
    value: np.ndarray  # int8
    arrives: np.ndarray  # when it turns positive; in a log with late labels, LATEST if never
    overdue: np.ndarray | None = None  # the negatives that turned positive after their window


@dataclass(frozen=True)
class Labels:
    data: DataSettings
    targets: Sequence[Target]  # the label, and then each further target
    settled: np.ndarray  # when the outcomes of a negative are known
    notes: list[str]
    withheld: np.ndarray | None = None  # rows whose outcomes did not come about in time

    @property
    def arrays(self) -> dict[str, Any]:
        """The label arrays of a `Log` that these settings need."""
        (label, arrives, _), further = self.targets[0], self.targets[1:]
        arrays = {"label": label}
        if self.data.label_time or self.data.window or self.data.event:
            arrays["label_time"] = in_chunks(np.where, label == 1, arrives, self.settled)
        if further:
            arrays["targets"] = side_by_side(
                [target.value for target in further], len(label), np.int8
            )
        if self.data.timed_targets:
            times = [target.arrives for target in further]
            arrays["target_time"] = side_by_side(times, len(label), np.int64)
        return arrays


def without_outcomes(
    outcomes: Mapping[str, Column], rows: np.ndarray | None, data: DataSettings
) -> dict[str, Column]:
    """The outcome columns, empty in these `rows`. The slot stays, since no label decides it."""

    def emptied(values: pa.Array | np.ndarray, gone: np.ndarray) -> Column:
        if isinstance(values, np.ndarray):
            return np.where(gone, np.nan, values)
        empty = [] if pa.types.is_large_list(values.type) else ""
        return pc.if_else(gone, pa.scalar(empty, values.type), values)

    if rows is None or not rows.any():
        return dict(outcomes)
    slot = plain_name(data.position or "")
    return {
        name: values if plain_name(name) == slot else in_chunks(emptied, values, rows)
        for name, values in outcomes.items()
    }
