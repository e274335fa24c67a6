"""A data set of format 1 has no stored codecs. It must still read its own files as it did."""

import shutil

import numpy as np
import pytest

from gmtctr.data.new_rows import impressions_of, read_new_rows
from gmtctr.runs.upgrade import open_dataset
from gmtctr.storage import read_json, write_json
from tests.data.samples import ten_rows


@pytest.mark.parametrize(
    ("separator", "prices"),
    [
        (";", ["1,234", "0,5"]),
        (";", ["1,234", "1.500,125"]),
        (";", ["1.234", "1.500.000"]),
        (",", ["1,234", "0.5"]),
        (",", ["1,234", "12"]),
        (",", ["1.234", "2,000.5"]),
    ],
)
def test_recovered_codecs_read_the_log_as_it_is_stored(
    prepared, reader, tmp_path, separator, prices
):
    days = [f"{day:02}/03/2024" for day in range(5, 15)]
    log = ten_rows(price=prices * 5, time=days, user=["3.0", "guest"] * 5, tags=["s,t", "t"] * 5)
    settings = {"context": ["price", "tags"], "numeric": ["price"], "lists": {"tags": ","}}
    folder = shutil.copytree(
        prepared(log.to_csv(sep=separator, index=False), **settings), tmp_path / "old"
    )
    description = read_json(folder / "dataset.json")
    time = description.pop("codecs")["time"]
    clock = {"spelling": time["spelling"], "typical": time["latest"]}
    write_json(folder / "dataset.json", description | {"format_version": 1, "clock": clock})

    dataset = open_dataset(folder)
    table = read_new_rows(reader, tmp_path / "log.csv", dataset.settings, [])
    rows = impressions_of(table, dataset)
    np.testing.assert_equal([rows.time, rows.user], [dataset.log.time, dataset.log.user])
    np.testing.assert_equal(rows.context.named(""), dataset.log.context.named(""))
    scale = dataset.context.fitted[-1]["value"].to_pylist()
    assert sorted(set(dataset.codecs.context["price"].decode(table, "price"))) == scale
