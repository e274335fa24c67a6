import numpy as np
import pandas as pd
import pytest

from gmtctr.data.codecs.times import TimeCodec, fit_times, parse_time
from gmtctr.data.times import SECOND, parse_duration
from gmtctr.errors import InputError
from tests.data.samples import ten_rows

NOON = 1_711_368_000 * SECOND  # 2024-03-25T12:00Z
DATES, TICKS = TimeCodec("iso", None, NOON, NOON), TimeCodec("s", None, SECOND, 500 * SECOND)


def read_times(table, *args, **options):
    """As in training. The codec that is stored must read the same."""
    codec, times = fit_times(table, *args, **options)
    assert codec.decode(table, "x").tolist() == times.tolist()
    return times, codec


@pytest.mark.parametrize(
    "value",
    [
        "1711368000",
        "1711368000.0",
        "1711368000000",
        "1711368000000000",
        "1711368000000000000",
        "2024-03-25 12:00",
        "2024-03-25T12:00:00.000Z",
        "2024-03-25T14:00+02:00",
        "2024-03-25 07:00:00 -0500",
        "2024/03/25 12:00:00",
        "20240325120000",
        "202403251200",
        "2024032512",
        "2024-03-25T12",
        "2024-03-25 12:00:00,000",
        "3/25/2024, 12:00:00 PM",
        "25/03/2024 13:00:00 +0100",
        "25.03.2024 12:00",
        "3/25/24 12:00 PM",
        "25 Mar 2024 12:00",
        "Mon, 25 Mar 2024 12:00:00 GMT",
        "45376.5",
        pd.Timestamp("2024-03-25 12:00"),
        pd.Timestamp("2024-03-25 21:00", tz="Asia/Tokyo"),
    ],
    ids=str,
)
def test_spellings(column, value):
    assert read_times(column(value), "x")[0].tolist() == [NOON]
    mixed = column(value, "1711368000000", "2024-03-25T12:00Z", 1711368000.0)
    assert DATES.decode(mixed, "x").tolist() == [NOON] * 4


def test_no_microsecond_is_lost(column):
    assert read_times(column("1711368000.000001"), "x")[0] == [NOON + 1]
    assert read_times(column("1711368000000001000"), "x")[0] == [NOON + 1]


def test_day_or_month_first_is_never_guessed(column):
    table, april = column("03/04/2024"), pd.Timestamp("2024-04-03").value // 1000
    with pytest.raises(InputError, match=r"'03/04/2024'.*data\.time_format=day_first"):
        read_times(table, "x")
    assert read_times(table, "x", "day_first")[0] == [april]
    assert read_times(table, "x", "%d/%m/%Y")[0] == [april]
    assert read_times(table, "x", "month_first")[0] == [april - 30 * 86_400 * SECOND]
    assert read_times(table, "x", clock=TimeCodec("day first"))[0] == [april]


def test_small_numbers_are_read_with_a_remark(column):
    times, clock = read_times(column("0", "3"), "x")
    assert times.tolist() == [0, 3 * SECOND]
    assert "unknown start" in clock.doubts[0]
    assert "spreadsheet" in read_times(column("45376"), "x")[1].doubts[0]
    assert read_times(column("45376"), "x", "ms")[0] == [45_376_000]
    assert read_times(column("45376"), "x", clock=TICKS)[0] == [45_376 * SECOND]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (["2024-03-25", "soon"], {}, "row 2: column 'x' has 'soon'.*data.time_format"),
        (["2024-03-25", "2024-02-30"], {}, "row 2"),
        (["1711368000", ""], {}, "row 2: column 'x' has an empty value"),
        (["1711368000", "inf"], {}, "row 2"),
        (["1711368000000", "1711368000"], {}, "row 2: .*another unit"),
        (["1995"], {"clock": DATES}, "the log's times are dates"),
        (["2024-03-25"], {"clock": TICKS}, "the log's times are plain numbers"),
        (["1"], {"time_format": "secs"}, "no format 'secs'"),
    ],
)
def test_bad_times(column, text, options, message):
    with pytest.raises(InputError, match=message):
        read_times(column(*text), "x", **options)


def test_typed_times_and_durations(reader):
    assert parse_time(reader.connection, "2024-03-25T12:00", "until", DATES) == NOON
    assert parse_time(reader.connection, "40", "until", TICKS) == 40 * SECOND
    for text in ("2024", "03/04/2024", "never"):
        with pytest.raises(InputError, match=f"until: cannot read '{text}'"):
            parse_time(reader.connection, text, "until", DATES)
    assert [parse_duration(text) for text in ("0", "1.5m")] == [0, 90 * SECOND]
    with pytest.raises(ValueError, match="Give a unit"):
        parse_duration("5")


def test_later_dates_follow_the_order_of_the_log(column, caplog):
    def days(log, *later):
        times = fit_times(column(log), "x")[0].decode(column(*later), "x")
        return pd.to_datetime(times, unit="us").strftime("%b %d").tolist()

    assert days("03/25/2024", "03/04/2024") == ["Mar 04"]
    assert days("25/03/2024", "03/04/2024", "03/25/2024") == ["Apr 03", "Mar 25"]
    assert "Some dates are month first" in caplog.text
    with pytest.raises(InputError, match=r"row 2: column 'x' has '03/04/2024'"):
        days("2024-03-25", "25/03/2024", "03/04/2024")


def test_a_new_run_refuses_dates_in_the_other_order(load, column):
    clock = load(ten_rows(time=[f"{day}/03/2024" for day in range(10, 20)])).clock
    assert np.ptp(clock.decode(column("03/04/2024", "2024-04-03"), "x")) == 0
    with pytest.raises(InputError, match=r"row 2: .*'03/25/2024'.* have the day first"):
        clock.decode(column("03/04/2024", "03/25/2024"), "x")


def test_a_log_that_counts_from_zero_keeps_its_unit_for_small_times(column):
    codec, _ = fit_times(column(*(str(10**power) for power in range(13))), "x")
    later = column("45376", "20240325", "200000000")
    assert codec.decode(later, "x").tolist() == [45_376_000, 20_240_325_000, 200_000_000_000]


def test_a_timestamp_needs_no_pattern(column):
    assert read_times(column(pd.Timestamp("2024-03-25 12:00")), "x", "%d/%m/%Y")[0] == [NOON]
