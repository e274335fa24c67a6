"""How far ahead an event may be dated. Rows with no time follow the newest event, so one that is
dated too late would age all history."""

from dataclasses import dataclass
from time import time_ns

import numpy as np

from gmtctr.data.dataset import Dataset
from gmtctr.data.rows import Rows
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import LATEST, parse_duration
from gmtctr.errors import InputError
from gmtctr.io.table import Table

DEFAULT = "15h"  # local times with no zone are read as UTC, and are up to 14 hours ahead of it
_YEAR = 366 * 86_400 * 10**6  # microseconds


@dataclass(frozen=True)
class Horizon:
    time: int
    what: str = ""  # for a message

    def refuse_later(self, table: Table, events: Rows, data: DataSettings) -> None:
        """Refuses the `events` of this `table` if one of them, or its label, is too late."""
        columns = {data.time: events["time"]}
        for k, target in enumerate(data.all_targets):
            if target.label_time:
                is_positive = events[f"label.{k}"] == 1
                columns[target.label_time] = np.where(is_positive, events[f"label_time.{k}"], 0)
        for column, times in columns.items():
            if (ahead := times >= self.time).any():
                table.refuse(ahead, str(column), f"which is {self.what}")


class Skew:
    """The clock says nothing of a log whose times are plain numbers, or lie in the future."""

    def __init__(self, dataset: Dataset, bound: str | None = None) -> None:
        try:
            self._span = parse_duration(str(bound or DEFAULT))
        except ValueError as error:
            raise InputError(f"skew: {error}") from None
        self._bound, self._end = bound, int(dataset.log.time[-1])
        self._ticks = not dataset.clock or dataset.clock.is_ticks
        self._clockless = self._ticks or self._end > _now() + parse_duration(DEFAULT)
        self.needs_newest = bool(self._clockless and bound)

    def horizon(self, newest: int | None = None) -> Horizon:
        """The time from which events are refused. Without `newest`, it is for stored ones."""
        remedy = "Check its time zone and its unit, or give a longer skew=."
        if not self._clockless:
            what = f"more than {self._bound or DEFAULT} ahead of this machine's clock. {remedy}"
            return Horizon(max(_now() + self._span, self._end) + 1, what)
        if self._bound and newest is not None:
            what = f"more than {self._bound} after the newest event. {remedy}"
            return Horizon(newest + self._span + 1, what)
        if self._ticks or self._bound:
            return Horizon(LATEST)
        return Horizon(self._end + _YEAR + 1, f"over a year after the log's end. {remedy}")


def _now() -> int:
    return time_ns() // 1000
