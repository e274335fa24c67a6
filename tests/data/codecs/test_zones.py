import numpy as np
import pandas as pd
import pytest

from gmtctr.data.times import SECOND
from gmtctr.errors import InputError
from tests.data.samples import ten_rows

# Paris moves its clocks forward on 31 March.
CLOCK = pd.date_range("2024-03-26 12:00", periods=10, freq="D")
PLACED = CLOCK.tz_localize("Europe/Paris")
EXACT = np.array([time.timestamp() for time in PLACED], np.int64) * SECOND
ZONED = [
    list(PLACED),
    list(PLACED.strftime("%Y-%m-%dT%H:%M:%S%z")),
    list(PLACED.strftime("%Y-%m-%d %H:%M %Z")),
    list(PLACED.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ")),
]


@pytest.mark.parametrize("path", ["log.csv", "log.parquet"])
def test_times_with_no_zone_are_in_the_given_one(load, column, path):
    dataset = load(ten_rows(time=CLOCK), path=path, zone="Europe/Paris")
    np.testing.assert_array_equal(dataset.log.time, EXACT)
    for cells in (*ZONED, CLOCK, CLOCK.strftime("%d %b %Y %I:%M %p"), EXACT // SECOND):
        np.testing.assert_array_equal(dataset.clock.decode(column(*cells), "x"), EXACT)


@pytest.mark.parametrize("cells", ZONED)
def test_a_log_with_no_zone_refuses_a_time_that_has_one(load, column, cells):
    with pytest.raises(InputError, match=r"data\.zone="):
        load(ten_rows(time=CLOCK)).clock.decode(column(*cells), "x")
    zoned = load(ten_rows(time=PLACED)).clock
    np.testing.assert_array_equal(zoned.decode(column(*cells), "x"), EXACT)


def test_an_unknown_zone_is_refused(load):
    with pytest.raises(InputError, match="no zone 'Paris'"):
        load(zone="Paris")
