"""Keeps the weights and the figures from labels that had not arrived in time.

Training may use what had arrived when validation starts. Validation chooses the weights and their
calibration, so it may use what had arrived when the test starts. The test may use what had arrived
when the log ends.
"""

from dataclasses import replace

import numpy as np

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import OPEN, PARTS, TRAIN, UNSCORED, VALID, Log
from gmtctr.data.labels.history import with_copies
from gmtctr.data.labels.targets import TargetSettings, window_end
from gmtctr.data.pages import over_page
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.io.chunks import in_chunks, taken, where_true


def deadlines(part: np.ndarray, as_of: np.ndarray) -> np.ndarray:
    """For each row, the time before which a label must arrive for that row's part to use it."""
    starts = [as_of.min(where=part > earlier, initial=LATEST) for earlier in (TRAIN, VALID)]
    return taken(np.array([*starts, LATEST]), part)  # UNSCORED counts from the end


def still_open(
    target: TargetSettings, time: np.ndarray, page: np.ndarray | None, deadline: np.ndarray
) -> np.ndarray:
    """Which rows' windows have not closed by their deadline, or by the last of these times.

    A page is open while any of its rows is. With no window, only a row that is shown after its
    deadline is open: no label of it could count.
    """
    shown = time if page is None else over_page(np.maximum, page, time)
    closes = window_end(target, shown) if target.window else shown
    last = time.max()
    return in_chunks(lambda end, due: (end >= due) | (end > last), closes, deadline)


def without_open_rows(
    part: np.ndarray, is_open: np.ndarray, data: DataSettings
) -> tuple[np.ndarray, list[str]]:
    """The parts with the open rows UNSCORED, and a note that counts those."""
    if not is_open.any():
        return part, []
    counts = []
    for number, name in enumerate(PARTS):
        rows = part == number
        if count := int(np.count_nonzero(rows & is_open)):
            counts.append(f"{count:,} {name}")
        if count and count == np.count_nonzero(rows):
            if not data.window:
                raise InputError(
                    f"Every {name} row is shown after a later part has started, so its label "
                    "would come too late. Give a split by time: train, then valid, then test."
                )
            raise InputError(
                f"data.window={data.window} leaves no {name} rows: each one's window is still open "
                "when the next part starts, or when the log ends. Give a shorter window, a longer "
                "log, or a split by time."
            )
    cause = "that were shown after a later part had started"
    if data.window:
        cause = f"whose window of {data.window} was still open when their part ended"
    left_out = np.count_nonzero(is_open & (part != UNSCORED))
    note = f"Left out {left_out:,} rows {cause} ({', '.join(counts)}). They stay history."
    return in_chunks(lambda parts, gone: np.where(gone, UNSCORED, parts), part, is_open), [note]


def without_nameless_rows(part: np.ndarray, nameless: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Takes the impressions that no event can be traced to out of the split."""
    if not nameless.any():
        return part, []
    note = (
        f"Left out {nameless.sum():,} impressions with no user or no item, since no event can be "
        "traced to them. They stay history."
    )
    return np.where(nameless, UNSCORED, part), [note]


def targets_as_known(
    log: Log, late: np.ndarray, deadline: np.ndarray, data: DataSettings
) -> np.ndarray:
    """`log.targets` as each row's part may know them."""
    assert log.targets is not None
    targets = in_chunks(np.copy, log.targets)
    for k in range(len(data.targets)):
        if k + 1 in data.timed_targets and log.target_time is not None:
            targets[log.target_time[:, k] >= deadline, k] = 0
        else:  # it arrives with the label
            targets[late, k] = 0
        if data.added:  # an event that came without the target
            targets[log.targets[:, k] == OPEN, k] = OPEN
    mark_open_targets(targets, log, deadline, data)
    return targets


def mark_open_targets(
    targets: np.ndarray, log: Log, deadline: np.ndarray, data: DataSettings
) -> None:
    """Sets each of the further `targets` of `log` to OPEN where its window has not closed."""
    for k, target in enumerate(data.all_targets[1:]):
        targets[still_open(target, log.time, log.page, deadline), k] = OPEN


def hide_late_labels(log: Log, late: np.ndarray, in_time: FieldArrays) -> tuple[Log, np.ndarray]:
    """Makes the `late` rows negatives within their parts. History keeps their true labels.

    `in_time` are the outcomes that the parts see. Also returns the old row behind each new one.
    """
    doubled, source, copies = with_copies(log, where_true(late))
    doubled.label[copies - 1] = 0
    origin = np.arange(len(doubled))
    origin[copies - 1] = len(doubled) + np.arange(len(copies))
    known = doubled.outcomes.followed_by(in_time.take(source[copies])).take(origin)
    return replace(doubled, outcomes=known), source


def note_late_labels(log: Log, late: np.ndarray) -> list[str]:
    if not (count := np.count_nonzero(late & (log.label == 1))):
        return []
    return [f"{count:,} positives arrived after their part had ended, and count as its negatives."]
