import pandas as pd
import pytest

from gmtctr.data.dataset import Dataset
from gmtctr.data.schema import DataSettings
from gmtctr.experiments.prepare import prepare
from gmtctr.io.reader import open_reader
from gmtctr.io.settings import FileSettings
from tests.data.samples import COLUMNS, ten_rows, write


@pytest.fixture
def prepared(tmp_path):
    """Writes a log and other `files`, and returns the prepared folder."""

    def run(log=None, files=None, **settings):
        values = {"path": "log.csv", "root": str(tmp_path), "min_count": 1, **COLUMNS, **settings}
        if values["time"] is None:  # as a command does for data.time=null
            values.setdefault("split", {"random": True})
        contents = {values["path"]: ten_rows() if log is None else log, **(files or {})}
        for name, content in contents.items():
            write(tmp_path / name, content)
        return prepare(DataSettings.parse(values, "data"))

    return run


@pytest.fixture
def load(prepared):
    return lambda *args, **settings: Dataset.load(prepared(*args, **settings))


@pytest.fixture(scope="module")
def reader():
    with open_reader({}) as opened:
        yield opened


@pytest.fixture
def read(reader, tmp_path):
    """Writes one file and reads it as a table."""

    def run(content, wanted=(), name="file.csv", **settings):
        write(tmp_path / name, content)
        return reader.read([tmp_path / name], FileSettings(path="", **settings), wanted)

    return run


@pytest.fixture
def column(reader):
    """A table of one column, `x`."""
    return lambda *values: reader.read([pd.DataFrame({"x": values})], FileSettings(path=""), ["x"])
