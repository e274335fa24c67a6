"""Which rows train, validate and test; and the order that stands in for a missing time."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.times import TimeCodec, parse_time
from gmtctr.data.dataset import TEST, TRAIN, UNSCORED, VALID
from gmtctr.data.pages import varies_in_page
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import parse_duration
from gmtctr.errors import InputError
from gmtctr.io.cells import by_value, is_in
from gmtctr.io.chunks import in_chunks, numbered, taken
from gmtctr.io.table import Table

PART_NAMES = {
    TRAIN: ("train", "training"),
    VALID: ("valid", "validation", "val", "dev"),
    TEST: ("test", "testing"),
}


def split(
    table: Table,
    data: DataSettings,
    time: np.ndarray | None,
    clock: TimeCodec | None,
    files: np.ndarray,
    page: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's part and time. `files` is the part that each of the table's files is for.

    `time` is the earliest time of the row's page, so the rows of a page stay together.
    """
    order = _seeded_order(len(table), page, data.seed) if time is None else time
    if not data.split.hold_out:
        part = np.full(len(table), TRAIN, np.int8)
    elif data.split.valid and not data.added:  # added events belong to no file
        part = in_chunks(lambda at: files[table.origin_of(at)].astype(np.int8), table.positions)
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
            places = (shares * len(order)).astype(int).clip(max=len(order) - 1)
            ranked = in_chunks(np.copy, order)
            ranked.partition(places)
            cuts = _with_room_for_windows(ranked[places], ranked, data)
        # A timestamp is never divided.
        part = in_chunks(lambda at: np.searchsorted(cuts, at, side="right").astype(np.int8), order)
        if data.split.end:  # later rows stay in the log, as history for yet later ones
            end = parse_time(table.connection, data.split.end, "data.split.end", clock)
            if end <= cuts[1]:
                raise InputError("data.split.end: the test must end after it starts.")
            part[order >= end] = UNSCORED
    if data.page and page is not None and (divided := varies_in_page(page, part)).any():
        remedy = "Put all the rows of a page in one part, and give each request an ID of its own."
        table.refuse(divided, data.page, f"a page that is in two parts of the split. {remedy}")
    if time is None:  # held-out rows come after every training row, and all at once
        order = in_chunks(lambda p, at: np.where(p == TRAIN, at, len(table)), part, order)
    return part, order


def _with_room_for_windows(cuts: np.ndarray, times: np.ndarray, data: DataSettings) -> np.ndarray:
    """Starts a held-out part earlier, if windows would leave it less than half of its share.

    This reorders `times`.
    """
    if not (windows := [parse_duration(t.window) for t in data.all_targets if t.window]):
        return cuts
    end = times.max() + 1
    for part in (TEST, VALID):
        closed = int(np.count_nonzero(times < end - max(windows)))
        place = max(closed - math.ceil(data.split.fractions[part] * len(times) / 2), 0)
        times.partition(place)
        cuts[part - 1] = end = min(cuts[part - 1], times[place])
    if end == times.min():
        raise InputError(
            "The log is too short for its windows: validation and test rows each need a whole "
            "window after them. Give a shorter window, or a longer log."
        )
    return cuts


def _seeded_order(rows: int, page: np.ndarray | None, seed: int) -> np.ndarray:
    """A random place for each row, which the rows of a page share."""
    order = numbered(rows if page is None else page.max() + 1)
    np.random.default_rng(seed).shuffle(order)
    return order if page is None else taken(order, page)


def _by_column(table: Table, column: str) -> np.ndarray:
    def part_of(text: pa.Array) -> np.ndarray:
        named = [is_in(pc.utf8_lower(text), names) for names in PART_NAMES.values()]
        return np.select(named, list(PART_NAMES), -1).astype(np.int8)

    part = by_value(part_of, table.text(column))
    if (part < 0).any():
        table.refuse(part < 0, column, "but data.split.column must hold train, valid or test.")
    return part
