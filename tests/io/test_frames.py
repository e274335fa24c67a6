"""A frame that is read in memory gives the text that it would through the reader."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gmtctr.data.codecs.spellings import find_twins
from gmtctr.data.fields import Field
from gmtctr.data.schema import DataSettings
from gmtctr.io.frames import frame_table
from gmtctr.io.reader import open_reader
from gmtctr.io.settings import FileSettings

MOMENTS = pd.to_datetime(["2024-03-01 00:00:00.00", "2024-03-01 12:30:10.50", None])


@pytest.mark.parametrize(
    "cells",
    [
        [7.0, 0.25, np.nan, 2.0**53 - 1, 2.0**53, -1e300, np.inf],
        np.float32([1234567, 0.1, 2**24]),
        pd.array([1, None, 2**62 + 1], "Int64"),
        pd.array([True, False, None], "boolean"),
        pd.Categorical(["a", None, " b "]),
        MOMENTS,
        MOMENTS.tz_localize("Asia/Tokyo"),
        pd.to_timedelta(["90s", "1.5s", None]),
    ],
)
def test_both_ways_give_the_same_text(cells):
    frame = pd.DataFrame({"x": cells})
    with open_reader({}) as reader:
        data = DataSettings(path="", label="click")
        quick = frame_table(reader.connection, frame, data.derive, ["x"], []).text("x")
        assert quick.equals(reader.read([frame], FileSettings(path=""), ["x"]).text("x"))
    assert frame["x"].dtype == pd.Series(cells).dtype


@pytest.mark.parametrize(("known", "given"), [("2024-03-01", "2024-03-01 00:00:00"), ("true", "1")])
def test_another_spelling_of_a_known_value_is_pointed_out(known, given):
    (note,) = find_twins(Field("x", "categorical", "context"), pa.array([given]), pa.array([known]))
    assert "are read as different values" in note
