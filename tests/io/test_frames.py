"""A frame that is read in memory gives the text that it would through the reader."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gmtctr.data.codecs.spellings import find_twins
from gmtctr.data.fields import Field
from gmtctr.io.frames import frame_table
from gmtctr.io.settings import FileSettings

MOMENTS = pd.to_datetime(["2024-03-01 00:00:00.00", "2024-03-01 12:30:10.50", None])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([7.0, 0.25, np.nan, 1e-5, np.inf], ["7", "0.25", "", "1e-05", "inf"]),
        ([2.0**53 - 1, 2.0**53], ["9007199254740991", "9.0071992547409920e+15"]),
        (np.float32([1234567.5, 0.1, 2**24]), ["1234567.5", "0.1", "1.6777216000000000e+07"]),
        (pd.array([1, None, 2**62 + 1], "Int64"), ["1", "", "4611686018427387905"]),
        (pd.array([True, False, None], "boolean"), ["true", "false", ""]),
        (pd.Categorical(["e\u0301", None, " b "]), ["é", "", "b"]),
        ([Decimal("1.50"), None, Decimal("2.00")], ["1.50", "", "2.00"]),
        (MOMENTS, ["2024-03-01 00:00:00", "2024-03-01 12:30:10.5", ""]),
        (MOMENTS[1:].tz_localize("Asia/Tokyo"), ["2024-03-01 03:30:10.5+00", ""]),
        (MOMENTS.date, ["2024-03-01", "2024-03-01", ""]),
        (pd.to_timedelta(["90s", "1.5s", None]), ["90", "1.5", ""]),
        ([[1.0, 2.0], [], None, [0.5]], ["1\x1f2", "", "", "0.5"]),
    ],
)
def test_every_way_gives_the_same_text(reader, read, cells, expected):
    frame = pd.DataFrame({"x": cells})
    objects = pd.DataFrame({"x": pd.Series(list(frame["x"].array), dtype=object)})
    for rows in (frame, objects):
        assert frame_table(reader.connection, rows, {}, ["x"], []).text("x").tolist() == expected
        assert reader.read([rows], FileSettings(path=""), ["x"]).text("x").tolist() == expected
    if frame["x"].dtype.kind != "m":  # Parquet has no durations
        assert read(frame, name="rows.parquet").text("x").tolist() == expected
    assert frame["x"].dtype == pd.Series(cells).dtype


@pytest.mark.parametrize(("known", "given"), [("2024-03-01", "2024-03-01 00:00:00"), ("true", "1")])
def test_another_spelling_of_a_known_value_is_pointed_out(known, given):
    (note,) = find_twins(Field("x", "categorical", "context"), pa.array([given]), pa.array([known]))
    assert "are read as different values" in note
