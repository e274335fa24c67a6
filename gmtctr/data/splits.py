"""Which rows train, validate and test; and the order that stands in for a missing time."""

import numpy as np
import pyarrow.compute as pc

from gmtctr.data.columns import is_in
from gmtctr.data.dataset import TEST, TRAIN, VALID
from gmtctr.data.schema import DataSettings
from gmtctr.data.table import Table
from gmtctr.data.times import Clock, parse_time
from gmtctr.errors import InputError

PART_NAMES = {
    TRAIN: ("train", "training"),
    VALID: ("valid", "validation", "val", "dev"),
    TEST: ("test", "testing"),
}


def split(
    table: Table,
    data: DataSettings,
    time: np.ndarray | None,
    clock: Clock | None,
    files: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's part and time. `files` is the part that each of the table's files is for."""
    order = np.random.default_rng(data.seed).permutation(len(table)) if time is None else time
    if data.split.valid:
        part = files[table.origin_of(table.positions)]
    elif data.split.column:
        part = _by_column(table, data.split.column)
    else:
        if data.split.dates:
            cuts = np.array(
                [
                    parse_time(table.connection, d, "data.split.dates", clock)
                    for d in data.split.dates
                ]
            )
            if cuts[0] >= cuts[1]:
                raise InputError("data.split.dates: validation must start before the test.")
        else:
            shares = np.cumsum(data.split.fractions[:2]).round(12)
            cuts = np.sort(order)[(shares * len(order)).astype(int).clip(max=len(order) - 1)]
        part = np.searchsorted(cuts, order, side="right")  # a timestamp is never divided
    if time is None:  # held-out rows come after every training row, and all at once
        order = np.where(part == TRAIN, order, len(order))
    return part.astype(np.int8), order.astype(np.int64)


def _by_column(table: Table, column: str) -> np.ndarray:
    text = pc.utf8_lower(table.text(column))
    part = np.select([is_in(text, names) for names in PART_NAMES.values()], list(PART_NAMES), -1)
    if (part < 0).any():
        table.refuse(part < 0, column, "but data.split.column must hold train, valid or test.")
    return part
