"""Reads the labels of a log that holds them in columns, with the times at which they arrive."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from gmtctr.data.codecs.labels import LabelCodec
from gmtctr.data.codecs.times import TimeCodec, fit_times
from gmtctr.data.dataset import OPEN, Dataset
from gmtctr.data.labels.arrivals import Labels, Target
from gmtctr.data.labels.targets import TargetSettings, window_end
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import LATEST
from gmtctr.io.cells import is_empty, matches
from gmtctr.io.chunks import in_chunks
from gmtctr.io.table import Table

# How exports fill the gap: NULL, 0, 0000-00-00, -1, 9999-12-31 or 9999999999.
_NO_TIME = r"^(\D*|[-0:./ T]*|-1(\.0)?|9999-12-31.*|9{10,}(\.0)?)$"


@dataclass(frozen=True)
class LabelColumns:
    """The codecs of the label columns and of their times, by the name of the target."""

    data: DataSettings
    values: Mapping[str, LabelCodec]
    times: Mapping[str, TimeCodec]

    @classmethod
    def fit(cls, table: Table, data: DataSettings, clock: TimeCodec | None) -> Self:
        values, times = {}, {}
        for target in data.all_targets:
            if target.label:
                codec = LabelCodec.fit(table, target.label, target.threshold, data.decimal)
                values[target.name] = codec
            if target.label_time and clock:
                timed = table.take(has_time(table, target.label_time))
                times[target.name] = fit_times(timed, target.label_time, data.time_format, clock)[0]
        return cls(data, values, times)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        data, codecs = dataset.settings, dataset.codecs
        first = {data.target_names[0]: codecs.label} if codecs.label else {}
        return cls(data, first | codecs.targets, codecs.label_times)

    def read(
        self, table: Table, time: np.ndarray, absent: Mapping[str, np.ndarray] | None = None
    ) -> Labels:
        """For impressions at these times. A further target whose column is absent is OPEN.

        `absent` gives, by target, the rows that came without a column that other rows have.
        """
        data, notes = self.data, list[str]()
        found, news = list[Target](), time
        for number, target in enumerate(data.all_targets):
            given = data.given_targets[number]
            earlier = None if given is None else found[given].value
            if absent and target.name in absent:
                value, known = np.full(len(table), OPEN, np.int8), ~absent[target.name]
                earlier = None if earlier is None else earlier[known]
                value[known] = self._values(table.take(known), target, earlier)
            else:
                value = self._values(table, target, earlier)
            if not data.has_late_labels:
                found.append(Target(value, time))
                continue
            end = window_end(target, time)
            arrives = self._arrivals(table, target, value == 1, time)
            if not number:
                news = self._outcome_times(table, Target(value, arrives), time)
            comes = arrives if number in data.timed_targets else news
            if (overdue := (value == 1) & (comes > end)).any():
                value, arrives = np.where(overdue, 0, value), np.where(overdue, LATEST, arrives)
                notes.append(
                    f"{overdue.sum():,} rows turned positive in '{target.name}' after their window "
                    f"of {target.window}, and count as negatives."
                )
            found.append(Target(value, arrives, overdue))
        end = window_end(data.all_targets[0], time)
        withheld = in_chunks(lambda at, last: (at > last) | (at == LATEST), news, end)
        return Labels(data, found, in_chunks(np.minimum, news, end), notes, withheld)

    def _values(self, table: Table, target: TargetSettings, given: np.ndarray | None) -> np.ndarray:
        if not target.label:  # a log of positives only
            return np.ones(len(table), np.int8)
        if target.label not in table:
            return np.full(len(table), OPEN, np.int8)
        codec = self.values[target.name]
        if given is None:
            return codec.decode(table, target.label)
        # Exports leave a purchase empty where there was no click.
        value, stated = np.zeros(len(table), np.int8), ~is_empty(table.text(target.label))
        stated |= given == 1
        value[stated] = codec.decode(table.take(stated), target.label)
        return value

    def _arrivals(
        self, table: Table, target: TargetSettings, positive: np.ndarray, time: np.ndarray
    ) -> np.ndarray:
        """With no column of times, a positive is known only when its window ends."""
        if not (column := target.label_time):
            known = window_end(target, time) if target.window else time
            return in_chunks(lambda is_one, at: np.where(is_one, at, LATEST), positive, known)
        arrives = np.full(len(table), LATEST)
        if not positive.any():
            return arrives
        assert target.label
        if column not in table:
            table.refuse(positive, target.label, f"a positive, which needs its time in '{column}'.")
        dated = positive & has_time(table, column)
        if (lacking := positive & ~dated).any() and not target.window:
            remedy = "Fill it in; or give a window, at whose end such a label is then known."
            table.refuse(lacking, column, f"but a positive '{target.label}' needs a time. {remedy}")
        arrives[lacking] = window_end(target, time[lacking])
        arrives[dated] = self.times[target.name].decode(table.take(dated), column)
        if (early := arrives < time).any():
            remedy = "Check that both are times, not durations, in one zone and equally precise."
            table.refuse(early, column, f"which is before the row's '{self.data.time}'. {remedy}")
        return arrives

    def _outcome_times(self, table: Table, first: Target, time: np.ndarray) -> np.ndarray:
        """When each row's outcomes come about, and the targets that arrive with its label.

        For a negative that is its own label time, if it has one, and else the end of its window.
        """
        data, target = self.data, self.data.all_targets[0]
        if not (target.label_time or target.window):
            return time
        known = in_chunks(np.where, first.value == 1, first.arrives, window_end(target, time))
        is_read = data.outcome_columns or len(data.timed_targets) < len(data.targets)
        if not ((column := target.label_time) and column in table and is_read):
            return known
        known, stated = known.copy(), (first.value == 0) & has_time(table, column)
        decoded = self.times[target.name].decode(table.take(stated), column)
        known[stated] = np.where(decoded < time[stated], known[stated], decoded)
        return known


def has_time(table: Table, column: str) -> np.ndarray:
    return ~matches(table.text(column), _NO_TIME)
