"""Times that name a zone, and clock times that name none."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.times import DAY, EARLIEST, LATEST
from gmtctr.io.cells import as_moments, matches
from gmtctr.io.table import Table

_ZONED = r"(?i)(:\d\d|T\d{6})([.,]\d+)? ?([AP]M ?)?([+-]\d[\d:]*|Z|[A-Z][A-Z][A-Z][\w/+-]*|UT)$"


def names_zone(text: pa.Array) -> np.ndarray:
    return matches(text, _ZONED)


def has_zone(cells: pa.Array) -> np.ndarray | None:
    """Like `names_zone`, for timestamps and dates. None for cells of other types."""
    if as_moments(cells[:0]) is None:
        return None
    return cells.is_valid().to_numpy(False) * np.int8(bool(getattr(cells.type, "tz", None)))


def zoned_cells(table: Table, column: str) -> np.ndarray:
    return table.decoded(column, has_zone, -1, names_zone) > 0


def from_clock(times: np.ndarray, zone: str) -> np.ndarray:
    """What a zone's clocks showed, as UTC. Of an hour that came twice, the first is meant."""
    real = times > EARLIEST
    shown = pa.array(times * real, pa.timestamp("us"))
    placed = pc.assume_timezone(shown, zone, ambiguous="earliest", nonexistent="latest")
    return np.where(real, placed.cast(pa.int64()).to_numpy(), times)


def at_midnight(times: np.ndarray, zone: str | None) -> np.ndarray:
    moments = pa.array(times * (times < LATEST), pa.timestamp("us", zone))
    return pc.local_timestamp(moments).cast(pa.int64()).to_numpy() % DAY == 0
