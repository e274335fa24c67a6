"""Times that could be misread are refused, and each remedy gives the right ones."""

import re

import numpy as np
import pandas as pd
import pytest

from gmtctr.data.codecs.time_checks import stray_times
from gmtctr.data.codecs.time_spellings import ZONES
from gmtctr.data.codecs.times import TimeCodec, fit_times
from gmtctr.data.times import SECOND
from gmtctr.errors import InputError
from tests.data.samples import DAY, START

MOMENTS = pd.date_range("2024-03-01", periods=60, freq="23h")
SECONDS = START + 9973 * np.arange(40)


def micros(moments):
    return moments.as_unit("us").asi8.tolist()


@pytest.mark.parametrize(
    ("pattern", "unit", "refused"),
    [
        ("%y-%m-%d %H:%M:%S", "h", True),
        ("%y/%m/%d", "D", True),
        ("%y.%m.%d %H:%M", "h", True),
        ("%y%m%d%H", "h", True),
        ("%y%m%d%H%M", "h", True),
        ("%y%m%d%H%M%S", "h", True),
        ("%Y%m%d%H%M%S000", "h", True),
        ("%y%m%d", "D", True),
        ("%d%m%Y", "D", True),
        ("%d/%m/%y %H:%M", "h", False),
        ("%d-%m-%y", "D", False),
        ("%m/%d/%y", "D", False),
        ("%Y%m%d%H", "h", False),
    ],
)
def test_a_time_is_read_rightly_or_its_message_has_the_right_format(column, pattern, unit, refused):
    table, formats = column(*MOMENTS.strftime(pattern)), [None]
    if refused:
        with pytest.raises(InputError) as refusal:
            fit_times(table, "x")
        formats = re.findall(r"(?<=')%[%\w]+|\w+_first|(?<==)[mun]?s", str(refusal.value))
    fitted = [fit_times(table, "x", time_format) for time_format in formats]
    (codec,) = [codec for codec, times in fitted if times.tolist() == micros(MOMENTS.floor(unit))]
    assert codec.decode(table, "x").tolist() == micros(MOMENTS.floor(unit))


def test_a_few_seconds_that_look_like_a_stamp_are_seconds(column):
    assert fit_times(column("1709251200", "1709251230"), "x")[0].spelling == "s"


def test_a_later_year_first_date_is_not_read_day_first(column):
    later = column("24-03-01")
    with pytest.raises(InputError, match="It must have one meaning"):
        fit_times(column("2024-03-01"), "x")[0].decode(later, "x")
    assert TimeCodec().decode(later, "x").tolist() == micros(pd.to_datetime(["2001-03-24"]))


@pytest.mark.parametrize(
    "place", ["Europe/Berlin", "America/New_York", "Australia/Sydney", "Asia/Tokyo"]
)
@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M:%S %Z", "%d %b %Y %I:%M %p %Z"])
def test_zone_names_agree_with_the_time_zone_database(column, place, pattern):
    moments = MOMENTS.tz_localize("UTC")
    table = column(*moments.tz_convert(place).strftime(pattern))
    for time_format in (None, pattern):
        assert fit_times(table, "x", time_format)[1].tolist() == micros(moments)


def test_each_known_zone_name_has_one_offset_in_the_time_zone_database():
    from datetime import datetime
    from zoneinfo import ZoneInfo, available_timezones

    zones = map(ZoneInfo, available_timezones())
    moments = [datetime(2024, month, 1, tzinfo=zone) for zone in zones for month in (1, 7)]
    found = {(moment.tzname(), moment.utcoffset().total_seconds() / 3600) for moment in moments}
    assert {pair for pair in found if pair[0] in ZONES} <= set(ZONES.items())


@pytest.mark.parametrize("name", ["BST", "AST", "IST", "cst"])
def test_a_zone_name_with_several_meanings_is_refused(column, name):
    with pytest.raises(InputError, match=r"several meanings\. Replace the name by its offset"):
        fit_times(column(f"2024-03-01 01:00:00 {name}"), "x")
    for zone in ("+01:00", "Europe/Paris"):
        assert fit_times(column(f"2024-03-01 01:00:00 {zone}"), "x")[1] == micros(MOMENTS[:1])


def test_an_earlier_codec_reads_zone_names_and_exponents_as_it_did(column):
    times = TimeCodec().decode(column("2024-03-01 06:00:00 BST", "1.7E+12"), "x")
    assert times.tolist() == [*micros(MOMENTS[:1]), 17 * 10**14]


@pytest.mark.parametrize("value", ["1.7E+12", "1.70925E+12", "1,70925E+09"])
def test_a_time_that_a_spreadsheet_rounded_is_refused(column, value):
    with pytest.raises(InputError, match=r"row 2: .* rounded\. Export the column again"):
        fit_times(column("1709251200123", value), "x", "ms")
    with pytest.raises(InputError, match="rounded"):
        fit_times(column("2024-03-01"), "x")[0].decode(column(value), "x")


@pytest.mark.parametrize(
    "rounded",
    [[f"{t:.6g}" for t in SECONDS], SECONDS.round(-4), SECONDS.astype(np.float32)],
    ids=["awk", "saved again", "float32"],
)
def test_a_column_of_rounded_times_is_refused(column, rounded):
    with pytest.raises(InputError, match=r"rounded to a few digits.*data\.time_format=s"):
        fit_times(column(*rounded), "x")
    assert abs(fit_times(column(*rounded), "x", "s")[1] // SECOND - SECONDS).max() <= 5000


@pytest.mark.parametrize("times", [SECONDS, START + DAY * np.arange(40)])
def test_exact_times_are_not_taken_for_rounded_ones(column, times):
    as_java = [f"{time / 1e9}E9" for time in times]
    for cells in (times, as_java, [f"{time:.9E}" for time in times]):
        assert (fit_times(column(*cells), "x")[1] == times * SECOND).all()


def test_a_date_in_the_future_is_left_out_and_a_stray_one_is_pointed_out(load):
    times = [*MOMENTS.strftime("%Y-%m-%d"), "2099-01-01", "1970-01-01"]
    log = pd.DataFrame({"user": "a", "item": "x", "time": times, "click": np.arange(62) % 2})
    dataset = load(log)
    assert len(dataset.log) == 61
    notes = " ".join(dataset.notes)
    assert re.search(r"left out 1 rows dated in the future, .*'2099-01-01' at \S*, line 62", notes)
    assert re.search(r"1 of 62 times lie far from the others, .*'1970-01-01'", notes)
    notes = load(log, drop={"time": times[-2:]}).notes
    assert not any("far from the others" in note for note in notes)


def test_a_long_tail_of_old_times_is_no_stray():
    seconds = START - (np.random.default_rng(0).exponential(300 * DAY, 2000)).astype(int)
    assert not np.any(stray_times(seconds * SECOND))
